#include "common/net/security/pem.h"

#include <openssl/err.h>
#include <openssl/pem.h>

static pontis_error *check_dates(const char *family, const char *option, const X509 *certificate) {
    const bool is_early = X509_cmp_current_time(X509_get0_notBefore(certificate)) > 0;
    if (!is_early && X509_cmp_current_time(X509_get0_notAfter(certificate)) > 0) return NULL;
    struct tm parts = {0};
    char date[32];
    ASN1_TIME_to_tm(is_early ? X509_get0_notBefore(certificate) : X509_get0_notAfter(certificate), &parts);
    strftime(date, sizeof date, "%F %R UTC", &parts);
    return PT_ERROR(PT_EDATA, "the certificate of %s_%s %s %s", family, option,
                    is_early ? "is not valid before" : "expired on", date);
}

/* Without it, OpenSSL would ask on the terminal. */
static int no_passphrase(char *into, int size, int is_writing, void *context) {
    (void)into, (void)size, (void)is_writing, (void)context;
    return -1;
}

static X509 *next_certificate(BIO *text) {
    X509 *certificate = text ? PEM_read_bio_X509(text, NULL, no_passphrase, NULL) : NULL;
    ERR_clear_error();
    return certificate;
}

pontis_error *pt_pem_check_authorities(const char *family, const char *certificates) {
    BIO *text = BIO_new_mem_buf(certificates, -1);
    pontis_error *err = PT_ERROR(PT_EDATA, "%s_ca holds no certificate in PEM form", family);
    for (X509 *certificate = NULL; err && (certificate = next_certificate(text)); X509_free(certificate)) {
        pt_error_free(err);
        err = check_dates(family, "ca", certificate);
    }
    BIO_free(text);
    return err;
}

static pontis_error *check_key(const char *family, X509 *certificate, const char *pem) {
    BIO *text = BIO_new_mem_buf(pem, -1);
    EVP_PKEY *key = text ? PEM_read_bio_PrivateKey(text, NULL, no_passphrase, NULL) : NULL;
    pontis_error *err = NULL;
    if (!key && strstr(pem, "ENCRYPTED"))
        err = PT_ERROR(PT_EDATA, "%s_key is encrypted: write it without a passphrase, as openssl pkey does",
                       family);
    else if (!key)
        err = PT_ERROR(PT_EDATA, "%s_key holds no private key in PEM form", family);
    else if (!X509_check_private_key(certificate, key))
        err = PT_ERROR(PT_EDATA, "%s_key does not match the certificate of %s_cert", family, family);
    ERR_clear_error();
    EVP_PKEY_free(key);
    BIO_free(text);
    return err;
}

pontis_error *pt_pem_check_identity(const char *family, const char *certificates, const char *key) {
    BIO *text = BIO_new_mem_buf(certificates, -1);
    X509 *certificate = next_certificate(text);
    pontis_error *err = certificate ? check_dates(family, "cert", certificate)
                                    : PT_ERROR(PT_EDATA, "%s_cert holds no certificate in PEM form", family);
    if (!err) err = check_key(family, certificate, key);
    X509_free(certificate);
    BIO_free(text);
    return err;
}
