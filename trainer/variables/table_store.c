#include "trainer/variables/table_store.h"

#include "trainer/nn/tiles.h"
#include "trainer/variables/weights.h"

#define KEYS_PER_TILE 2048

size_t pt_table_store_row_bytes(const pt_table_store_plan *plan, size_t table) {
    const size_t slots =
        plan->tables[table].kind == PT_TABLE_LEARNED ? pt_optimizer_slots(&plan->optimizer) : 0;
    return pt_keyed_row_bytes(pt_ceil_div(pt_row_value_bytes(&plan->tables[table]), sizeof(float)) *
                              (1 + slots));
}

pontis_error *pt_table_store_new(const pt_table_store_plan *plan, pt_table_store **out) {
    pt_table_store *store = *out = calloc(1, sizeof *store + 2 * plan->table_count * sizeof(pt_row_map));
    if (!store) return pt_out_of_memory();
    store->plan = *plan;
    store->sums = store->rows + plan->table_count;
    for (size_t t = 0; t < plan->table_count; t++) {
        store->rows[t].row_bytes = pt_table_store_row_bytes(plan, t);
        store->sums[t].row_bytes = pt_keyed_row_bytes(plan->tables[t].width);
    }
    return NULL;
}

void pt_table_store_free(pt_table_store *store) {
    if (!store) return;
    for (size_t i = 0; i < 2 * store->plan.table_count; i++) pt_row_map_free(&store->rows[i]);
    free(store);
}

void pt_row_read_answer(const pt_table_store_plan *plan, const pt_row_read *read, size_t i,
                        const pt_keyed_row *row) {
    const pt_table_spec *table = &plan->tables[read->table];
    float *values = read->values + i * table->width;
    if (row)
        pt_widen(values, row->values, table->float_type, table->width);
    else
        pt_row_start(table, plan->seed, read->keys[i], values);
    if (read->stamps) read->stamps[i] = row ? row->stamp : 0;
}

void pt_table_store_read(const pt_table_store *store, const pt_row_read *read) {
    for (size_t i = 0; i < read->count; i++)
        pt_row_read_answer(&store->plan, read, i,
                           pt_row_map_find_next(&store->rows[read->table], read->keys + i, read->count - i));
}

/* Zeros are the same in any type, and only a table of float32 starts with anything else. */
static void start_row(const pt_table_store *store, uint32_t table, uint64_t key, void *values) {
    const pt_table_spec *spec = &store->plan.tables[table];
    if (spec->float_type == PT_F32)
        pt_row_start(spec, store->plan.seed, key, values);
    else
        memset(values, 0, pt_row_value_bytes(spec));
}

/* A gradient that will be stale is best taken where the weights will be when it arrives (Hakimi et al.,
 * 2019). The shortened steps in between add up to one whole step. */
static void look_ahead(const pt_table_store *store, const pt_keyed_row *row, float *values) {
    const size_t width = store->plan.tables[PT_DENSE_TABLE].width;
    const pt_update update = {
        .values = values, .state = (float *)row->values + width, .count = width, .step = row->stamp};
    pt_optimizer_look_ahead(&store->plan.optimizer, &update);
}

void pt_table_store_read_stored(const pt_table_store *store, const pt_row_read *read, void *values) {
    const size_t bytes = pt_row_value_bytes(&store->plan.tables[read->table]);
    for (size_t i = 0; i < read->count; i++) {
        const pt_keyed_row *row =
            pt_row_map_read_next(&store->rows[read->table], read->keys + i, read->count - i, bytes);
        if (row)
            memcpy((char *)values + i * bytes, row->values, bytes);
        else
            start_row(store, read->table, read->keys[i], (char *)values + i * bytes);
        if (row && store->staleness && read->table == PT_DENSE_TABLE)
            look_ahead(store, row, (float *)((char *)values + i * bytes));
        if (read->stamps) read->stamps[i] = row ? row->stamp : 0;
    }
}

pontis_error *pt_table_store_check(const pt_table_store_plan *plan, const pt_row_update *update) {
    if (update->table >= plan->table_count || (unsigned)update->kind >= PT_UPDATE_KINDS)
        return PT_ERROR(PT_EINVAL, "there is no table %u, or no such kind of update", update->table);
    const pt_table_spec *table = &plan->tables[update->table];
    if (update->kind == PT_PUSH_GRADIENT && table->kind != PT_TABLE_LEARNED)
        return PT_ERROR(PT_EINVAL, "the table %s is not learned, so it takes no gradient", table->name);
    if (update->kind != PT_ASSIGN && table->float_type)
        return PT_ERROR(PT_EINVAL, "the table %s is not float32, so it takes no sums", table->name);
    return NULL;
}

static bool keep_for_snapshot(pt_table_store *store, uint32_t table, const pt_keyed_row *row) {
    return !store->snapshots || pt_row_snapshot_keep(store->snapshots[table], row);
}

static pt_keyed_row *row_for_writing(pt_table_store *store, uint32_t table, uint64_t key) {
    bool is_new = false;
    pt_keyed_row *row = pt_row_map_get(&store->rows[table], key, &is_new);
    if (row && is_new) start_row(store, table, key, row->values);
    return row && keep_for_snapshot(store, table, row) ? row : NULL;
}

/* A server adds from the bytes that it received, at any alignment. */
PT_INLINE void add_floats(float *restrict sums, const char *restrict floats, size_t count) {
    for (size_t i = 0; i < count; i++) {
        float value = 0;
        memcpy(&value, floats + i * sizeof value, sizeof value);
        sums[i] += value;
    }
}

PT_VECTORIZED static bool apply(pt_table_store *store, const pt_row_update *update) {
    const pt_table_spec *table = &store->plan.tables[update->table];
    /* A learned row's stamp is its optimizer's count of steps, which no other write may touch. */
    const bool is_stamped = table->kind == PT_TABLE_STORED;
    pt_row_map *map = (update->kind == PT_PUSH_GRADIENT ? store->sums : store->rows) + update->table;
    for (size_t i = 0; i < update->count; i++) {
        bool is_new = false;
        const void *values = (const char *)update->values + i * pt_row_value_bytes(table);
        pt_keyed_row *row =
            pt_row_map_read_next(map, update->keys + i, update->count - i, pt_row_value_bytes(table));
        if (!row)
            row = update->kind == PT_PUSH_GRADIENT ? pt_row_map_get(map, update->keys[i], &is_new)
                                                   : row_for_writing(store, update->table, update->keys[i]);
        if (!row || (update->kind != PT_PUSH_GRADIENT && !keep_for_snapshot(store, update->table, row)))
            return false;
        if (update->kind != PT_ASSIGN)
            add_floats(row->values, values, table->width);
        else if (!is_stamped || update->stamp >= row->stamp)
            memcpy(row->values, values, pt_row_value_bytes(table));
        if (is_stamped) row->stamp = PT_MAX(row->stamp, update->stamp);
    }
    return true;
}

static pontis_error *no_room(const pt_table_store *store, size_t table) {
    return PT_ERROR(PT_ENOMEM, "out of memory: the table %s has %zu rows; use more parameter servers",
                    store->plan.tables[table].name, store->rows[table].count);
}

typedef struct {
    const pt_row_map *map;
    const uint64_t *keys;
    float **rows;
} search;

static void find_rows(const void *context, pt_tile tile) {
    const search *job = context;
    for (size_t i = tile.first; i < tile.end; i++) {
        pt_keyed_row *row = pt_row_map_find_next(job->map, job->keys + i, tile.end - i);
        job->rows[i] = row ? row->values : NULL;
    }
}

typedef struct {
    const pt_row_map *map;
    const pt_row_read *read;
    const void *unwritten, **addresses;
} pointing;

/* In two passes, so that the waits for the rows' stamps overlap. */
static void point_at_rows(const void *context, pt_tile tile) {
    const pointing *job = context;
    for (size_t i = tile.first; i < tile.end; i++)
        __builtin_prefetch(job->addresses[i] =
                               pt_row_map_find_next(job->map, job->read->keys + i, tile.end - i));
    for (size_t i = tile.first; i < tile.end; i++) {
        const pt_keyed_row *row = job->addresses[i];
        job->read->stamps[i] = row ? row->stamp : 0;
        job->addresses[i] = row ? row->values : job->unwritten;
    }
}

void pt_table_store_point(const pt_table_store *store, pt_pool *pool, const pt_row_read *read,
                          const void *unwritten, const void **addresses) {
    pt_for_tiles(pool, read->count, KEYS_PER_TILE, point_at_rows,
                 &(pointing){&store->rows[read->table], read, unwritten, addresses});
}

pontis_error *pt_table_store_locate(pt_table_store *store, pt_pool *pool, uint32_t table,
                                    const uint64_t *keys, size_t count, float **rows) {
    pt_for_tiles(pool, count, KEYS_PER_TILE, find_rows,
                 &(search){.map = &store->rows[table], .keys = keys, .rows = rows});
    for (size_t i = 0; i < count; i++) {
        if (rows[i]) continue;
        pt_keyed_row *row = row_for_writing(store, table, keys[i]);
        if (!row) return no_room(store, table);
        rows[i] = row->values;
    }
    return NULL;
}

pontis_error *pt_table_store_update(pt_table_store *store, const pt_row_update *updates, size_t count) {
    for (size_t u = 0; u < count; u++)
        if (!apply(store, &updates[u])) return no_room(store, updates[u].table);
    return NULL;
}

static bool end_step_of(pt_table_store *store, uint32_t table, uint64_t examples) {
    const size_t width = store->plan.tables[table].width;
    /* Full steps along stale gradients all overshoot together (Zhang et al., 2016). The steps in between have
     * moved every dense weight, but few of the other rows. */
    pt_optimizer optimizer = store->plan.optimizer;
    if (table == PT_DENSE_TABLE) optimizer.learning_rate /= (double)PT_MAX(store->staleness, 1);
    for (size_t i = 0; examples && i < store->sums[table].count; i++) {
        const pt_keyed_row *sum = pt_row_map_at(&store->sums[table], i);
        pt_keyed_row *row = row_for_writing(store, table, sum->key);
        if (!row) return false;
        const pt_update update = {.values = row->values,
                                  .state = row->values + width,
                                  .gradient = sum->values,
                                  .count = width,
                                  .gradient_scale = 1 / (float)examples,
                                  .step = ++row->stamp};
        pt_optimizer_apply(&optimizer, &update);
    }
    pt_row_map_clear(&store->sums[table]);
    return true;
}

pontis_error *pt_table_store_end_step(pt_table_store *store, uint64_t examples) {
    return pt_table_store_step(store, NULL, NULL, 0, examples);
}

typedef struct {
    pt_table_store *store;
    const pt_row_update *updates;
    size_t count;
    uint64_t examples;
    bool is_full[PT_MAX_TABLES];
} whole_step;

/* From the last table, since the first is the dense one and is seldom the most work. */
static void step_table(void *context, size_t index, size_t lane) {
    (void)lane;
    whole_step *step = context;
    const uint32_t table = (uint32_t)(step->store->plan.table_count - 1 - index);
    bool fits = true;
    for (size_t u = 0; fits && u < step->count; u++)
        if (step->updates[u].table == table) fits = apply(step->store, &step->updates[u]);
    step->is_full[table] = !fits || !end_step_of(step->store, table, step->examples);
}

pontis_error *pt_table_store_step(pt_table_store *store, pt_pool *pool, const pt_row_update *updates,
                                  size_t count, uint64_t examples) {
    whole_step step = {.store = store, .updates = updates, .count = count, .examples = examples};
    pt_parallel_for(pool, store->plan.table_count, step_table, &step);
    for (size_t t = 0; t < store->plan.table_count; t++)
        if (step.is_full[t]) return no_room(store, t);
    return NULL;
}
