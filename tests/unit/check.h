/* What every unit test includes: cmocka, and assertions about errors. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "common/base/base.h"
#include "common/base/error.h"

#define assert_ok(call) check_ok(call, __FILE__, __LINE__)
/* The call must fail with this code and a message that contains `words`. */
#define assert_error(call, code, words) check_error(call, code, words, __FILE__, __LINE__)

static inline void check_ok(pontis_error *err, const char *file, int line) {
    if (!err) return;
    print_error("unexpected error: %s\n", err->message);
    pt_error_free(err);
    _fail(file, line);
}

static inline void check_error(pontis_error *err, int code, const char *words, const char *file, int line) {
    const bool matches = err && (int)err->code == code && strstr(err->message, words);
    if (!matches)
        print_error("wanted error %d with \"%s\", got %d: %s\n", code, words, err ? (int)err->code : 0,
                    err ? err->message : "success");
    pt_error_free(err);
    if (!matches) _fail(file, line);
}
