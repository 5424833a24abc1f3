#include "common/net/http/access.h"

#include <gnutls/gnutls.h>
#include <gnutls/x509.h>
#include <strings.h>

#include "common/base/log.h"

#define SCHEME "Bearer "

/* NULL if it has a valid one. */
static const char *certificate_fault(struct MHD_Connection *connection) {
    pt_connection *own = pt_connection_of(connection);
    if (own->has_valid_certificate) return NULL;
    gnutls_session_t session =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session;
    gnutls_typed_vdata_st purpose = {GNUTLS_DT_KEY_PURPOSE_OID, (unsigned char *)GNUTLS_KP_TLS_WWW_CLIENT, 0};
    unsigned faults = 0;
    if (gnutls_certificate_verify_peers(session, &purpose, 1, &faults))
        return "there is no client certificate from an authority that the server trusts";
    if (faults & (GNUTLS_CERT_EXPIRED | GNUTLS_CERT_NOT_ACTIVATED))
        return "the client certificate has expired, or is not valid yet";
    if (faults & GNUTLS_CERT_PURPOSE_MISMATCH) return "the certificate is not meant for a client";
    if (faults) return "the client certificate is not from an authority that the server trusts";
    own->has_valid_certificate = true;
    return NULL;
}

static const char *token_fault(const pt_buffer *token, struct MHD_Connection *connection) {
    const char *given =
        MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_AUTHORIZATION);
    if (!given || strncasecmp(given, SCHEME, strlen(SCHEME)) != 0)
        return "there is no header Authorization: Bearer TOKEN";
    given += strlen(SCHEME);
    given += strspn(given, " ");
    /* The time that this takes tells nothing of the token's characters. */
    return strlen(given) == token->size && !gnutls_memcmp(given, token->data, token->size)
               ? NULL
               : "the token is wrong";
}

pontis_error *pt_access_check(const pt_credentials *credentials, struct MHD_Connection *connection) {
    const char *token = NULL, *certificate = NULL;
    if (credentials->token.data && !(token = token_fault(&credentials->token, connection))) return NULL;
    if (credentials->authorities.data && !(certificate = certificate_fault(connection))) return NULL;
    if (token && certificate) return PT_ERROR(PT_EINVAL, "%s, and %s", token, certificate);
    return token || certificate ? PT_ERROR(PT_EINVAL, "%s", token ? token : certificate) : NULL;
}

void pt_access_warn(const pt_credentials *credentials, const pt_address *address) {
    if (pt_address_is_loopback(address)) return;
    if (!credentials->token.data && !credentials->authorities.data)
        pt_log(PT_LOG_WARNING,
               "listening on %s:%u without a token or client certificates, so anyone who can reach it is "
               "served: see --token_file and --listen_ca",
               address->host, address->port);
    else if (!credentials->certificate.data)
        pt_log(PT_LOG_WARNING,
               "listening on %s:%u without TLS, so the token travels in the clear: see --listen_cert",
               address->host, address->port);
}
