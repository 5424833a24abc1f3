/* gRPC tells of a faulty certificate or key only by failing every connection, so they are checked first. */
#pragma once

#include "common/base/error.h"

/* There must be a certificate among them that is valid now. */
pontis_error *pt_pem_check_authorities(const char *certificates);
/* The first certificate must be valid now, and the key must be its. */
pontis_error *pt_pem_check_identity(const char *certificates, const char *key);
