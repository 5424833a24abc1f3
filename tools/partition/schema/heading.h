/* What the heading of a column says beyond its name: a role, a kind, or a kind of node. It knows our own
 * headings and those of Neo4j, Gremlin and graph-learn. Guesses from English words only ever lead to a
 * refusal. */
#pragma once

#include "tools/partition/schema/column_stats.h"

/* What a column is for. Those before PT_ROLE_FEATURE are the reserved ones. */
typedef enum {
    PT_ROLE_ID,
    PT_ROLE_SRC,
    PT_ROLE_DST,
    PT_ROLE_TYPE,
    PT_ROLE_WEIGHT,
    PT_ROLE_SPLIT,
    PT_ROLE_TIME,
    PT_ROLE_LABEL,
    PT_ROLE_FEATURE,
    PT_ROLE_SKIP,
    PT_ROLE_PART, /* of a vector that an earlier field stands for */
} pt_role;

extern const char *const pt_role_names[PT_ROLE_PART];

static inline bool pt_has_role(pt_entity entity, pt_role role) {
    return role > PT_ROLE_DST || (role == PT_ROLE_ID) == (entity == PT_NODES);
}

/* One column of a table. */
typedef struct {
    const char *heading; /* as the header has it */
    pt_role role;
    pt_feature feature;    /* its name, and what is declared of it */
    const char *list_type; /* as a typed source names it, for messages */
    bool is_typed;         /* by the header or an option, so that its name decides nothing */
    bool must_be_empty;    /* it has no name, and so would be lost */
    const char *id_space;  /* if the header names one */
    size_t part_count;     /* of a vector whose numbers are in several columns */
    size_t *parts;
    const char *replaced_heading; /* of ids: what the header has, where it does not give the names */
} pt_field;

/* Reads a heading such as "age:int", ":START_ID(User)" or "~from" into the field. `name` is a copy of it. */
void pt_read_heading(pt_entity entity, char *name, pt_field *field);
/* Whether the name is `word`, apart from letter case, spaces, "_" and "-". */
bool pt_name_is(const char *name, const char *word);
/* Whether a cell, or the two ends of an edge above the line `below`, read more like headings than ids. */
bool pt_resembles_heading(pt_string_view cell);
bool pt_resemble_headings(pt_string_view src, pt_string_view dst, pt_string_view below);
/* Whether a heading is known to be over ids, as userId and user are. */
bool pt_names_ids(const char *heading);
/* Likewise, but not by its ending alone, which time_idx has too. */
bool pt_names_known_kind(const char *heading);
/* Whether the heading of ids may name one kind of node, unlike node_id; and whether two may name different
 * kinds, unlike sender and receiver. */
bool pt_names_a_kind(const char *heading);
bool pt_name_two_kinds(const char *one, const char *other);
/* Likewise for two tables, whose headings have no part in one edge: user_id and item1, but not txId and
 * txId1. */
bool pt_name_two_nouns(const char *one, const char *other);
/* "movie" of movieId, movie_id and movie_id:token; *is_id says whether such a suffix was taken off. */
pt_string_view pt_heading_kind(const char *heading, bool *is_id);
