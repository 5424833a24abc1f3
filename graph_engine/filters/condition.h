/* A condition on nodes or edges, as a client compiles it and a shard tests it.
 *
 * It is words: the entity, and then one clause. A clause joins those that follow it, or tests whether a
 * value's key (column_key.h) is in some ranges. Every NOT has been moved into the tests. So SQL's "unknown"
 * can count as false, and each test says for itself what a missing value gives. */
#pragma once

#include "graph_engine/updates/changes.h"

#define PT_MAX_CONDITION_WORDS ((size_t)1 << 21)
#define PT_MAX_CONDITION_NESTING 32 /* of brackets and NOT, as it is written */
#define PT_MAX_CONDITION_TESTS 256  /* likewise */
#define PT_MAX_STRETCH PT_MASK_EDGES

/* Zeroed is none. */
typedef struct {
    const uint64_t *items;
    size_t count;
} pt_words;

/* Append only: they travel. */
typedef enum {
    PT_ALL_OF,
    PT_ANY_OF,
    PT_ON_COLUMN,
    PT_ON_WEIGHT,
    PT_ON_TIME,
    PT_ON_TYPE,
    PT_ON_SPLIT,
    PT_CLAUSE_KINDS
} pt_clause_kind;

typedef struct {
    uint64_t least, most;
} pt_key_range;

/* A test is followed by its ranges, which rise, then by where each of its texts ends, and then by those. The
 * texts rise too, and give a column of bytes its keys: 2i + 1 for text i, and 2i for what lies just before
 * it. */
typedef struct {
    uint64_t kind;
    uint64_t words;  /* with all that belongs to it */
    uint64_t column; /* one of those that have its name */
    uint64_t if_missing;
    uint64_t is_negated; /* then a cell passes if none of its values is in a range */
    uint64_t range_count, text_count;
} pt_clause;

#define PT_CLAUSE_WORDS (sizeof(pt_clause) / sizeof(uint64_t))

static inline pt_entity pt_condition_entity(pt_words condition) {
    return (pt_entity)condition.items[0];
}

static inline const pt_clause *pt_condition_root(pt_words condition) {
    return (const pt_clause *)(condition.items + 1);
}

/* The clauses that it joins go from clause + 1 to here. */
static inline const pt_clause *pt_clause_after(const pt_clause *clause) {
    return (const pt_clause *)((const uint64_t *)clause + clause->words);
}

static inline const pt_key_range *pt_clause_ranges(const pt_clause *clause) {
    return (const pt_key_range *)(clause + 1);
}

pt_string_view pt_clause_text(const pt_clause *clause, size_t number);
bool pt_ranges_hold(const pt_key_range *ranges, size_t count, uint64_t key);

/* After success, testing it reads nothing out of bounds. */
pontis_error *pt_condition_check(const pt_schema *schema, pt_words condition);
bool pt_condition_reads_edge_weights(pt_words condition);

/* One node or edge, wherever it is kept. */
typedef struct {
    const pt_schema *schema;
    uint32_t type;
    pt_split split;
    float weight;
    int64_t time;
    /* For a column of its type. NULL if the values are missing. */
    const void *(*cell)(const void *context, size_t column, uint64_t *count);
    const void *context;
} pt_subject;

bool pt_subject_meets(const pt_subject *subject, const pt_clause *clause);
/* The same for one that the version has, of the condition's entity. */
bool pt_node_meets(pt_snapshot at, uint64_t handle, pt_words condition);
bool pt_edge_meets(pt_snapshot at, const pt_edge *edge, pt_words condition);

/* Consecutive ranks of one group in a build. They count from its partition's first. */
typedef struct {
    const pt_schema *schema;
    const pt_partition *partition;
    const pt_group *group;
    uint64_t first;
    size_t count; /* at most PT_MAX_STRETCH */
} pt_stretch;

/* Says which of them meet it, a column at a time. */
void pt_stretch_test(const pt_stretch *stretch, pt_words condition, bool *out);
