#define PT_DEFINES_ERRORS
#include "common/base/error.h"

#include <stdarg.h>

static pontis_error out_of_memory = {.code = PT_ENOMEM, .message = "out of memory", .file = __FILE__};

/* Not by its address: libpontis frees the errors of libpontis_tables, which has its own. */
static bool is_static(const pontis_error *err) {
    return err->code == PT_ENOMEM && !err->line;
}

pontis_error *pt_out_of_memory(void) {
    return &out_of_memory;
}

/* The formatted text, followed by ": cause" if there is one. NULL when memory runs out. */
static char *compose(const char *cause, const char *format, va_list arguments) {
    char *head = NULL, *whole = NULL;
    if (vasprintf(&head, format, arguments) < 0) return NULL;
    if (!cause) return head;
    if (asprintf(&whole, "%s: %s", head, cause) < 0) whole = NULL;
    free(head);
    return whole;
}

pontis_error *pt_error_new(pt_code code, int os_errno, const char *file, int line, const char *format, ...) {
    if (os_errno == ENOENT) code = PT_ENOTFOUND;
    if (os_errno == ENOMEM) code = PT_ENOMEM;
    char reason[128];
    va_list arguments;
    va_start(arguments, format);
    char *message = compose(os_errno ? strerror_r(os_errno, reason, sizeof reason) : NULL, format, arguments);
    va_end(arguments);
    pontis_error *err = message ? malloc(sizeof *err) : NULL;
    if (!err) {
        free(message);
        return &out_of_memory;
    }
    *err = (pontis_error){.code = code, .message = message, .file = file, .line = line};
    return err;
}

pontis_error *pt_error_copy(const pontis_error *err) {
    return err ? pt_error_new(err->code, 0, err->file, err->line, "%s", err->message) : NULL;
}

void pt_error_free(pontis_error *err) {
    if (!err || is_static(err)) return;
    free(err->message);
    free(err);
}

pontis_error *pt_error_prefix(pontis_error *err, const char *format, ...) {
    if (!err || is_static(err)) return err;
    va_list arguments;
    va_start(arguments, format);
    char *message = compose(err->message, format, arguments);
    va_end(arguments);
    if (message) {
        free(err->message);
        err->message = message;
    }
    return err;
}

pontis_error *pt_error_ignore(pontis_error *err, pt_code code) {
    if (!err || err->code != code) return err;
    pt_error_free(err);
    return NULL;
}

pontis_error *pt_error_first(pontis_error *earlier, pontis_error *later) {
    if (!earlier) return later;
    pt_error_free(later);
    return earlier;
}
