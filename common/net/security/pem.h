/* gRPC tells of a faulty certificate or key only by failing every connection, so they are checked first.
 * Errors name the options FAMILY_cert, FAMILY_key and FAMILY_ca. */
#pragma once

#include "common/base/error.h"

/* There must be a certificate among them that is valid now. */
pontis_error *pt_pem_check_authorities(const char *family, const char *certificates);
/* The first certificate must be valid now, and the key must be its. */
pontis_error *pt_pem_check_identity(const char *family, const char *certificates, const char *key);
