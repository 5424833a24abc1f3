#include <openssl/crypto.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/net/rpc/client.h"
#include "common/net/security/pem.h"
#include "tests/unit/check.h"

enum { OPENSSL_WORKS = 7, OPENSSL_IS_GONE };

static void tell_whether_openssl_works(void) {
    _exit(OPENSSL_init_crypto(0, NULL) ? OPENSSL_WORKS : OPENSSL_IS_GONE);
}

static void openssl_outlasts_exit_handlers_as_grpcs_threads_do(void **state) {
    (void)state;
    const pid_t child = fork();
    if (!child) {
        /* Registered first, it runs last. Then come the calls in a client's order: OpenSSL before gRPC. */
        if (atexit(tell_whether_openssl_works)) _exit(1);
        pt_error_free(pt_pem_check_authorities("tls", "no certificate"));
        pt_rpc_queue_free(pt_rpc_queue_new());
        exit(0);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    assert_int_equal(WEXITSTATUS(status), OPENSSL_WORKS);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(openssl_outlasts_exit_handlers_as_grpcs_threads_do)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
