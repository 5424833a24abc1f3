#include "graph_engine/service.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/registry/registry.h"
#include "common/rpc/server.h"
#include "graph_engine/wire.h"

struct pt_service {
    pt_manifest *manifest;
    uint32_t shard_idx, shard_num;
    _Atomic(pt_shard *) shard; /* NULL while loading */
    pt_pool *pool;
    pt_reply *replies; /* one for each of the pool's threads */
    pt_rpc_server *server;
    pt_registry *registry;
    char *address;
    _Atomic uint64_t queries_served;
};

static pontis_error *describe(pt_service *service, pt_rpc_exchange *exchange) {
    const ProtobufCMessage *message = NULL;
    pontis_error *err = pt_rpc_read(exchange, &pontis__describe_request__descriptor, &message);
    if (err) return err;
    const pt_manifest *manifest = service->manifest;
    Pontis__Description description = PONTIS__DESCRIPTION__INIT;
    description.protocol = PT_PROTOCOL;
    description.sampler_version = PT_SAMPLER_VERSION;
    description.fingerprint = manifest->fingerprint;
    description.built_at = manifest->built_at;
    description.shard_idx = service->shard_idx;
    description.shard_num = service->shard_num;
    description.ready = service->shard != NULL;
    description.queries_served = service->queries_served;
    if (((const Pontis__DescribeRequest *)message)->with_manifest)
        description.manifest = (ProtobufCBinaryData){manifest->text.size, manifest->text.data};
    return pt_rpc_answer(exchange, &description.base);
}

static pontis_error *check_expectations(const pt_service *service, const Pontis__Request *message) {
    if (message->protocol > PT_PROTOCOL)
        return PT_ERROR(PT_EMISMATCH, "the request needs protocol %u, and this server speaks %d",
                        message->protocol, PT_PROTOCOL);
    if (message->sampler_version && message->sampler_version != PT_SAMPLER_VERSION)
        return PT_ERROR(PT_EMISMATCH, "the request needs sampler version %u, and this server has %d",
                        message->sampler_version, PT_SAMPLER_VERSION);
    if (message->fingerprint && message->fingerprint != service->manifest->fingerprint)
        return PT_ERROR(PT_EMISMATCH,
                        "the request is for build %016" PRIx64 ", and this server has %016" PRIx64,
                        message->fingerprint, service->manifest->fingerprint);
    if (message->shard_num &&
        (message->shard_num != service->shard_num || message->shard_idx != service->shard_idx))
        return PT_ERROR(PT_EMISMATCH, "the request is for shard %u of %u, and this is shard %u of %u",
                        message->shard_idx, message->shard_num, service->shard_idx, service->shard_num);
    return service->shard ? NULL : PT_ERROR(PT_EUNAVAILABLE, "the server is still loading");
}

static pontis_error *check_ownership(const pt_shard *shard, const pt_request *request) {
    for (size_t row = 0; row < request->rows; row++) {
        const uint32_t partition = pt_request_partition(shard->manifest, request, row);
        if (!pt_partition_is_loaded(&shard->partitions[partition]))
            return PT_ERROR(PT_ERANGE, "position %zu belongs to shard %u, and this is shard %u", row,
                            partition % shard->count, shard->index);
    }
    return NULL;
}

static pontis_error *answer_page(pt_service *service, const pt_query *query, const Pontis__Request *message,
                                 pt_arena *memory, Pontis__Reply *page) {
    pt_request request = {0};
    pt_shape shape = {0};
    pontis_error *err = check_expectations(service, message);
    if (!err) err = pt_request_from_wire(message, query, memory, &request);
    if (!err) err = pt_request_check(service->manifest, &request, &shape);
    if (!err) err = check_ownership(service->shard, &request);
    if (err) return err;
    const uint64_t bytes =
        message->reply_bytes ? PT_MIN(message->reply_bytes, PT_LARGEST_PAGE) : PT_LARGEST_PAGE;
    const uint64_t most = pt_ceil_div(bytes, pt_shape_item_bytes(&shape)), skip = message->skip_items;
    /* A row that is being paged is all that matters until it is finished. */
    if (skip) request.rows = PT_MIN(request.rows, 1);
    pt_reply *reply = &service->replies[pt_pool_thread_number()];
    err = pt_shard_answer(service->shard, &request, shape, most, reply);
    return err ? err : pt_reply_to_wire(reply, skip, most, memory, page);
}

static pontis_error *handle(void *context, const char *method, pt_rpc_exchange *exchange) {
    pt_service *service = context;
    if (!strcmp(method, PT_SERVICE_PATH "Describe")) return describe(service, exchange);
    const size_t prefix = strlen(PT_SERVICE_PATH);
    const pt_query *query = strncmp(method, PT_SERVICE_PATH, prefix) ? NULL : pt_query_find(method + prefix);
    if (!query) return PT_ERROR(PT_EUNSUPPORTED, "this server has no method %s", method);
    const ProtobufCMessage *message = NULL;
    pt_arena memory = {0};
    Pontis__Reply page;
    pontis_error *err = pt_rpc_read(exchange, &pontis__request__descriptor, &message);
    if (!err) err = answer_page(service, query, (const Pontis__Request *)message, &memory, &page);
    if (!err) err = pt_rpc_answer(exchange, &page.base);
    if (!err) service->queries_served++;
    pt_arena_free(&memory);
    return err;
}

static pontis_error *announce(pt_service *service, double timeout) {
    if (!service->registry) return NULL;
    pt_json_writer json = {0};
    pt_buffer entry = {0};
    pt_json_begin_object(&json, NULL);
    pt_json_string(&json, "address", service->address);
    pt_json_string(&json, "state", service->shard ? "ready" : "loading");
    pt_json_u64(&json, "shard_idx", service->shard_idx);
    pt_json_u64(&json, "shard_num", service->shard_num);
    pt_json_hex(&json, "fingerprint", service->manifest->fingerprint);
    pt_json_i64(&json, "built_at", service->manifest->built_at);
    pt_json_u64(&json, "protocol", PT_PROTOCOL);
    pt_json_end_object(&json);
    pontis_error *err = pt_json_finish(&json, &entry);
    if (!err) err = pt_registry_publish(service->registry, entry.data, timeout);
    pt_buffer_free(&entry);
    return err;
}

static pontis_error *start_listening(pt_service *service, const pt_service_settings *settings) {
    pontis_error *err = pt_pool_new(settings->threads, &service->pool);
    if (err) return err;
    service->replies = calloc(pt_pool_threads(service->pool), sizeof *service->replies);
    if (!service->replies) return pt_out_of_memory();
    const pt_rpc_service methods = {.handle = handle,
                                    .context = service,
                                    .pool = service->pool,
                                    .quick_method = PT_SERVICE_PATH "Describe",
                                    .largest_request = PT_LARGEST_REQUEST};
    err = pt_rpc_server_start(settings->listen, &methods, &service->server);
    return err ? err : pt_rpc_server_address(service->server, settings->advertise, &service->address);
}

static pontis_error *load(pt_service *service, const pt_service_settings *settings) {
    const double started = pt_now();
    pt_shard *shard = NULL;
    pontis_error *err = pt_shard_load(settings->data_dir, service->manifest, service->shard_idx,
                                      service->shard_num, settings->mmap, service->pool, &shard);
    if (err) return err;
    service->shard = shard;
    pt_log(PT_LOG_INFO, "%s shard %u of %u of build %016" PRIx64 ": %s in %s",
           settings->mmap ? "mapped" : "loaded", shard->index, shard->count, service->manifest->fingerprint,
           pt_bytes_text(shard->bytes).text, pt_seconds_text(pt_now() - started).text);
    return NULL;
}

pontis_error *pt_service_start(const pt_service_settings *settings, pt_service **out) {
    *out = NULL;
    pt_service *service = calloc(1, sizeof *service);
    if (!service) return pt_out_of_memory();
    service->shard_idx = (uint32_t)settings->shard_idx;
    service->shard_num = (uint32_t)settings->shard_num;
    /* Whatever can go wrong quickly comes before the load, which may take minutes. */
    pontis_error *err = pt_manifest_load(settings->data_dir, &service->manifest);
    if (!err) err = pt_shard_check_place(service->manifest, settings->shard_idx, settings->shard_num);
    if (!err) err = start_listening(service, settings);
    if (!err && (settings->zk_addr || settings->zk_path))
        err = pt_registry_open(settings->zk_addr, settings->zk_path, PT_REGISTRY_ROLE, false,
                               &service->registry);
    if (!err) err = announce(service, settings->connect_timeout);
    if (!err) err = load(service, settings);
    if (!err) err = announce(service, settings->connect_timeout);
    if (err)
        pt_service_stop(service);
    else
        *out = service;
    return err;
}

const pt_shard *pt_service_shard(const pt_service *service) {
    return service->shard;
}

const char *pt_service_address(const pt_service *service) {
    return service->address;
}

uint64_t pt_service_stop(pt_service *service) {
    if (!service) return 0;
    pt_registry_close(service->registry);
    pt_rpc_server_stop(service->server);
    for (size_t i = 0; service->replies && i < pt_pool_threads(service->pool); i++)
        pt_reply_free(&service->replies[i]);
    const uint64_t served = service->queries_served;
    pt_pool_free(service->pool);
    free(service->replies);
    pt_shard_free(service->shard);
    pt_manifest_free(service->manifest);
    free(service->address);
    free(service);
    return served;
}
