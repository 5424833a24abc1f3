#include "common/net/security/credentials.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/base/environment.h"
#include "common/net/security/pem.h"

#define MAX_SECRET (4 << 20)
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
    pontis_error *err = authorities ? pt_pem_check_authorities(authorities) : NULL;
    return err || !certificate ? err : pt_pem_check_identity(certificate, credentials->key.data);
}

static pontis_error *load_zk_auth(const char *path, pt_buffer *out) {
    const char *value = pt_environment("PONTIS_ZK_AUTH");
    if (!path && !value) return NULL;
    pontis_error *err = path ? read_secret("zk_auth_file", path, out) : pt_buffer_printf(out, "%s", value);
    if (err) return err;
    char *text = out->data;
    if (!strncmp(text, "\xef\xbb\xbf", 3)) memmove(text, text + 3, (out->size -= 3) + 1);
    while (out->size && (text[out->size - 1] == '\n' || text[out->size - 1] == '\r'))
        text[--out->size] = '\0';
    const char *colon = strchr(text, ':');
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

void pt_credentials_free(pt_credentials *credentials) {
    pt_buffer *texts[] = {&credentials->certificate, &credentials->key, &credentials->authorities,
                          &credentials->server_name, &credentials->zk_auth};
    for (size_t i = 0; i < PT_COUNT(texts); i++) {
        if (texts[i]->data) explicit_bzero(texts[i]->data, texts[i]->size);
        pt_buffer_free(texts[i]);
    }
}
