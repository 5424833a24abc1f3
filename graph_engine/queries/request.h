/* What passes between a client and a shard. Every query is a request of independent rows and a reply of as
 * many, in one shape. So splitting among shards, paging, retrying and merging are each written once, for all
 * queries. */
#pragma once

#include "common/base/budget.h"
#include "graph_engine/filters/edge_filter.h"

/* What a request may give for each row. */
typedef enum {
    PT_ARG_KEYS,      /* a handle, rank or numeric id; it decides the shard */
    PT_ARG_POSITIONS, /* in the caller's request; without it, first_position + row */
    PT_ARG_OTHERS,    /* a second handle, or a count */
    PT_ARG_TYPES,
    PT_ARG_CUTOFFS, /* int64_t */
    PT_ARG_WALKERS, /* pt_walker */
    PT_ARGS,
} pt_argument;

#define PT_WALKER_WORDS 4

static inline size_t pt_argument_words(pt_argument argument) {
    return argument == PT_ARG_WALKERS ? PT_WALKER_WORDS : 1;
}

/* What a reply may give: for each row, and from PT_FIRST_ITEM_ARRAY on for each item. */
typedef enum {
    PT_ARRAY_STATUS,
    PT_ARRAY_DEGREES,
    PT_ARRAY_WALKERS,
    PT_ARRAY_NODES,
    PT_ARRAY_SOURCES,
    PT_ARRAY_EDGES,
    PT_ARRAY_TYPES,
    PT_ARRAY_SPLITS,
    PT_ARRAY_WEIGHTS,
    PT_ARRAY_TIMES,
    PT_ARRAY_VALUES,
    PT_ARRAYS,
    PT_FIRST_ITEM_ARRAY = PT_ARRAY_NODES,
} pt_array;

#define PT_BIT(number) (1U << (number))
#define PT_EDGE_DETAILS                                                                                      \
    (PT_BIT(PT_ARRAY_EDGES) | PT_BIT(PT_ARRAY_TYPES) | PT_BIT(PT_ARRAY_WEIGHTS) | PT_BIT(PT_ARRAY_TIMES))
#define PT_WHOLE_EDGES                                                                                       \
    (PT_BIT(PT_ARRAY_NODES) | PT_BIT(PT_ARRAY_SOURCES) | PT_BIT(PT_ARRAY_SPLITS) | PT_EDGE_DETAILS)

/* <pontis/pontis.h> publishes the same numbers. */
typedef enum { PT_ROW_OK, PT_ROW_UNKNOWN, PT_ROW_MISSING, PT_ROW_IMPOSSIBLE, PT_ROW_STATUSES } pt_row_status;

/* pontis.proto has the same numbers. */
typedef enum {
    PT_DRAW_UNIFORM,
    PT_DRAW_BY_WEIGHT,
    PT_DRAW_BY_DEGREE,
    PT_TAKE_STORED,
    PT_TAKE_HEAVIEST,
    PT_TAKE_LATEST,
    PT_CHOICES
} pt_choice;

#define PT_ALL UINT64_MAX
#define PT_MAX_DRAWS ((uint64_t)1 << 24) /* for one row, where the graph's own size sets no bound */

typedef struct {
    uint64_t fanout;
    size_t type_count;     /* 0: every type */
    const uint32_t *types; /* rising */
} pt_edge_group;

static inline bool pt_group_has_type(const pt_edge_group *group, uint32_t type) {
    bool found = !group->type_count;
    for (size_t t = 0; t < group->type_count; t++) found |= group->types[t] == type;
    return found;
}

typedef struct {
    const struct pt_query *query;

    size_t rows;
    const uint64_t *arguments[PT_ARGS]; /* NULL where absent */
    uint64_t first_position;
    const uint64_t *text_offsets; /* rows + 1 of them into `text`, or NULL */
    const char *text;

    /* The same for every row. */
    uint64_t seed;
    pt_choice choice;
    bool replace;
    bool without_degrees; /* the caller has no use for them */
    unsigned details;     /* which of PT_EDGE_DETAILS to give */
    unsigned edge_splits; /* a bit for each pt_split; 0 is train */
    size_t group_count;
    const pt_edge_group *groups;
    size_t excluded_count;
    const pt_edge_key *excluded; /* ordered by source, then target */
    bool has_start;              /* then a row sees only edges from `start` on, */
    int64_t start;
    uint64_t window; /* and if this is not 0, only those that are at most so much before its cut-off */
    pt_words condition;
    pt_targets targets;
    const char *feature;
    uint32_t walk_length;
    double walk_p, walk_q, walk_restart;

    pt_budget *budget;   /* a server's: where work is not bounded by sizes, a query stops when it is spent */
    uint64_t most_steps; /* likewise, if not 0: a walk that may be cut short goes no further in one call */
    const pt_edge_mask *masks;                    /* what a shard has made of a hop's condition and targets */
    const struct pt_target_source *target_source; /* where a client gets the members that a shard lacks */
} pt_request;

static inline bool pt_request_has_filter(const pt_request *request) {
    return request->condition.count || request->targets.digests.count;
}

PT_INLINE uint64_t pt_request_position(const pt_request *request, size_t row) {
    const uint64_t *positions = request->arguments[PT_ARG_POSITIONS];
    return positions ? positions[row] : request->first_position + row;
}

/* Sets `count` positions, from `first` on. */
void pt_count_up(uint64_t *positions, uint64_t first, size_t count);
/* The id that a row names: its text, or if that is empty its key. Its type is the id space. */
pt_id pt_request_id(const pt_request *request, size_t row);
/* As a reply gives it, with a NUL. It replaces what `text` held. */
pontis_error *pt_spell_id(const pt_schema *schema, pt_id id, pt_buffer *text);
/* The same request without some rows, and without texts or walkers. The others keep their positions. Its
 * arrays live in `arguments`. */
pontis_error *pt_request_without(const pt_request *request, const bool *is_left_out,
                                 pt_buffer arguments[PT_ARGS], pt_request *out);
/* The same request for `rows` of its rows from `first` on. */
pt_request pt_request_slice(const pt_request *request, size_t first, size_t rows);
/* The filter for one group, without what differs from row to row. */
pt_row_filter pt_request_filter(const pt_request *request, const pt_schema *schema,
                                const pt_edge_group *group);

static inline bool pt_draws_by_weight(const pt_request *request, const pt_schema *schema) {
    return request->choice == PT_DRAW_BY_WEIGHT && schema->weighted[PT_EDGES];
}

/* Narrows a group's filter to a row. False if the row asks for a type that the group lacks. The filter may
 * point to `type`. */
PT_INLINE bool pt_request_filter_row(const pt_request *request, size_t row, const pt_edge_group *group,
                                     uint32_t *type, pt_row_filter *filter) {
    const uint64_t *const *arguments = request->arguments;
    if (arguments[PT_ARG_CUTOFFS]) filter->cutoff = (const int64_t *)&arguments[PT_ARG_CUTOFFS][row];
    if (request->window && filter->cutoff) {
        int64_t start = 0;
        if (__builtin_sub_overflow(*filter->cutoff, request->window, &start)) start = INT64_MIN;
        filter->start = request->has_start ? PT_MAX(request->start, start) : start;
        filter->has_start = true;
    }
    if (arguments[PT_ARG_OTHERS]) filter->target = &arguments[PT_ARG_OTHERS][row];
    *type = arguments[PT_ARG_TYPES] ? (uint32_t)arguments[PT_ARG_TYPES][row] : PT_ANY_TYPE;
    if (*type == PT_ANY_TYPE) return true;
    filter->types = type;
    filter->type_count = 1;
    return pt_group_has_type(group, *type);
}

/* What the reply to a request must look like. Both ends derive it, so a client can check what arrives. */
typedef struct {
    unsigned arrays;     /* a bit for each pt_array */
    uint64_t row_items;  /* if not 0, every row has exactly this many */
    uint64_t most_items; /* otherwise, at most this many */
    size_t value_size;
    uint64_t class_bound; /* if not 0, values are class numbers below it */
    bool has_short_nodes; /* uint32_t, on their way from a server to being merged */
} pt_shape;

/* Zeroed is empty. It keeps its memory between uses. */
typedef struct {
    pt_shape shape;
    size_t rows;
    pt_buffer offsets; /* uint64_t, rows + 1 */
    pt_buffer arrays[PT_ARRAYS];
    pt_buffer scratch[5]; /* for the query */
    uint32_t lacking; /* if not 0 there are no rows, since the shard lacks the targets of this partition less
                         one */
} pt_reply;

size_t pt_array_item_size(const pt_shape *shape, pt_array array);
/* The bytes that one item takes in all arrays together; at least 1. */
size_t pt_shape_item_bytes(const pt_shape *shape);
/* Those that a row takes on the wire besides its items. */
size_t pt_shape_row_bytes(const pt_shape *shape);

/* Empties the reply and makes room for `rows`, each with PT_ROW_OK. */
pontis_error *pt_reply_begin(pt_reply *reply, pt_shape shape, size_t rows);
/* The same, and then every row is there, with its shape.row_items items left to fill. */
pontis_error *pt_reply_begin_fixed(pt_reply *reply, pt_shape shape, size_t rows);
/* Makes room for `items` in all, keeping those that there was room for. The arrays may move. */
pontis_error *pt_reply_reserve(pt_reply *reply, uint64_t items);
/* Adds a row of `count` values to a reply whose only item array is `array`. */
pontis_error *pt_reply_add_row(pt_reply *reply, pt_array array, const void *values, uint64_t count);
/* Adds `count` rows of a reply that has at least the same arrays. */
pontis_error *pt_reply_copy_rows(pt_reply *to, const pt_reply *source, size_t first, size_t count);
/* Item i of every array becomes what items[i] was. The offsets are the caller's to mend. */
pontis_error *pt_reply_keep_items(pt_reply *reply, const uint64_t *items, uint64_t count);
/* The memory that it keeps. */
size_t pt_reply_capacity(const pt_reply *reply);
void pt_reply_free(pt_reply *reply);

/* NULL if the reply does not have the array. */
PT_INLINE void *pt_reply_array(const pt_reply *reply, pt_array array) {
    return reply->shape.arrays & PT_BIT(array) ? reply->arrays[array].data : NULL;
}

PT_INLINE uint64_t *pt_reply_offsets(const pt_reply *reply) {
    return reply->offsets.data;
}

PT_INLINE uint64_t pt_reply_items(const pt_reply *reply) {
    return reply->rows ? pt_reply_offsets(reply)[reply->rows] : 0;
}
