/* Only for clang's static analyzer, which sees one file at a time and ignores returns_nonnull. Without this
 * it supposes that making or passing on an error may give NULL, and reports what would follow. */
#pragma once

static inline pontis_error *pt_model_made(pontis_error *made) {
    if (!made) __builtin_unreachable();
    return made;
}

static inline pontis_error *pt_model_first(pontis_error *earlier, pontis_error *later) {
    return earlier ? earlier : later;
}

#define pt_error_new(...) pt_model_made(pt_error_new(__VA_ARGS__))
#define pt_out_of_memory() pt_model_made(pt_out_of_memory())
#define pt_error_prefix(err, ...) pt_model_first(err, ((void)!pt_error_prefix(NULL, __VA_ARGS__), NULL))
#define pt_error_first(earlier, later) pt_model_first(earlier, later)
