#include "client/queries/route.h"

#include "graph_engine/queries/features.h"

#define SHORTEST_CACHED_ROW 64 /* bytes; a shorter one costs little more to fetch than to look for */

/* One shard's copy of its rows of the request, and its reply. */
typedef struct pt_shard_buffers {
    pt_buffer arguments[PT_ARGS], text_offsets, text;
    pt_reply reply;
    size_t rows_merged;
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

/* Where rows have one width, all the room that the pages will need is made at once. */
static pontis_error *begin_reply(pt_reply *reply, pt_shape shape, size_t rows) {
    pontis_error *err = pt_reply_begin(reply, shape, rows);
    return err ? err : pt_reply_reserve(reply, rows * shape.row_items);
}

static pontis_error *make_room(const pt_request *request, pt_shape shape, shard_buffers *own,
                               pt_shard_request *part) {
    const size_t rows = part->request.rows;
    const uint64_t zero = 0;
    pontis_error *err = begin_reply(&own->reply, shape, rows);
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
        /* Half as much to write, check and read again. A row of a fixed width may hold "none", which is long.
         */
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

/* Leaves each shard's answer in its buffers. */
static pontis_error *ask_shards(const pontis_graph *graph, pt_router *router, const pt_request *request,
                                pt_shape shape) {
    pontis_error *err = split(graph, router, request, shape);
    if (err) return err;
    return pt_exchange_run(&router->exchange, graph, router->parts.data, graph->shard_count);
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
    pontis_error *err = begin_reply(reply, shape, request->rows);
    if (err) return err;
    if (graph->shard_count < 2)
        return pt_exchange_run(&router->exchange, graph,
                               &(pt_shard_request){.request = *request, .reply = reply}, 1);
    err = ask_shards(graph, router, request, shape);
    return err ? err : merge(graph, router, request->rows, reply);
}

pontis_error *pt_route(const pontis_graph *graph, pt_router *router, const pt_request *request,
                       pt_reply *reply) {
    pt_shape shape = {0};
    pontis_error *err = pt_request_check(graph->manifest, request, &shape);
    if (!err)
        err = graph->local ? pt_shard_answer(graph->local, request, shape, PT_ALL, reply)
                           : ask_servers(graph, router, request, shape, reply);
    if (err) reply->rows = 0;
    return err;
}

/* For rows that are values of one width: gives each row's address in its shard's reply, or NULL. */
static pontis_error *fetch_in_place(const pontis_graph *graph, pt_router *router, const pt_request *request,
                                    pt_shape shape, const void **rows) {
    pontis_error *err = ask_shards(graph, router, request, shape);
    size_t row = 0;
    for (const row_run *run = router->runs.data; !err && row < request->rows; run++) {
        shard_buffers *own = &router->shards[run->shard];
        const uint8_t *status = pt_reply_array(&own->reply, PT_ARRAY_STATUS);
        const char *values = pt_reply_array(&own->reply, PT_ARRAY_VALUES);
        for (size_t at = own->rows_merged; at < own->rows_merged + run->rows; at++)
            rows[row++] = status[at] == PT_ROW_OK ? values + at * shape.row_items * shape.value_size : NULL;
        own->rows_merged += run->rows;
    }
    return err;
}

static bool is_cached(const pontis_graph *graph, pt_shape shape) {
    return graph->cache && shape.row_items * shape.value_size >= SHORTEST_CACHED_ROW;
}

static pontis_error *list_absent(pt_absent_rows *absent, const pt_request *request, const void *const *rows) {
    pontis_error *err = pt_buffer_reserve(&absent->nodes, request->rows, sizeof(uint64_t));
    if (!err) err = pt_buffer_reserve(&absent->places, request->rows, sizeof(size_t));
    if (!err) err = pt_buffer_reserve(&absent->found, request->rows, sizeof(void *));
    absent->count = 0;
    for (size_t row = 0; !err && row < request->rows; row++) {
        ((uint64_t *)absent->nodes.data)[absent->count] = request->arguments[PT_ARG_KEYS][row];
        ((size_t *)absent->places.data)[absent->count] = row;
        absent->count += !rows[row];
    }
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

static pontis_error *locate_remote(const pontis_graph *graph, pt_router *router, const pt_request *request,
                                   pt_shape shape, const void **rows) {
    pt_absent_rows *absent = &router->absent;
    const size_t column = pt_features_column(&graph->manifest->schema, request);
    pontis_error *err = list_absent(absent, request, rows);
    const void **found = (const void **)absent->found.data;
    if (!err && is_cached(graph, shape)) {
        pt_feature_cache_find(graph->cache, column, absent->nodes.data, absent->count, found);
        take_found(absent, rows);
    }
    pt_request rest = *request;
    rest.rows = absent->count;
    rest.arguments[PT_ARG_KEYS] = absent->nodes.data;
    if (!err) err = fetch_in_place(graph, router, &rest, shape, found);
    if (err) return err;
    if (is_cached(graph, shape))
        pt_feature_cache_offer(graph->cache, column, shape.row_items * shape.value_size, absent->nodes.data,
                               absent->count, found);
    take_found(absent, rows);
    return NULL;
}

pontis_error *pt_route_locate(const pontis_graph *graph, pt_router *router, const pt_request *request,
                              pt_shape shape, pt_reply *reply) {
    const pt_shard *shard = graph->local ? graph->local : graph->hosted;
    const pt_shape addresses = {
        .arrays = PT_BIT(PT_ARRAY_VALUES), .row_items = 1, .value_size = sizeof(void *)};
    pontis_error *err = pt_reply_begin_fixed(reply, addresses, request->rows);
    if (err) return err;
    const void **rows = (const void **)pt_reply_array(reply, PT_ARRAY_VALUES);
    if (shard)
        err = pt_features_locate(shard, request, reply->scratch, rows);
    else
        memset((void *)rows, 0, request->rows * sizeof *rows);
    if (!err && !graph->local) err = locate_remote(graph, router, request, shape, rows);
    uint8_t *status = pt_reply_array(reply, PT_ARRAY_STATUS);
    for (size_t row = 0; !err && row < request->rows; row++)
        status[row] = rows[row] ? PT_ROW_OK : PT_ROW_MISSING;
    return err;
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
    const pt_schema *schema = &graph->manifest->schema;
    pt_shape shape = {0};
    pontis_error *err = pt_request_check(graph->manifest, request, &shape);
    const pt_float_type type = err ? PT_F32 : pt_features_float_type(schema, request);
    if (!err && (!shape.row_items || (type == PT_F32 && !graph->hosted && !is_cached(graph, shape))))
        return pt_route_features(graph, router, request, reply);
    if (!err) err = pt_route_locate(graph, router, request, shape, &router->located);
    if (!err) err = pt_reply_begin_fixed(reply, pt_features_widened_shape(shape, type), request->rows);
    if (!err)
        err = pt_features_gather(schema, request,
                                 (const void **)pt_reply_array(&router->located, PT_ARRAY_VALUES), reply);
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
