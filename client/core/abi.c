/* The version and errors. Public numbers are passed on by casts, so they must equal the internal ones. */
#include <pontis/pontis.h>

#include "graph_engine/queries/query.h"

#define SAME(public, internal) _Static_assert((uint64_t)(public) == (uint64_t)(internal), #public)

SAME(PONTIS_EINVAL, PT_EINVAL);
SAME(PONTIS_ENOTFOUND, PT_ENOTFOUND);
SAME(PONTIS_ERANGE, PT_ERANGE);
SAME(PONTIS_ENOMEM, PT_ENOMEM);
SAME(PONTIS_EIO, PT_EIO);
SAME(PONTIS_EDATA, PT_EDATA);
SAME(PONTIS_EUNAVAILABLE, PT_EUNAVAILABLE);
SAME(PONTIS_ETIMEOUT, PT_ETIMEOUT);
SAME(PONTIS_EMISMATCH, PT_EMISMATCH);
SAME(PONTIS_ELIMIT, PT_ELIMIT);
SAME(PONTIS_ECANCELLED, PT_ECANCELLED);
SAME(PONTIS_EUNSUPPORTED, PT_EUNSUPPORTED);
SAME(PONTIS_EBUSY, PT_EBUSY);
SAME(PONTIS_EDGES, PT_EDGES);
SAME(PONTIS_SPLIT_TEST, PT_TEST);
SAME(PONTIS_CATEGORIES, PT_CATEGORIES);
SAME(PONTIS_FLOAT16, PT_F16);
SAME(PONTIS_BFLOAT16, PT_BF16);
SAME(PONTIS_LABEL_VALUE, PT_LABEL_VALUE);
SAME(PONTIS_ROW_IMPOSSIBLE, PT_ROW_IMPOSSIBLE);
SAME(PONTIS_ANY_TYPE, PT_ANY_TYPE);
SAME(PONTIS_NO_TYPE, PT_NO_TYPE);
SAME(PONTIS_NO_HANDLE, PT_NO_NODE);
SAME(PONTIS_ALL, PT_ALL);
SAME(PONTIS_NEWEST, PT_NEWEST);

const char *pontis_version(void) {
    return PONTIS_VERSION;
}

pontis_code pontis_error_code(const pontis_error *err) {
    return err ? (pontis_code)err->code : PONTIS_OK;
}

const char *pontis_error_message(const pontis_error *err) {
    return err ? err->message : "success";
}

void pontis_error_free(pontis_error *err) {
    pt_error_free(err);
}
