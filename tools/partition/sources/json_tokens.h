/* The filter before yajl. It drops comments, writes Python's way of printing a dict as JSON, and names the
 * usual slips. It gives whole tokens, so that an error has its place in the original, and because yajl reads
 * a token that comes in pieces again for each piece. */
#pragma once

#include "tools/partition/sources/records.h"

/* Set `input` and `progress`, and `line` and `column` to 1. */
typedef struct {
    pt_reader input;
    pt_progress *progress;
    uint64_t line, column;   /* of the last token, or of the fault; columns count characters */
    pt_string_view original; /* the last token, as the file has it */
    bool is_plain;           /* it is ASCII, on one line */
    bool after_comma, after_return;
    pt_buffer rewritten;
} pt_json_tokens;

/* *json is empty at the end, and lasts until the next call. *in_text says whether an error is a fault in the
 * text, which lacks the file and the place. */
pontis_error *pt_json_tokens_next(pt_json_tokens *tokens, pt_string_view *json, bool *in_text);
void pt_json_tokens_close(pt_json_tokens *tokens);
