#include "common/net/security/credentials.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/base/environment.h"
#include "common/net/security/pem.h"

#define MAX_SECRET (4 << 20)
#define MAX_TOKEN 4096
#define PEM_OPENING "-----BEGIN "

/* Not through io/file.h, whose errors show the path. */
static pontis_error *read_secret(const char *what, const char *path, pt_buffer *out) {
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return PT_OS_ERROR(errno, "cannot open the file that %s names", what);
    pontis_error *err = NULL;
    for (ssize_t got = 1; !err && got;) {
        char piece[4096];
        got = read(file, piece, sizeof piece);
        if (got >= 0)
            err = pt_buffer_append(out, piece, (size_t)got);
        else if (errno != EINTR)
            err = PT_OS_ERROR(errno, "cannot read the file that %s names", what);
        if (!err && out->size > MAX_SECRET)
            err = PT_ERROR(PT_EDATA, "the file that %s names is too large", what);
    }
    close(file);
    return err ? err : pt_buffer_printf(out, "%s", "");
}

static pontis_error *load_pem(const char *option, const char *path, const char *variable, pt_buffer *out) {
    *out = (pt_buffer){0};
    if (path && strstr(path, PEM_OPENING))
        return PT_ERROR(PT_EINVAL, "%s takes a file; the text itself goes in $%s", option, variable);
    if (path) return read_secret(option, path, out);
    const char *value = pt_environment(variable);
    if (!value) return NULL;
    return strstr(value, PEM_OPENING) ? pt_buffer_printf(out, "%s", value)
                                      : read_secret(variable, value, out);
}

static pontis_error *check_tls(const pt_credentials *credentials, pt_credentials_use use) {
    const char *certificate = credentials->certificate.data, *authorities = credentials->authorities.data;
    if (!certificate != !credentials->key.data)
        return PT_ERROR(PT_EINVAL, "tls_cert and tls_key go together");
    if (use == PT_AS_SERVER && authorities && !certificate)
        return PT_ERROR(PT_EINVAL, "a server with tls_ca needs tls_cert and tls_key too");
    if (use == PT_AS_CLIENT && !authorities && (certificate || credentials->server_name.data))
        return PT_ERROR(PT_EINVAL, "a client needs tls_ca to speak TLS: give the authority of the servers");
    pontis_error *err = authorities ? pt_pem_check_authorities("tls", authorities) : NULL;
    return err || !certificate ? err : pt_pem_check_identity("tls", certificate, credentials->key.data);
}

/* The file's text, or else `value`, without what editors put around a line. */
static pontis_error *load_line(const char *option, const char *path, const char *value, pt_buffer *out) {
    if (!path && !value) return NULL;
    pontis_error *err = path ? read_secret(option, path, out) : pt_buffer_printf(out, "%s", value);
    if (err) return err;
    char *text = out->data;
    if (!strncmp(text, "\xef\xbb\xbf", 3)) memmove(text, text + 3, (out->size -= 3) + 1);
    while (out->size && (text[out->size - 1] == '\n' || text[out->size - 1] == '\r'))
        text[--out->size] = '\0';
    return NULL;
}

static pontis_error *load_zk_auth(const char *path, pt_buffer *out) {
    pontis_error *err = load_line("zk_auth_file", path, pt_environment("PONTIS_ZK_AUTH"), out);
    if (err || !out->data) return err;
    const char *text = out->data, *colon = strchr(text, ':');
    if (colon && colon > text && colon[1] && strcspn(text, "\n") == out->size) return NULL;
    return PT_ERROR(PT_EDATA, "%s must hold one line, USER:PASSWORD",
                    path ? "zk_auth_file" : "PONTIS_ZK_AUTH");
}

pontis_error *pt_credentials_load(const pt_security *security, pt_credentials_use use, pt_credentials *out) {
    *out = (pt_credentials){0};
    const char *name =
        security->tls_server_name ? security->tls_server_name : pt_environment("PONTIS_TLS_SERVER_NAME");
    pontis_error *err = name ? pt_buffer_printf(&out->server_name, "%s", name) : NULL;
    if (!err) err = load_pem("tls_cert", security->tls_cert, "PONTIS_TLS_CERT", &out->certificate);
    if (!err) err = load_pem("tls_key", security->tls_key, "PONTIS_TLS_KEY", &out->key);
    if (!err) err = load_pem("tls_ca", security->tls_ca, "PONTIS_TLS_CA", &out->authorities);
    if (!err) err = check_tls(out, use);
    return err ? err : load_zk_auth(security->zk_auth_file, &out->zk_auth);
}

static pontis_error *load_token(const char *path, pt_buffer *out) {
    /* An empty variable is refused: taken as unset, a secret that failed to arrive would open the port. */
    pontis_error *err = load_line("token_file", path, getenv("PONTIS_TOKEN"), out);
    if (err || !out->data) return err;
    const char *text = out->data;
    size_t visible = 0;
    while (text[visible] > ' ' && text[visible] <= '~') visible++;
    if (visible && visible == out->size && visible <= MAX_TOKEN) return NULL;
    return PT_ERROR(PT_EDATA, "%s must hold one line of 1 to %d ASCII characters without spaces",
                    path ? "token_file" : "PONTIS_TOKEN", MAX_TOKEN);
}

static pontis_error *load_listener_identity(const pt_security *shared, pt_credentials *out) {
    const bool is_own = out->certificate.data || out->key.data;
    const char *family = is_own ? "listen" : "tls";
    pontis_error *err =
        is_own ? NULL : load_pem("tls_cert", shared->tls_cert, "PONTIS_TLS_CERT", &out->certificate);
    if (!err && !is_own) err = load_pem("tls_key", shared->tls_key, "PONTIS_TLS_KEY", &out->key);
    if (err) return err;
    if (!out->certificate.data != !out->key.data)
        return PT_ERROR(PT_EINVAL, "%s_cert and %s_key go together", family, family);
    return out->key.data ? pt_pem_check_identity(family, out->certificate.data, out->key.data) : NULL;
}

static pontis_error *load_listener_authorities(const pt_security *shared, pt_credentials *out) {
    const bool is_own = out->authorities.data;
    const char *family = is_own ? "listen" : "tls";
    pontis_error *err =
        is_own ? NULL : load_pem("tls_ca", shared->tls_ca, "PONTIS_TLS_CA", &out->authorities);
    if (err || !out->authorities.data) return err;
    if (!out->certificate.data)
        return PT_ERROR(PT_EINVAL, "a server with %s_ca needs %s_cert and %s_key too%s", family, family,
                        family,
                        is_own ? "" : "; if tls_ca is only for the graph servers, say --listen_tls off");
    return pt_pem_check_authorities(family, out->authorities.data);
}

pontis_error *pt_credentials_load_listener(const pt_listener_security *own, const pt_security *shared,
                                           pt_credentials *out) {
    *out = (pt_credentials){0};
    pontis_error *err = load_token(own->token_file, &out->token);
    if (!err) err = load_pem("listen_cert", own->listen_cert, "PONTIS_LISTEN_CERT", &out->certificate);
    if (!err) err = load_pem("listen_key", own->listen_key, "PONTIS_LISTEN_KEY", &out->key);
    if (!err) err = load_pem("listen_ca", own->listen_ca, "PONTIS_LISTEN_CA", &out->authorities);
    if (err) return err;
    if (own->listen_tls != PT_LISTEN_TLS_AUTO && out->authorities.data)
        return PT_ERROR(PT_EINVAL, "listen_ca needs --listen_tls auto");
    if (own->listen_tls == PT_LISTEN_TLS_OFF)
        return out->certificate.data || out->key.data
                   ? PT_ERROR(PT_EINVAL, "--listen_tls off takes no listen_cert or listen_key")
                   : NULL;
    err = load_listener_identity(shared, out);
    if (err) return err;
    if (own->listen_tls == PT_LISTEN_TLS_AUTO) return load_listener_authorities(shared, out);
    return out->certificate.data
               ? NULL
               : PT_ERROR(PT_EINVAL, "--listen_tls server needs listen_cert and listen_key");
}

void pt_credentials_free(pt_credentials *credentials) {
    pt_buffer *texts[] = {&credentials->certificate, &credentials->key,     &credentials->authorities,
                          &credentials->server_name, &credentials->zk_auth, &credentials->token};
    for (size_t i = 0; i < PT_COUNT(texts); i++) {
        if (texts[i]->data) explicit_bzero(texts[i]->data, texts[i]->size);
        pt_buffer_free(texts[i]);
    }
}
