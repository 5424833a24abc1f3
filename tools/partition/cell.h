/* What the text of a cell means. Errors give the cause, and the caller adds the place. */
#pragma once

#include "graph_engine/format/schema.h"
#include "tools/partition/names.h"

/* The items of a list, written `1 2 3` or `[1, 2, 3]`. Outside brackets a comma separates nothing, because it
 * may be a decimal comma. */
typedef struct {
    const char *next, *end;
    bool bracketed;
} pt_tokens;

pt_tokens pt_tokens_of(pt_span cell);

PT_INLINE bool pt_separates(const pt_tokens *tokens, char c) {
    return c <= ',' && (c == ' ' || (c >= '\t' && c <= '\r') || (c == ',' && tokens->bracketed));
}

PT_INLINE bool pt_tokens_next(pt_tokens *tokens, pt_span *token) {
    const char *at = tokens->next;
    while (at < tokens->end && pt_separates(tokens, *at)) at++;
    token->text = at;
    while (at < tokens->end && !pt_separates(tokens, *at)) at++;
    token->length = (size_t)(at - token->text);
    tokens->next = at;
    return token->length > 0;
}

/* A decimal number, rounded correctly, or a word for NaN or infinity. Too large a number gives infinity. */
bool pt_parse_float(pt_span token, float *out);
/* NA, NaN, null and the like: how programs write a missing number. */
bool pt_is_missing_mark(pt_span cell);
/* Such as 1,5 or 1,000.5 or 1,2,3, which people would read as numbers, but not all alike. */
bool pt_is_comma_number(pt_span cell);

pontis_error *pt_cell_float(pt_span token, float *out);
/* Also takes "12.0", which is how data frames write integers once one is missing. */
pontis_error *pt_cell_int64(pt_span cell, int64_t *out);
pontis_error *pt_check_weight(float weight);
pontis_error *pt_cell_weight(pt_span cell, float *out);
/* PT_NO_TIME for a missing one. */
pontis_error *pt_cell_time(pt_span cell, int64_t *out);
pontis_error *pt_cell_split(pt_span cell, pt_split *out);
