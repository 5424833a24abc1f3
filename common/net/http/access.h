/* Who may call: anyone, or whoever shows a client certificate or the token. TLS asks for a certificate but
 * does not insist, since Kubernetes's probes have none. So each request is checked here. */
#pragma once

#include "common/net/address.h"
#include "common/net/http/connections.h"

/* The error says what the request lacks. */
pontis_error *pt_access_check(const pt_credentials *credentials, struct MHD_Connection *connection);
/* Logs what is left open to other machines. */
void pt_access_warn(const pt_credentials *credentials, const pt_address *address);
