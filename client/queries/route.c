#include "client/queries/route.h"

#include "client/queries/overlay_route.h"
#include "client/remote/target_supply.h"
#include "graph_engine/queries/features.h"

#define SHORTEST_CACHED_ROW 64 /* bytes; a shorter one costs little more to fetch than to look for */
#define LONG_RUN 32            /* rows, on average */
#define IDLE_STEP_BYTES ((size_t)1 << 20)

/* A row of the request that was split, and the rest of its run. Zeroed is before the first. */
typedef struct {
    size_t row, left, next_run;
} run_cursor;

/* One shard's copy of its rows of the request, and its reply. */
typedef struct pt_shard_buffers {
    pt_buffer arguments[PT_ARGS], text_offsets, text;
    pt_reply reply;
    size_t rows_merged;
    struct gathering *gathering; /* for its sink, */
    run_cursor poured;           /* which has got this far */
} shard_buffers;

static pontis_error *reserve_shards(pt_router *router, size_t count) {
    if (count > router->shard_count) {
        shard_buffers *shards = realloc(router->shards, count * sizeof *shards);
        if (!shards) return pt_out_of_memory();
        memset(shards + router->shard_count, 0, (count - router->shard_count) * sizeof *shards);
        router->shards = shards;
        router->shard_count = count;
    }
    return pt_buffer_resize(&router->parts, count, sizeof(pt_shard_request));
}

/* Consecutive rows of one shard. */
typedef struct {
    uint32_t shard, rows;
} row_run;

/* Also counts each part's rows. */
static pontis_error *find_runs(const pontis_graph *graph, pt_router *router, const pt_request *request) {
    pt_shard_request *parts = router->parts.data;
    pontis_error *err = NULL;
    router->runs.size = 0;
    for (size_t first = 0; !err && first < request->rows;) {
        const pt_partition_run found = pt_request_run(graph->manifest, request, first);
        const row_run run = {found.partition % graph->shard_count, found.rows};
        parts[run.shard].request.rows += run.rows;
        first += run.rows;
        err = pt_buffer_append(&router->runs, &run, sizeof run);
    }
    return err;
}

static pontis_error *copy_texts(const pt_request *request, size_t first, size_t end, shard_buffers *own) {
    pontis_error *err = NULL;
    for (size_t row = first; !err && row < end; row++) {
        const uint64_t *offsets = &request->text_offsets[row];
        err = pt_buffer_append(&own->text, request->text + offsets[0], offsets[1] - offsets[0]);
        if (!err) err = pt_buffer_append(&own->text_offsets, &own->text.size, sizeof(uint64_t));
    }
    return err;
}

/* A random draw depends on a row's position in the whole request, so a shard is told the positions. */
static void copy_arguments(const pt_request *request, size_t first, size_t end, shard_buffers *own,
                           size_t at) {
    for (pt_argument a = 0; a < PT_ARGS; a++) {
        const size_t words = pt_argument_words(a);
        uint64_t *to = own->arguments[a].data;
        if (request->arguments[a])
            memcpy(to + at * words, request->arguments[a] + first * words,
                   (end - first) * words * sizeof *to);
        else if (a == PT_ARG_POSITIONS && request->query->seeded)
            pt_count_up(to + at, request->first_position + first, end - first);
    }
}

static pontis_error *make_room(const pt_request *request, pt_shape shape, shard_buffers *own,
                               pt_shard_request *part) {
    const size_t rows = part->request.rows;
    const uint64_t zero = 0;
    pontis_error *err = pt_reply_begin(&own->reply, shape, rows);
    for (pt_argument a = 0; !err && a < PT_ARGS; a++) {
        if (!request->arguments[a] && !(a == PT_ARG_POSITIONS && request->query->seeded)) continue;
        err = pt_buffer_reserve(&own->arguments[a], rows * pt_argument_words(a), sizeof(uint64_t));
        part->request.arguments[a] = own->arguments[a].data;
    }
    own->text.size = own->text_offsets.size = own->rows_merged = part->request.rows = 0;
    return err || !request->text_offsets ? err : pt_buffer_append(&own->text_offsets, &zero, sizeof zero);
}

static pontis_error *split(const pontis_graph *graph, pt_router *router, const pt_request *request,
                           pt_shape shape) {
    pontis_error *err = reserve_shards(router, graph->shard_count);
    if (err) return err;
    pt_shard_request *parts = router->parts.data;
    if (!graph->shard_count) __builtin_unreachable(); /* for the static analyser */
    for (uint32_t s = 0; s < graph->shard_count; s++)
        parts[s] = (pt_shard_request){
            .shard = s, .request = pt_request_slice(request, 0, 0), .reply = &router->shards[s].reply};
    err = find_runs(graph, router, request);
    for (uint32_t s = 0; !err && s < graph->shard_count; s++) {
        /* Half as much to write and read again. A row of a fixed width may hold "none", which is long. */
        shape.has_short_nodes = !shape.row_items && graph->manifest->total[PT_NODES] <= UINT32_MAX &&
                                !(graph->hosted && graph->hosted->index == s);
        err = make_room(request, shape, &router->shards[s], &parts[s]);
    }
    size_t end = 0;
    for (const row_run *run = router->runs.data; !err && end < request->rows; run++) {
        shard_buffers *own = &router->shards[run->shard];
        pt_request *part = &parts[run->shard].request;
        const size_t first = end;
        end += run->rows;
        copy_arguments(request, first, end, own, part->rows);
        part->rows += end - first;
        if (!request->text_offsets) continue;
        err = copy_texts(request, first, end, own);
        part->text_offsets = own->text_offsets.data;
        part->text = own->text.data;
    }
    return err;
}

/* Fills the replies of a request's parts. Where rows have one width, all their room is made at once. */
static pontis_error *fill_replies(const pontis_graph *graph, pt_router *router, const pt_shard_request *parts,
                                  size_t count) {
    pontis_error *err = NULL;
    for (const pt_shard_request *part = parts; !err && part < parts + count; part++)
        err = pt_reply_reserve(part->reply, part->request.rows * part->reply->shape.row_items);
    return err ? err : pt_exchange_run(&router->exchange, graph, parts, count, (pt_idle_work){0});
}

PT_VECTORIZED static void lengthen(uint64_t *restrict to, const uint32_t *restrict from, size_t count) {
    for (size_t i = 0; i < count; i++) to[i] = from[i];
}

static void merge_run(shard_buffers *own, size_t rows, const size_t *sizes, pt_reply *reply) {
    const uint64_t *restrict from = pt_reply_offsets(&own->reply) + own->rows_merged;
    uint64_t *restrict to = pt_reply_offsets(reply) + reply->rows;
    const uint64_t shift = to[0] - from[0], items = from[rows] - from[0];
    for (size_t row = 1; row <= rows; row++) to[row] = from[row] + shift;
    for (unsigned arrays = reply->shape.arrays; arrays; arrays &= arrays - 1) {
        const pt_array a = (pt_array)__builtin_ctz(arrays);
        const bool per_item = a >= PT_FIRST_ITEM_ARRAY;
        void *place = (char *)reply->arrays[a].data + (per_item ? to[0] : reply->rows) * sizes[a];
        const void *array = own->reply.arrays[a].data;
        if (a == PT_ARRAY_NODES && own->reply.shape.has_short_nodes)
            lengthen(place, (const uint32_t *)array + from[0], items);
        else
            memcpy(place, (const char *)array + (per_item ? from[0] : own->rows_merged) * sizes[a],
                   (per_item ? items : rows) * sizes[a]);
    }
    own->rows_merged += rows;
    reply->rows += rows;
}

static pontis_error *merge(const pontis_graph *graph, pt_router *router, size_t rows, pt_reply *reply) {
    uint64_t items = 0;
    size_t sizes[PT_ARRAYS];
    for (uint32_t s = 0; s < graph->shard_count; s++) items += pt_reply_items(&router->shards[s].reply);
    for (pt_array a = 0; a < PT_ARRAYS; a++) sizes[a] = pt_array_item_size(&reply->shape, a);
    pontis_error *err = pt_reply_reserve(reply, items);
    for (const row_run *run = router->runs.data; !err && reply->rows < rows; run++)
        merge_run(&router->shards[run->shard], run->rows, sizes, reply);
    return err;
}

static pontis_error *ask_servers(const pontis_graph *graph, pt_router *router, const pt_request *request,
                                 pt_shape shape, pt_reply *reply) {
    pontis_error *err = pt_reply_begin(reply, shape, request->rows);
    if (err) return err;
    if (graph->shard_count < 2)
        return fill_replies(graph, router, &(pt_shard_request){.request = *request, .reply = reply}, 1);
    err = split(graph, router, request, shape);
    if (!err) err = fill_replies(graph, router, router->parts.data, graph->shard_count);
    return err ? err : merge(graph, router, request->rows, reply);
}

pontis_error *pt_route(const pontis_graph *graph, pt_router *router, const pt_request *request,
                       pt_reply *reply) {
    pt_shape shape = {0};
    pontis_error *err = pt_request_check(graph->manifest, request, &shape);
    if (!err)
        err = graph->local     ? pt_answer_here(graph->local, request, shape, reply)
              : graph->overlay ? pt_overlay_route(graph->overlay, router, request, shape, reply)
                               : ask_servers(graph, router, request, shape, reply);
    if (err) reply->rows = 0;
    return err;
}

static bool is_cached(const pontis_graph *graph, pt_shape shape) {
    return graph->cache && shape.row_items * shape.value_size >= SHORTEST_CACHED_ROW;
}

static pontis_error *list_absent(pt_absent_rows *absent, const pt_request *request, const void *const *rows) {
    pontis_error *err = pt_buffer_reserve(&absent->nodes, request->rows, sizeof(uint64_t));
    if (!err) err = pt_buffer_reserve(&absent->places, request->rows, sizeof(size_t));
    if (!err) err = pt_buffer_reserve(&absent->found, request->rows, sizeof(void *));
    uint64_t *nodes = absent->nodes.data;
    size_t *places = absent->places.data, count = 0;
    const uint64_t *keys = request->arguments[PT_ARG_KEYS];
    for (size_t row = 0, end = err ? 0 : request->rows; row < end; row++) {
        nodes[count] = keys[row];
        places[count] = row;
        count += !rows[row];
    }
    absent->count = count;
    return err;
}

/* Moves those that were found from the list to `rows`. */
static void take_found(pt_absent_rows *absent, const void **rows) {
    uint64_t *nodes = absent->nodes.data;
    size_t *places = absent->places.data, left = 0;
    const void *const *found = (const void *const *)absent->found.data;
    for (size_t i = 0; i < absent->count; i++) {
        rows[places[i]] = found[i];
        nodes[left] = nodes[i];
        places[left] = places[i];
        left += !found[i];
    }
    absent->count = left;
}

/* Begins a reply of the rows' addresses, with those that are in this process. The others are listed as
 * absent, and that list is split among the shards. */
static pontis_error *locate_here(const pontis_graph *graph, pt_router *router, const pt_request *request,
                                 pt_shape shape, pt_reply *reply) {
    const pt_shard *shard = graph->local ? graph->local : graph->hosted;
    pontis_error *err = pt_reply_begin_fixed(reply, PT_ADDRESSES, request->rows);
    if (err) return err;
    const void **rows = (const void **)pt_reply_array(reply, PT_ARRAY_VALUES);
    if (shard)
        err = pt_features_locate(shard, request, reply->scratch, rows);
    else
        memset((void *)rows, 0, request->rows * sizeof *rows);
    if (err || graph->local) return err;
    pt_absent_rows *absent = &router->absent;
    err = list_absent(absent, request, rows);
    if (!err && is_cached(graph, shape)) {
        pt_feature_cache_find(graph->cache, pt_features_column(&graph->manifest->schema, request),
                              absent->nodes.data, absent->count, (const void **)absent->found.data);
        take_found(absent, rows);
    }
    pt_request rest = *request;
    rest.rows = absent->count;
    rest.arguments[PT_ARG_KEYS] = absent->nodes.data;
    return err ? err : split(graph, router, &rest, shape);
}

/* Notes where some of the absent rows are, and offers them to the cache. */
static void note_fetched(const pontis_graph *graph, const pt_absent_rows *absent, const pt_request *request,
                         pt_shape shape, size_t first, size_t count, const void *const *fetched,
                         const void **rows) {
    const size_t *places = (const size_t *)absent->places.data + first;
    for (size_t i = 0; i < count; i++) rows[places[i]] = fetched[i];
    if (is_cached(graph, shape))
        pt_feature_cache_offer(graph->cache, pt_features_column(&graph->manifest->schema, request),
                               shape.row_items * shape.value_size,
                               (const uint64_t *)absent->nodes.data + first, count, fetched);
}

/* Gives each absent row's address in its shard's reply, or NULL. */
static pontis_error *fetch_absent(const pontis_graph *graph, pt_router *router, const pt_request *request,
                                  pt_shape shape, const void **rows) {
    pontis_error *err = fill_replies(graph, router, router->parts.data, graph->shard_count);
    if (err) return err;
    const void **found = (const void **)router->absent.found.data;
    size_t row = 0;
    for (const row_run *run = router->runs.data; row < router->absent.count; run++) {
        shard_buffers *own = &router->shards[run->shard];
        const uint8_t *status = pt_reply_array(&own->reply, PT_ARRAY_STATUS);
        const char *values = pt_reply_array(&own->reply, PT_ARRAY_VALUES);
        for (size_t at = own->rows_merged; at < own->rows_merged + run->rows; at++)
            found[row++] = status[at] == PT_ROW_OK ? values + at * shape.row_items * shape.value_size : NULL;
        own->rows_merged += run->rows;
    }
    note_fetched(graph, &router->absent, request, shape, 0, row, found, rows);
    return NULL;
}

pontis_error *pt_route_locate(const pontis_graph *graph, pt_router *router, const pt_request *request,
                              pt_shape shape, pt_reply *reply) {
    if (graph->overlay) return pt_overlay_locate(graph->overlay, router, request, reply);
    pontis_error *err = locate_here(graph, router, request, shape, reply);
    const void **rows = (const void **)pt_reply_array(reply, PT_ARRAY_VALUES);
    if (!err && !graph->local) err = fetch_absent(graph, router, request, shape, rows);
    uint8_t *status = pt_reply_array(reply, PT_ARRAY_STATUS);
    for (size_t row = 0; !err && row < request->rows; row++)
        status[row] = rows[row] ? PT_ROW_OK : PT_ROW_MISSING;
    return err;
}

/* A matrix that is filled while its absent rows arrive, each straight from the network's buffers. It is
 * written in stretches: a run of absent rows, with the rows of this process that lie among them, when their
 * page arrives; and the rows between two runs while there is nothing else to do. */
typedef struct gathering {
    const pontis_graph *graph;
    const pt_router *router;
    const pt_request *request;
    pt_shape shape;
    const void **rows;
    pt_reply *matrix;
    size_t idle_place, idle_row, idle_run; /* the next in the matrix, and the absent row and run after it */
} gathering;

static pontis_error *gather_stretch(const gathering *all, size_t begin, size_t end) {
    return pt_features_gather(&all->graph->manifest->schema, all->request, begin, end - begin,
                              all->rows + begin, all->matrix);
}

static pontis_error *gather_arrived(void *context, const void *const *arrived, size_t count) {
    shard_buffers *own = context;
    const gathering *all = own->gathering;
    const row_run *runs = all->router->runs.data;
    const size_t *places = all->router->absent.places.data;
    run_cursor *at = &own->poured;
    pontis_error *err = NULL;
    while (!err && count) {
        const bool starts_run = !at->left;
        while (!at->left) {
            const row_run run = runs[at->next_run++];
            if (&all->router->shards[run.shard] == own)
                at->left = run.rows;
            else
                at->row += run.rows;
        }
        const size_t taken = PT_MIN(count, at->left);
        note_fetched(all->graph, &all->router->absent, all->request, all->shape, at->row, taken, arrived,
                     all->rows);
        err = gather_stretch(all, starts_run ? places[at->row] : places[at->row - 1] + 1,
                             places[at->row + taken - 1] + 1);
        at->row += taken;
        at->left -= taken;
        arrived += taken;
        count -= taken;
    }
    return err;
}

static pontis_error *gather_between_runs(void *context, bool *is_done) {
    gathering *all = context;
    const pt_absent_rows *absent = &all->router->absent;
    const size_t *places = absent->places.data;
    pontis_error *err = NULL;
    for (size_t room = pt_ceil_div(IDLE_STEP_BYTES, all->shape.row_items * all->shape.value_size);
         !err && room && !*is_done;) {
        const bool is_last = all->idle_row == absent->count;
        const size_t gap_end = is_last ? all->matrix->rows : places[all->idle_row],
                     count = PT_MIN(room, gap_end - all->idle_place);
        if (count) err = gather_stretch(all, all->idle_place, all->idle_place + count);
        all->idle_place += count;
        room -= count;
        *is_done = all->idle_place == all->matrix->rows;
        if (is_last || all->idle_place < gap_end) continue;
        all->idle_row += ((const row_run *)all->router->runs.data)[all->idle_run++].rows;
        all->idle_place = places[all->idle_row - 1] + 1;
    }
    return err;
}

static pontis_error *gather_as_pages_arrive(gathering *all, pt_router *router) {
    pt_shard_request *parts = router->parts.data;
    for (uint32_t s = 0; s < all->graph->shard_count; s++) {
        router->shards[s].gathering = all;
        router->shards[s].poured = (run_cursor){0};
        parts[s].sink = (pt_page_sink){gather_arrived, &router->shards[s]};
    }
    return pt_exchange_run(&router->exchange, all->graph, parts, all->graph->shard_count,
                           (pt_idle_work){gather_between_runs, all});
}

static pontis_error *gather_matrix(const pontis_graph *graph, pt_router *router, const pt_request *request,
                                   pt_shape shape, pt_reply *reply) {
    const pt_float_type type = pt_features_float_type(&graph->manifest->schema, request);
    pontis_error *err =
        (graph->overlay ? pt_route_locate : locate_here)(graph, router, request, shape, &router->located);
    const bool has_absent = !graph->local && !graph->overlay;
    if (!err) err = pt_reply_begin_fixed(reply, pt_features_widened_shape(shape, type), request->rows);
    if (err) return err;
    gathering all = {.graph = graph, .router = router, .request = request, .shape = shape, .matrix = reply};
    all.rows = (const void **)pt_reply_array(&router->located, PT_ARRAY_VALUES);
    /* Short stretches would be written slowly, so those wait until all rows are there. */
    if (has_absent && router->runs.size / sizeof(row_run) <= request->rows / LONG_RUN)
        return gather_as_pages_arrive(&all, router);
    if (has_absent) err = fetch_absent(graph, router, request, shape, all.rows);
    return err ? err : gather_stretch(&all, 0, request->rows);
}

pontis_error *pt_route_features(const pontis_graph *graph, pt_router *router, const pt_request *request,
                                pt_reply *reply) {
    pontis_error *err = pt_route(graph, router, request, reply);
    if (!err) err = pt_features_widen(&graph->manifest->schema, request, reply);
    if (err) reply->rows = 0;
    return err;
}

pontis_error *pt_route_node_features(const pontis_graph *graph, pt_router *router, const pt_request *request,
                                     pt_reply *reply) {
    pt_shape shape = {0};
    pontis_error *err = pt_request_check(graph->manifest, request, &shape);
    /* A shard's own reply will do if it is the whole, or if its rows are no longer than their addresses. */
    const bool is_direct = graph->local
                               ? !err && pt_features_float_type(&graph->manifest->schema, request) == PT_F32
                               : shape.row_items * shape.value_size <= sizeof(void *);
    if (!err && (!shape.row_items || is_direct)) return pt_route_features(graph, router, request, reply);
    if (!err) err = gather_matrix(graph, router, request, shape, reply);
    if (err) reply->rows = 0;
    return err;
}

void pt_router_free(pt_router *router) {
    for (shard_buffers *own = router->shards; own && own < router->shards + router->shard_count; own++) {
        for (pt_argument a = 0; a < PT_ARGS; a++) pt_buffer_free(&own->arguments[a]);
        pt_buffer_free(&own->text_offsets);
        pt_buffer_free(&own->text);
        pt_reply_free(&own->reply);
    }
    free(router->shards);
    pt_buffer_free(&router->parts);
    pt_buffer_free(&router->runs);
    pt_exchange_free(&router->exchange);
    pt_buffer_free(&router->absent.nodes);
    pt_buffer_free(&router->absent.places);
    pt_buffer_free(&router->absent.found);
    pt_reply_free(&router->located);
    *router = (pt_router){0};
}
