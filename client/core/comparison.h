/* Turns one comparison of a column with values into a clause: it checks their types, and finds the ranges of
 * keys. */
#pragma once

#include "graph_engine/filters/condition.h"

/* What a name in a condition stands for. */
typedef struct {
    const pt_manifest *manifest;
    pt_entity entity;
    const char *name;
    pt_clause_kind kind;
    pt_named_columns columns;
} pt_attribute;

/* `name` is kept. */
pontis_error *pt_attribute_find(const pt_manifest *manifest, pt_entity entity, const char *name,
                                pt_attribute *out);

typedef struct {
    enum { PT_NUMBER_LITERAL, PT_TEXT_LITERAL, PT_PARAMETER_VALUE } kind;
    const char *text;  /* NULL is SQL's */
    const char *place; /* in the condition */
} pt_literal;

/* The first four are in the order of their negations, backwards. */
typedef enum {
    PT_BELOW,
    PT_AT_MOST,
    PT_ABOVE,
    PT_AT_LEAST,
    PT_AMONG,
    PT_CONTAINS,
    PT_IS_NULL
} pt_relation_kind;

typedef struct {
    pt_attribute operand;
    pt_relation_kind relation;
    bool is_negated;
    pt_literal *values; /* any number for PT_AMONG and PT_CONTAINS, none for PT_IS_NULL, and else one */
    size_t count;
} pt_predicate;

/* Appends a clause to `words`. It reorders the values. If one of them is at fault, *place becomes its place.
 */
pontis_error *pt_predicate_compile(pt_predicate comparison, pt_buffer *words, const char **place);

/* Appends one that is always true, or never. */
pontis_error *pt_add_constant_clause(pt_buffer *words, bool is_true);
/* Appends `head` and its ranges. */
pontis_error *pt_add_test_clause(pt_buffer *words, pt_clause head, const pt_key_range *ranges);
