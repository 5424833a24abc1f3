#include "tools/query/cluster_status.h"

#include <stdlib.h>
#include <string.h>

#include "common/net/rpc/client.h"
#include "common/net/rpc/traffic.h"
#include "graph_engine/server/wire.h"
#include "trainer/job/peers.h"

#define SECONDS_TO_ANSWER 2.0
#define LARGEST_REPLY 4096

/* A server that was killed and restarted at its address is listed twice for a while. */
static pontis_error *add_server(pt_buffer *servers, const pt_counted_server *server) {
    const pt_counted_server *all = servers->data;
    for (size_t i = 0; i < servers->size / sizeof *all; i++)
        if (!strcmp(all[i].entry.address, server->entry.address)) return NULL;
    return pt_buffer_append(servers, server, sizeof *server);
}

static pontis_error *add_address(void *servers, const char *address) {
    pt_counted_server server = {0};
    snprintf(server.entry.address, sizeof server.entry.address, "%s", address);
    return add_server(servers, &server);
}

/* An entry that we cannot read is nobody's. */
static pontis_error *add_graph_server(const char *text, pt_buffer *servers, uint64_t *ps_num) {
    (void)ps_num;
    pt_counted_server server = {0};
    pontis_error *unreadable = pt_server_entry_parse(text, &server.entry);
    pontis_error *err = unreadable ? NULL : add_server(servers, &server);
    pt_error_free(unreadable);
    return err;
}

/* Of a job's processes only the servers have an address, but all say how many of those there should be. */
static pontis_error *add_parameter_server(const char *text, pt_buffer *servers, uint64_t *ps_num) {
    yajl_val entry = NULL;
    pontis_error *unreadable = pt_json_parse(text, strlen(text), &entry);
    pt_counted_server server = {.is_ps = true,
                                .ps_index = pt_json_get_u64(entry, "index", UINT32_MAX, &unreadable)};
    snprintf(server.entry.address, sizeof server.entry.address, "%s",
             pt_json_get_string(entry, "address", &unreadable));
    const uint64_t stated =
        pt_json_find(entry, "ps_num") ? pt_json_get_u64(entry, "ps_num", PT_SLICES, &unreadable) : 0;
    *ps_num = PT_MAX(*ps_num, stated);
    yajl_tree_free(entry);
    pontis_error *err = unreadable || !*server.entry.address ? NULL : add_server(servers, &server);
    pt_error_free(unreadable);
    return err;
}

static pontis_error *add_if_missing(pt_buffer *servers, uint64_t ps_index) {
    const pt_counted_server *all = servers->data, missing = {.is_ps = true, .ps_index = ps_index};
    for (size_t i = 0; i < servers->size / sizeof *all; i++)
        if (all[i].is_ps && all[i].ps_index == ps_index) return NULL;
    return pt_buffer_append(servers, &missing, sizeof missing);
}

static pontis_error *
add_registered(const pontis_conf *conf, const pt_credentials *credentials, const char *role,
               pontis_error *(*add)(const char *text, pt_buffer *servers, uint64_t *ps_num),
               pt_buffer *servers, pt_server_entry *rolled_out) {
    pt_registry *registry = NULL;
    pt_buffer texts = {0};
    pontis_error *err = pt_registry_open(conf->zk_addr, conf->zk_path, credentials, role, true, &registry);
    if (!err) err = pt_registry_await_entries(registry, conf->connect_timeout);
    if (!err) err = pt_registry_read(registry, &(uint64_t){0}, &texts);
    if (!err && rolled_out) {
        pt_registry_note note;
        pt_registry_read_note(registry, &note);
        *rolled_out = pt_rollout_find(&note, &texts);
    }
    uint64_t ps_num = 0;
    for (size_t at = 0; !err && at < texts.size; at += strlen((char *)texts.data + at) + 1)
        err = add((char *)texts.data + at, servers, &ps_num);
    for (uint64_t index = 0; !err && index < ps_num; index++) err = add_if_missing(servers, index);
    pt_buffer_free(&texts);
    pt_registry_close(registry);
    return err;
}

typedef struct {
    pt_counted_server *server;
    pt_rpc_channel *channel;
    pt_rpc_call *call;
    bool is_for_status;
} question;

static void take_description(pt_counted_server *server, const Pontis__Description *says) {
    if (says->shard_idx >= says->shard_num || says->shard_num > PT_MAX_PARTITIONS) {
        server->problem = PT_ERROR(PT_EDATA, "it is not a graph_server");
        return;
    }
    server->entry.shard_idx = says->shard_idx;
    server->entry.shard_num = says->shard_num;
    server->entry.fingerprint = says->fingerprint;
    server->entry.built_at = says->built_at;
    server->state = pt_server_state_names[says->ready ? PT_SERVER_SERVING : PT_SERVER_LOADING];
}

static void take_status(pt_counted_server *server, const Pontis__Server__StatusReply *says) {
    server->has_figures = true;
    server->figures = *says;
    for (pt_server_state state = 0; state <= PT_SERVER_DRAINING; state++)
        if (!strcmp(says->state, pt_server_state_names[state])) server->state = pt_server_state_names[state];
}

static bool ask(pt_rpc_queue *queue, question *asked, bool for_status) {
    static const Pontis__DescribeRequest describe = PONTIS__DESCRIBE_REQUEST__INIT;
    static const Pontis__Server__StatusRequest status = PONTIS__SERVER__STATUS_REQUEST__INIT;
    asked->is_for_status = for_status;
    asked->server->problem = pt_rpc_call_start(
        queue, asked->channel, for_status ? "/pontis.server.Server/Status" : PT_SERVICE_PATH "Describe",
        for_status ? &status.base : &describe.base, SECONDS_TO_ANSWER, asked, &asked->call);
    return !asked->server->problem;
}

/* Whether a further question was asked. */
static bool take_answer(pt_rpc_queue *queue, question *asked, const pt_credentials *credentials,
                        pt_rpc_inbox *inbox) {
    pt_counted_server *server = asked->server;
    const ProtobufCMessage *reply = NULL;
    pontis_error *err = pt_rpc_call_finish(asked->call,
                                           asked->is_for_status ? &pontis__server__status_reply__descriptor
                                                                : &pontis__description__descriptor,
                                           inbox, &reply);
    if (err && server->state)
        pt_error_free(err);
    else if (err)
        server->problem = pt_rpc_suspect_tls(err, credentials);
    else if (asked->is_for_status)
        take_status(server, (const Pontis__Server__StatusReply *)reply);
    else
        take_description(server, (const Pontis__Description *)reply);
    return !asked->is_for_status && !server->problem && ask(queue, asked, true);
}

static pontis_error *ask_all(pt_counted_server *servers, size_t count, const pt_credentials *credentials) {
    question *questions = calloc(count + 1, sizeof *questions);
    if (!questions) return pt_out_of_memory();
    pt_rpc_queue *queue = pt_rpc_queue_new();
    pt_rpc_inbox inbox = {0};
    size_t open = 0;
    for (size_t i = 0; i < count; i++) {
        if (!*servers[i].entry.address) continue;
        questions[i].server = &servers[i];
        questions[i].channel =
            pt_rpc_channel_open(servers[i].entry.address, credentials, LARGEST_REPLY, 2 * SECONDS_TO_ANSWER);
        open += ask(queue, &questions[i], servers[i].is_ps);
    }
    while (open) {
        question *answered = pt_rpc_queue_next(queue, SECONDS_TO_ANSWER);
        open -= answered && !take_answer(queue, answered, credentials, &inbox);
    }
    for (size_t i = 0; i < count; i++) pt_rpc_channel_close(questions[i].channel);
    pt_rpc_inbox_free(&inbox);
    pt_rpc_queue_free(queue);
    free(questions);
    return NULL;
}

static pontis_error *add_build_if_missing(pt_buffer *servers, const pt_server_entry *build) {
    const pt_counted_server *all = servers->data;
    for (size_t i = 0; i < servers->size / sizeof *all; i++)
        if (all[i].entry.shard_num && all[i].entry.fingerprint == build->fingerprint) return NULL;
    const pt_counted_server missing = {.entry = {.shard_num = build->shard_num,
                                                 .fingerprint = build->fingerprint,
                                                 .built_at = build->built_at}};
    return pt_buffer_append(servers, &missing, sizeof missing);
}

pontis_error *pt_cluster_status_take(const pontis_conf *conf, pt_buffer *servers,
                                     pt_server_entry *rolled_out) {
    *rolled_out = (pt_server_entry){0};
    pt_credentials credentials;
    pontis_error *err = pt_credentials_load(&conf->security, PT_AS_CLIENT, &credentials);
    if (!err && conf->servers) err = pt_address_list_visit("servers", conf->servers, add_address, servers);
    if (!err && !conf->servers)
        err = add_registered(conf, &credentials, PT_REGISTRY_ROLE, add_graph_server, servers, rolled_out);
    if (!err && !conf->servers)
        err = add_registered(conf, &credentials, PT_JOB_REGISTRY_ROLE, add_parameter_server, servers, NULL);
    if (!err) err = ask_all(servers->data, servers->size / sizeof(pt_counted_server), &credentials);
    if (!err && rolled_out->shard_num) err = add_build_if_missing(servers, rolled_out);
    pt_credentials_free(&credentials);
    return err;
}

void pt_cluster_status_free(pt_buffer *servers) {
    pt_counted_server *all = servers->data;
    for (size_t i = 0; i < servers->size / sizeof *all; i++) pt_error_free(all[i].problem);
    pt_buffer_free(servers);
}
