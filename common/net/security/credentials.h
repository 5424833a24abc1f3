/* What a process proves itself with, and whom it trusts. Secrets come from files or the environment, and no
 * message quotes one, nor a path that may be one pasted in the wrong place. */
#pragma once

#include "common/base/buffer.h"
#include "common/cli/options.h"

typedef struct {
    const char *tls_cert, *tls_key, *tls_ca, *tls_server_name, *zk_auth_file;
} pt_security;

/* The rows of an option table for a pt_security that is `base` bytes into its struct. */
#define PT_SECURITY_OPTION(base, name, hint, text)                                                           \
    { #name, PT_OPTION_TEXT, (base) + offsetof(pt_security, name), hint, .help = (text) }
#define PT_SECURITY_OPTIONS(base)                                                                            \
    PT_SECURITY_OPTION(base, tls_cert, "FILE",                                                               \
                       "This process's certificate chain, as PEM; or $PONTIS_TLS_CERT."),                    \
        PT_SECURITY_OPTION(base, tls_key, "FILE", "Its private key; or $PONTIS_TLS_KEY."),                   \
        PT_SECURITY_OPTION(base, tls_ca, "FILE",                                                             \
                           "The authorities to trust; or $PONTIS_TLS_CA. With it a client speaks TLS, and "  \
                           "a server demands certificates."),                                                \
        PT_SECURITY_OPTION(base, tls_server_name, "NAME",                                                    \
                           "The name in servers' certificates, if not the host that is dialled; or "         \
                           "$PONTIS_TLS_SERVER_NAME."),                                                      \
        PT_SECURITY_OPTION(base, zk_auth_file, "FILE",                                                       \
                           "Holds USER:PASSWORD for ZooKeeper; or put that in $PONTIS_ZK_AUTH.")

/* Each is a NUL-terminated text, whose `data` is NULL if it was not given. Zeroed is none. */
typedef struct {
    pt_buffer certificate, key, authorities, server_name, zk_auth, token;
} pt_credentials;

typedef enum { PT_AS_CLIENT, PT_AS_SERVER } pt_credentials_use;

/* Reads and checks them. Free *out even after a failure. */
pontis_error *pt_credentials_load(const pt_security *security, pt_credentials_use use, pt_credentials *out);

/* For a port that applications call, in a process that may be a client of graph servers too. */
typedef struct {
    enum { PT_LISTEN_TLS_AUTO, PT_LISTEN_TLS_SERVER, PT_LISTEN_TLS_OFF } listen_tls;
    const char *listen_cert, *listen_key, *listen_ca, *token_file;
} pt_listener_security;

/* What `own` does not give is taken from `shared`, so by default the port is as closed as the graph is. */
pontis_error *pt_credentials_load_listener(const pt_listener_security *own, const pt_security *shared,
                                           pt_credentials *out);
void pt_credentials_free(pt_credentials *credentials);
