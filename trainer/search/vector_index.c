/* Searches read `set` and `moved` under a shared lock. The thread that changes them does its work beside
 * them, and takes the lock only to put the result in place. */
#include "trainer/search/vector_index.h"

#include <float.h>
#include <math.h>

#include "common/base/buffer.h"

#define SCANNED_VALUES ((size_t)1 << 19) /* under one hold of the lock */
#define LINKED_AT_ONCE 128
#define STARTS_RENEWAL 16
#define FAR_MOVE 0.25F        /* of the mean square of a row's links' lengths */
#define SCANS_TO_AN_AUDIT 32. /* in the end. At first audits come sooner */

typedef struct {
    pthread_rwlock_t set_lock;
    pthread_mutex_t mutex; /* of the rest */
    pt_calibration calibration;
    pt_effort effort;
    size_t links_made; /* when the calibration began */
    double credit;     /* the cost of the searches since the last audit */
} search_state;

struct pt_vector_index {
    pt_vector_set set;
    size_t capacity, large;
    size_t links_made; /* how often a row has been linked */
    pt_buffer moved;   /* uint32_t: the rows that are PT_ROW_MOVED, each once */
    pt_walk_starts starts;
    size_t links_at_starts; /* links_made, when those were found */
    pt_hnsw *graph;
    float *points;    /* scratch for LINKED_AT_ONCE rows */
    pt_buffer staged; /* of staged_links */
    search_state *shared;
};

typedef struct {
    pt_hnsw_links *place, links;
} staged_links;

static void lock_to_read(const pt_vector_index *index) {
    pthread_rwlock_rdlock(&index->shared->set_lock);
}

static void lock_to_write(pt_vector_index *index) {
    pthread_rwlock_wrlock(&index->shared->set_lock);
}

static void unlock(const pt_vector_index *index) {
    pthread_rwlock_unlock(&index->shared->set_lock);
}

pontis_error *pt_vector_index_new(size_t dim, pt_likeness likeness, pt_vector_index **out) {
    *out = NULL;
    if (!dim) return PT_ERROR(PT_EINVAL, "rows without values cannot be searched");
    pt_vector_index *index = calloc(1, sizeof *index);
    search_state *shared = calloc(1, sizeof *shared);
    float *points = calloc(dim, LINKED_AT_ONCE * sizeof *points);
    if (!index || !shared || !points) {
        free(index);
        free(shared);
        free(points);
        return pt_out_of_memory();
    }
    shared->set_lock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    pthread_mutex_init(&shared->mutex, NULL);
    shared->effort = pt_calibration_effort(&shared->calibration);
    *index = (pt_vector_index){
        .set = {.dim = dim, .likeness = likeness}, .large = PT_LARGE_SET, .points = points, .shared = shared};
    index->set.starts = &index->starts;
    *out = index;
    return NULL;
}

static void free_set(const pt_vector_set *set) {
    free(set->rows);
    free(set->states);
    for (size_t level = 0; level < PT_HNSW_LEVELS; level++) free(set->links[level]);
}

void pt_vector_index_free(pt_vector_index *index) {
    if (!index) return;
    free_set(&index->set);
    pt_hnsw_free(index->graph);
    pt_buffer_free(&index->moved);
    pt_buffer_free(&index->staged);
    pthread_rwlock_destroy(&index->shared->set_lock);
    pthread_mutex_destroy(&index->shared->mutex);
    free(index->shared);
    free(index->points);
    free(index);
}

void pt_vector_index_set_large(pt_vector_index *index, size_t rows) {
    index->large = rows;
}

size_t pt_vector_index_count(const pt_vector_index *index) {
    lock_to_read(index);
    const size_t count = index->set.count;
    unlock(index);
    return count;
}

pt_effort pt_vector_index_effort(const pt_vector_index *index) {
    pthread_mutex_lock(&index->shared->mutex);
    const pt_effort effort = index->shared->effort;
    pthread_mutex_unlock(&index->shared->mutex);
    return effort;
}

const pt_vector_set *pt_vector_index_set(const pt_vector_index *index) {
    return &index->set;
}

static size_t moved_count(const pt_vector_index *index) {
    return index->moved.size / sizeof(uint32_t);
}

static void *larger_copy(const void *items, size_t count, size_t capacity, size_t item_bytes, bool *ok) {
    void *copy = pt_bulk_alloc(capacity * item_bytes);
    if (copy && count) memcpy(copy, items, count * item_bytes);
    *ok &= copy != NULL;
    return copy;
}

pontis_error *pt_vector_index_reserve(pt_vector_index *index, size_t rows) {
    if (rows <= index->capacity) return NULL;
    if (rows >= UINT32_MAX) return PT_ERROR(PT_ELIMIT, "an index holds fewer than %u rows", UINT32_MAX);
    const size_t capacity = PT_MAX(rows, index->capacity + index->capacity / 2);
    const pt_vector_set old = index->set;
    pt_vector_set set = old;
    bool ok = true;
    set.rows = larger_copy(old.rows, old.count, capacity, old.dim * sizeof(float), &ok);
    set.states = larger_copy(old.states, old.count, capacity, 1, &ok);
    for (size_t level = 0; level < PT_HNSW_LEVELS; level++)
        set.links[level] = larger_copy(old.links[level], pt_hnsw_level_size(old.linked, level),
                                       pt_hnsw_level_size(capacity, level), sizeof(pt_hnsw_links), &ok);
    if (ok) {
        lock_to_write(index);
        index->set = set;
        unlock(index);
        index->capacity = capacity;
    }
    free_set(ok ? &old : &set);
    return ok ? NULL : pt_out_of_memory();
}

static pontis_error *measure(const float *rows, size_t count, size_t dim, double *longest) {
    for (size_t i = 0; i < count; i++) {
        const double length = pt_length(rows + i * dim, dim);
        if (!(length * length < FLT_MAX / 4))
            return PT_ERROR(PT_EDATA, "an embedding is not finite, or too long");
        *longest = fmax(*longest, length);
    }
    return NULL;
}

pontis_error *pt_vector_index_add(pt_vector_index *index, const float *rows, size_t count) {
    pt_vector_set *set = &index->set;
    double longest = set->longest;
    pontis_error *err = measure(rows, count, set->dim, &longest);
    if (!err) err = pt_vector_index_reserve(index, set->count + count);
    if (err || !count) return err;
    memcpy(set->rows + set->count * set->dim, rows, count * set->dim * sizeof *rows);
    memset(set->states + set->count, PT_ROW_PRESENT, count);
    lock_to_write(index);
    set->count += count;
    set->longest = longest;
    unlock(index);
    return NULL;
}

/* Links join near points, but the highest dot products are not those of near rows. They are, once each row is
 * inverted in the unit sphere (Zhou et al., "Möbius transformation for fast inner product search on graph",
 * 2019). That leaves a cosine's rows as they are. */
static const float *point_of(const pt_vector_set *set, const float *row, float *point) {
    const double square = set->likeness == PT_BY_DISTANCE ? 1 : pt_dot(row, row, set->dim);
    for (size_t j = 0; j < set->dim; j++) point[j] = square > 16 * FLT_MIN ? (float)(row[j] / square) : 0;
    return point;
}

/* From where it was linked, so that small changes add up. */
static bool has_moved_far(const pt_vector_index *index, uint32_t row, const float *values) {
    const pt_vector_set *set = &index->set;
    const float *linked = pt_hnsw_point(index->graph, row);
    const float move = pt_float_squared_distance(linked, point_of(set, values, index->points), set->dim);
    const uint32_t *to = set->links[0][row].to;
    float squares = 0;
    size_t count = 0;
    for (; count < PT_HNSW_LINKS && to[count] != row; count++)
        squares += pt_float_squared_distance(linked, pt_hnsw_point(index->graph, to[count]), set->dim);
    return move * (float)count > FAR_MOVE * squares;
}

static bool is_listed_as_moved(const pt_vector_index *index, uint32_t row) {
    for (size_t i = 0; i < moved_count(index); i++)
        if (((const uint32_t *)index->moved.data)[i] == row) return true;
    return false;
}

pontis_error *pt_vector_index_replace(pt_vector_index *index, size_t row, const float *values) {
    pt_vector_set *set = &index->set;
    if (row >= set->count) return PT_ERROR(PT_ERANGE, "the index has no row %zu", row);
    float *own = set->rows + row * set->dim;
    const size_t bytes = set->dim * sizeof *values;
    const pt_row_state state = set->states[row];
    if (state != PT_ROW_REMOVED && !memcmp(own, values, bytes)) return NULL;
    double longest = set->longest;
    pontis_error *err = measure(values, 1, set->dim, &longest);
    if (err) return err;
    const uint32_t number = (uint32_t)row;
    const bool was_moved =
                   state == PT_ROW_MOVED || (state == PT_ROW_REMOVED && is_listed_as_moved(index, number)),
               is_moved = was_moved || (row < set->linked && has_moved_far(index, number, values));
    lock_to_write(index);
    if (is_moved && !was_moved) err = pt_buffer_append(&index->moved, &number, sizeof number);
    if (!err) {
        memcpy(own, values, bytes);
        set->states[row] = is_moved ? PT_ROW_MOVED : PT_ROW_PRESENT;
        set->longest = longest;
    }
    unlock(index);
    return err;
}

void pt_vector_index_remove(pt_vector_index *index, size_t row) {
    if (row >= index->set.count || index->set.states[row] == PT_ROW_REMOVED) return;
    lock_to_write(index);
    index->set.states[row] = PT_ROW_REMOVED;
    unlock(index);
}

typedef struct {
    pt_vector_index *index;
    uint32_t rows[LINKED_AT_ONCE];
} link_batch;

static pontis_error *put_row(void *context, size_t i, size_t lane) {
    (void)lane;
    const link_batch *batch = context;
    const pt_vector_index *index = batch->index;
    const size_t dim = index->set.dim;
    const float *point =
        point_of(&index->set, index->set.rows + batch->rows[i] * dim, index->points + i * dim);
    return pt_hnsw_put(index->graph, batch->rows[i], point) ? NULL : pt_out_of_memory();
}

static pontis_error *stage(pt_vector_index *index, uint32_t row, size_t level) {
    const staged_links entry = {&index->set.links[level][pt_hnsw_place(row, level)],
                                pt_hnsw_links_of(index->graph, row, level)};
    return pt_buffer_append(&index->staged, &entry, sizeof entry);
}

/* Putting a row changes its own links, and those of the rows that they lead to. */
static pontis_error *stage_around(pt_vector_index *index, uint32_t row) {
    pontis_error *err = NULL;
    for (size_t level = 0; !err && level < pt_hnsw_levels_of(row); level++) {
        const pt_hnsw_links links = pt_hnsw_links_of(index->graph, row, level);
        err = stage(index, row, level);
        for (size_t i = 0; !err && i < PT_HNSW_LINKS && links.to[i] != row; i++)
            err = stage(index, links.to[i], level);
    }
    return err;
}

/* The next rows that have no links yet, or else the last of those that have moved. */
static pontis_error *link_rows(pt_vector_index *index, size_t count, bool are_new, pt_pool *pool) {
    pt_vector_set *set = &index->set;
    link_batch batch = {.index = index};
    for (size_t i = 0; i < count; i++)
        batch.rows[i] = are_new ? (uint32_t)(set->linked + i)
                                : ((const uint32_t *)index->moved.data)[moved_count(index) - 1 - i];
    if (!index->graph) index->graph = pt_hnsw_new(set->dim, pt_float_squared_distance);
    if (!index->graph || !pt_hnsw_reserve(index->graph, index->capacity)) return pt_out_of_memory();
    pontis_error *err = pt_try_each(are_new ? pool : NULL, count, put_row, &batch);
    index->staged.size = 0;
    for (size_t i = 0; !err && i < count; i++) err = stage_around(index, batch.rows[i]);
    if (err) return err;
    const staged_links *staged = index->staged.data;
    lock_to_write(index);
    for (size_t i = 0; i < index->staged.size / sizeof *staged; i++) *staged[i].place = staged[i].links;
    for (size_t i = 0; i < count; i++)
        if (set->states[batch.rows[i]] == PT_ROW_MOVED) set->states[batch.rows[i]] = PT_ROW_PRESENT;
    index->links_made += count;
    if (are_new)
        set->linked += count;
    else
        index->moved.size -= count * sizeof(uint32_t);
    unlock(index);
    return NULL;
}

static void drop_links(pt_vector_index *index) {
    lock_to_write(index);
    for (size_t row = 0; row < index->set.linked; row++)
        if (index->set.states[row] == PT_ROW_MOVED) index->set.states[row] = PT_ROW_PRESENT;
    index->set.linked = index->moved.size = 0;
    unlock(index);
    pt_hnsw_free(index->graph);
    index->graph = NULL;
}

/* Once the work is done, and if enough of the graph is new. */
static pontis_error *renew_starts(pt_vector_index *index) {
    if (index->links_made - index->links_at_starts <= index->set.linked / STARTS_RENEWAL) return NULL;
    pt_vector_set set = index->set;
    set.starts = &(pt_walk_starts){0};
    pt_walk_starts starts;
    pontis_error *err = pt_vector_find_starts(&set, &starts);
    if (err) return err;
    lock_to_write(index);
    index->starts = starts;
    unlock(index);
    index->links_at_starts = index->links_made;
    return NULL;
}

pontis_error *pt_vector_index_link(pt_vector_index *index, size_t most, pt_pool *pool, size_t *left) {
    const pt_vector_set *set = &index->set;
    for (pontis_error *err = NULL;;) {
        const size_t fresh = set->count < index->large ? 0 : set->count - set->linked;
        *left = fresh + moved_count(index);
        if (!err && !*left) return renew_starts(index);
        if (err || !most) return err;
        const size_t count = PT_MIN(PT_MIN(most, set->linked ? LINKED_AT_ONCE : 1), fresh ? fresh : *left);
        most -= count;
        err = link_rows(index, count, fresh > 0, pool);
        if (err && err->code == PT_ENOMEM) drop_links(index);
    }
}

/* From `first` on. The lock is let go now and then, since searches queue behind a change that waits. */
static pontis_error *scan(const pt_vector_index *index, const pt_vector_query *query, size_t first,
                          size_t dim, pt_best *best) {
    pontis_error *err = NULL;
    for (bool is_last = false; !err && !is_last;) {
        lock_to_read(index);
        const size_t end = PT_MIN(first + pt_ceil_div(SCANNED_VALUES, dim), index->set.count);
        err = pt_vector_scan(&index->set, query, first, end, best);
        is_last = end == index->set.count;
        unlock(index);
        first = end;
    }
    return err;
}

/* A walk, and a scan of the rows that it cannot find. From a cost of 1 on it has given up. */
static pontis_error *try_walk(const void *context, const pt_vector_query *query, size_t breadth,
                              pt_best *best, double *cost) {
    const pt_vector_index *index = context;
    lock_to_read(index);
    const pt_vector_set set = index->set;
    const uint32_t *moved = index->moved.data;
    pontis_error *err = pt_vector_walk(&set, query, breadth, best, cost);
    for (size_t i = 0; !err && *cost < 1 && i < moved_count(index); i++)
        err = pt_vector_scan(&set, query, moved[i], moved[i] + 1, best);
    unlock(index);
    return err || *cost >= 1 || set.linked == set.count ? err : scan(index, query, set.linked, set.dim, best);
}

/* Audits say too little once a third of the rows are new, or have been linked anew. */
static pt_effort plan(search_state *shared, size_t linked, size_t links_made, bool *audits) {
    pthread_mutex_lock(&shared->mutex);
    if (links_made > shared->links_made + linked / 3) {
        shared->links_made = links_made;
        shared->calibration.count = 0;
        shared->effort = pt_calibration_effort(&shared->calibration);
    }
    const pt_effort effort = shared->effort;
    const size_t done = shared->calibration.count;
    shared->credit += effort.cost;
    *audits =
        done < PT_FIRST_AUDITS ||
        shared->credit >= SCANS_TO_AN_AUDIT * fmin(1, (double)(done - PT_FIRST_AUDITS) / PT_KEPT_AUDITS);
    if (*audits) shared->credit = 0;
    pthread_mutex_unlock(&shared->mutex);
    return effort;
}

static pontis_error *audit(const pt_vector_index *index, const pt_vector_query *query, const pt_best *exact,
                           size_t usual) {
    search_state *shared = index->shared;
    pt_audit result;
    pontis_error *err = pt_audit_run(query, exact, usual, try_walk, index, &result);
    if (err) return err;
    pthread_mutex_lock(&shared->mutex);
    pt_calibration_add(&shared->calibration, &result);
    shared->effort = pt_calibration_effort(&shared->calibration);
    pthread_mutex_unlock(&shared->mutex);
    return NULL;
}

pontis_error *pt_vector_index_search(const pt_vector_index *index, const pt_vector_query *query,
                                     pt_match *matches, size_t *found) {
    lock_to_read(index);
    const pt_vector_set set = index->set;
    const size_t links_made = index->links_made,
                 unlinked = set.count - set.linked + moved_count(index) * PT_WALK_COST;
    unlock(index);
    pt_best best = {.matches = matches, .capacity = PT_MIN(query->count, set.count)};
    double cost = 1;
    *found = 0;
    pontis_error *err = measure(query->values, 1, set.dim, &(double){0});
    if (err || !best.capacity) return err;
    bool audits = false;
    const bool may_walk = !query->is_exact && !query->normal && unlinked <= set.count / 4;
    const size_t breadth = may_walk ? plan(index->shared, set.linked, links_made, &audits).breadth : 0;
    if (breadth && !audits) err = try_walk(index, query, breadth, &best, &cost);
    if (!err && cost >= 1) {
        best.count = 0;
        err = scan(index, query, 0, set.dim, &best);
    }
    pt_best_sort(&best);
    if (!err && audits) err = audit(index, query, &best, breadth);
    if (!err) *found = best.count;
    return err;
}

pontis_error *pt_vector_index_search_among(const pt_vector_index *index, const pt_vector_query *query,
                                           const uint64_t *rows, size_t count, pt_match *matches,
                                           size_t *found) {
    pt_best best = {.matches = matches, .capacity = query->count};
    lock_to_read(index);
    pontis_error *err = measure(query->values, 1, index->set.dim, &(double){0});
    for (size_t i = 0; !err && best.capacity && i < count; i++)
        err = pt_vector_scan(&index->set, query, rows[i], rows[i] + 1, &best);
    unlock(index);
    pt_best_sort(&best);
    *found = best.count;
    return err;
}
