/* Errors are values: NULL is success, and whoever receives one passes it on or frees it. */
#pragma once

#include <errno.h>

#include "common/base/base.h"

/* Append only: <pontis/pontis.h> publishes the same numbers. */
typedef enum {
    PT_EINVAL = 1,   /* a wrong argument or option */
    PT_ENOTFOUND,    /* no such file, type or feature */
    PT_ERANGE,       /* a handle that the graph does not have */
    PT_ENOMEM,       /* out of memory */
    PT_EIO,          /* the operating system refused */
    PT_EDATA,        /* a file or message is malformed or damaged */
    PT_EUNAVAILABLE, /* nobody is there to answer */
    PT_ETIMEOUT,     /* a deadline passed */
    PT_EMISMATCH,    /* the other side has another graph, shard or version */
    PT_ELIMIT,       /* more than a stated limit allows */
    PT_ECANCELLED,   /* interrupted on request */
    PT_EUNSUPPORTED, /* this version cannot do that */
    PT_EBUSY,        /* a server has too much in flight just now */
} pt_code;

typedef struct pontis_error {
    pt_code code;
    char *message;
    const char *file; /* where it was made: for debug logs, not for users */
    int line;
} pontis_error;

/* Never NULL: when memory runs out these give a static error, which is safe to free. */
#define PT_ERROR(code, ...) pt_error_new(code, 0, __FILE__, __LINE__, __VA_ARGS__)
/* Reads "open x.csv: Permission denied". The code follows from os_errno. */
#define PT_OS_ERROR(os_errno, ...) pt_error_new(PT_EIO, os_errno, __FILE__, __LINE__, __VA_ARGS__)

pontis_error *pt_error_new(pt_code code, int os_errno, const char *file, int line, const char *format, ...)
    PT_PRINTF(5, 6) __attribute__((returns_nonnull));
pontis_error *pt_out_of_memory(void) __attribute__((returns_nonnull));
pontis_error *pt_error_copy(const pontis_error *err);
void pt_error_free(pontis_error *err);

/* Puts "context: " before the message. Success passes through. */
pontis_error *pt_error_prefix(pontis_error *err, const char *format, ...) PT_PRINTF(2, 3) PT_MUST_USE;

/* Keeps the earlier of two errors and frees the other. */
pontis_error *pt_error_first(pontis_error *earlier, pontis_error *later) PT_MUST_USE;

/* Turns an error with this code into success. Others pass through. */
pontis_error *pt_error_ignore(pontis_error *err, pt_code code) PT_MUST_USE;

/* clang's static analyzer sees one file at a time and ignores returns_nonnull. Without these it supposes that
 * making or passing on an error may give NULL, and reports what would follow. */
#if defined(__clang_analyzer__) && !defined(PT_DEFINES_ERRORS)
static inline pontis_error *pt_analyzed_new(pontis_error *made) {
    if (!made) __builtin_unreachable();
    return made;
}

static inline pontis_error *pt_analyzed_first(pontis_error *earlier, pontis_error *later) {
    return earlier ? earlier : later;
}

#define pt_error_new(...) pt_analyzed_new(pt_error_new(__VA_ARGS__))
#define pt_out_of_memory() pt_analyzed_new(pt_out_of_memory())
#define pt_error_prefix(err, ...) pt_analyzed_first(err, ((void)!pt_error_prefix(NULL, __VA_ARGS__), NULL))
#define pt_error_first(earlier, later) pt_analyzed_first(earlier, later)
#endif
