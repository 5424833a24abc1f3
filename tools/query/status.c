#include "tools/query/status.h"

#include <math.h>

#include "common/base/log.h"
#include "common/net/rpc/client.h"
#include "common/net/rpc/status.pb-c.h"
#include "common/net/rpc/traffic.h"
#include "graph_engine/server/rollout.h"
#include "graph_engine/server/wire.h"
#include "graph_engine/updates/log_choice.h"
#include "trainer/job/peers.h"

#define SECONDS_TO_ANSWER 2.0
#define MAX_REPLY 16384
#define COMPARE(a, b) ((a) < (b) ? -1 : 1)

typedef struct {
    pt_registration entry; /* its shard_num is 0 if unknown; a parameter server has only an address */
    bool is_ps;
    uint64_t ps_index;
    const char *state; /* as pt_server_state_names; NULL if it did not answer */
    pontis_error *problem;
    bool has_figures;
    Pontis__Server__StatusReply figures;
    Pontis__Updates updates; /* zeroed unless it has loaded a shard. Its text does not last */
    pt_path log;
    pontis_error *update_trouble;

    /* While it is being asked: a graph server to describe itself, and then any server for its figures. */
    pt_rpc_channel *channel;
    pt_rpc_call *call;
    bool is_for_status;
    uint64_t missed; /* unless 0, it is asked again, about this version that another server has */
} server_status;

/* A server that was killed and restarted at its address is listed twice for a while. A record without an
 * address marks a parameter server or a build as missing, so it is added only if there is none. */
static bool is_covered_by(const server_status *added, const server_status *known) {
    if (*added->entry.address) return !strcmp(known->entry.address, added->entry.address);
    if (added->is_ps) return known->is_ps && known->ps_index == added->ps_index;
    return known->entry.shard_num && known->entry.fingerprint == added->entry.fingerprint;
}

static pontis_error *add_server(pt_buffer *servers, const server_status *server) {
    const server_status *all = servers->data;
    for (size_t i = 0; i < servers->size / sizeof *all; i++)
        if (is_covered_by(server, &all[i])) return NULL;
    return pt_buffer_append(servers, server, sizeof *server);
}

static pontis_error *add_address(void *servers, const char *address) {
    server_status server = {0};
    snprintf(server.entry.address, sizeof server.entry.address, "%s", address);
    return add_server(servers, &server);
}

/* Here and below, an entry that cannot be read is skipped. */
static pontis_error *add_graph_server(pt_buffer *servers, const char *text) {
    server_status server = {0};
    pontis_error *unreadable = pt_registration_parse(text, &server.entry);
    pontis_error *err = unreadable ? NULL : add_server(servers, &server);
    pt_error_free(unreadable);
    return err;
}

/* Of a job's processes only the servers have an address, but all say how many of those there should be. */
static pontis_error *add_parameter_server(pt_buffer *servers, const char *text, uint64_t *ps_num) {
    yajl_val entry = NULL;
    pontis_error *unreadable = pt_json_parse(text, strlen(text), &entry);
    server_status server = {.is_ps = true,
                            .ps_index = pt_json_get_u64(entry, "index", UINT32_MAX, &unreadable)};
    snprintf(server.entry.address, sizeof server.entry.address, "%s",
             pt_json_get_string(entry, "address", &unreadable));
    const uint64_t stated = pt_json_get_u64(entry, "ps_num", PT_SLICES, &unreadable);
    *ps_num = PT_MAX(*ps_num, stated);
    yajl_tree_free(entry);
    pontis_error *err = unreadable || !*server.entry.address ? NULL : add_server(servers, &server);
    pt_error_free(unreadable);
    return err;
}

static pontis_error *read_role(const pontis_conf *conf, const pt_credentials *credentials, const char *role,
                               pt_membership *out) {
    pontis_error *err = pt_membership_open(out, conf->zk_addr, conf->zk_path, credentials, role);
    return err ? err : pt_membership_await(out, conf->connect_timeout);
}

static pontis_error *add_registered(const pontis_conf *conf, const pt_credentials *credentials,
                                    pt_buffer *servers, pt_registration *rolled_out) {
    pt_membership graph = {0}, job = {0};
    uint64_t ps_num = 0;
    pontis_error *err = read_role(conf, credentials, PT_REGISTRY_ROLE, &graph);
    if (!err) err = read_role(conf, credentials, PT_JOB_REGISTRY_ROLE, &job);
    if (!err) *rolled_out = pt_rollout_find(&graph.note, &graph.entries);
    for (const char *entry = NULL; !err && (entry = pt_membership_next(&graph, entry));)
        err = add_graph_server(servers, entry);
    for (const char *entry = NULL; !err && (entry = pt_membership_next(&job, entry));)
        err = add_parameter_server(servers, entry, &ps_num);
    for (uint64_t index = 0; !err && index < ps_num; index++)
        err = add_server(servers, &(server_status){.is_ps = true, .ps_index = index});
    pt_membership_close(&job);
    pt_membership_close(&graph);
    return err;
}

static void take_description(server_status *server, const Pontis__Description *says) {
    if (says->shard_idx >= says->shard_num || says->shard_num > PT_MAX_PARTITIONS) {
        server->problem = PT_ERROR(PT_EDATA, "it is not a graph_server");
        return;
    }
    server->entry.shard_idx = says->shard_idx;
    server->entry.shard_num = says->shard_num;
    server->entry.fingerprint = says->fingerprint;
    server->entry.built_at = says->built_at;
    server->state = pt_server_state_names[says->ready ? PT_SERVER_SERVING : PT_SERVER_LOADING];
    if (!says->updates) return;
    server->updates = *says->updates;
    server->log = pt_path_of(says->updates->log);
    if (says->updates->failed) server->state = pt_server_state_names[PT_SERVER_FAILED];
    pt_error_free(server->update_trouble);
    server->update_trouble = NULL;
    if (*says->updates->stop_reason)
        server->update_trouble = PT_ERROR(PT_EDATA, "%s", says->updates->stop_reason);
    else if (says->updates->log_unreachable)
        server->update_trouble = PT_ERROR(PT_EUNAVAILABLE, "it cannot reach the update log");
    else if (says->updates->has_other_log)
        server->update_trouble = PT_ERROR(PT_EMISMATCH,
                                          "its update log %s lacks version %" PRIu64
                                          ", which another server has: share one with --update_log",
                                          server->log.text, server->missed);
}

static void take_status(server_status *server, const Pontis__Server__StatusReply *says) {
    server->has_figures = true;
    server->figures = *says;
    for (pt_server_state state = 0; !server->updates.failed && state <= PT_SERVER_DRAINING; state++)
        if (!strcmp(says->state, pt_server_state_names[state])) server->state = pt_server_state_names[state];
}

static bool ask(pt_rpc_queue *queue, server_status *server, bool for_status) {
    Pontis__DescribeRequest describe = PONTIS__DESCRIBE_REQUEST__INIT;
    describe.even_if_failed = true;
    describe.graph_version = server->missed;
    static const Pontis__Server__StatusRequest status = PONTIS__SERVER__STATUS_REQUEST__INIT;
    server->is_for_status = for_status;
    server->problem = pt_rpc_call_start(
        queue, server->channel, for_status ? "/pontis.server.Server/Status" : PT_SERVICE_PATH "Describe",
        for_status ? &status.base : &describe.base, SECONDS_TO_ANSWER, server, &server->call);
    return !server->problem;
}

/* Whether a further call was started. */
static bool take_answer(pt_rpc_queue *queue, server_status *server, const pt_credentials *credentials,
                        pt_rpc_inbox *inbox) {
    const ProtobufCMessage *reply = NULL;
    pontis_error *err = pt_rpc_call_finish(server->call,
                                           server->is_for_status ? &pontis__server__status_reply__descriptor
                                                                 : &pontis__description__descriptor,
                                           inbox, &reply);
    if (err && server->state)
        pt_error_free(err);
    else if (err)
        server->problem = pt_rpc_suspect_tls(err, credentials);
    else if (server->is_for_status)
        take_status(server, (const Pontis__Server__StatusReply *)reply);
    else
        take_description(server, (const Pontis__Description *)reply);
    return !server->is_for_status && !server->problem && ask(queue, server, true);
}

static void ask_all(server_status *servers, size_t count, const pt_credentials *credentials, bool again) {
    pt_rpc_queue *queue = pt_rpc_queue_new();
    pt_rpc_inbox inbox = {0};
    size_t open = 0;
    for (size_t i = 0; i < count; i++) {
        servers[i].channel = NULL;
        if (!*servers[i].entry.address || (again && !servers[i].missed)) continue;
        servers[i].channel =
            pt_rpc_channel_open(servers[i].entry.address, credentials, MAX_REPLY, 2 * SECONDS_TO_ANSWER);
        open += ask(queue, &servers[i], servers[i].is_ps);
    }
    while (open) {
        server_status *answered = pt_rpc_queue_next(queue, SECONDS_TO_ANSWER);
        open -= answered && !take_answer(queue, answered, credentials, &inbox);
    }
    for (size_t i = 0; i < count; i++) pt_rpc_channel_close(servers[i].channel);
    pt_rpc_inbox_free(&inbox);
    pt_rpc_queue_free(queue);
}

static bool is_same_deployment(const server_status *a, const server_status *b) {
    return a->entry.fingerprint == b->entry.fingerprint && a->entry.shard_num == b->entry.shard_num;
}

/* A server that is behind may only be late, or may read a copy of the log. Only it can tell. */
static void ask_those_behind(server_status *servers, size_t count, const pt_credentials *credentials) {
    for (server_status *one = servers; one < servers + count; one++)
        for (const server_status *other = servers; *one->log.text && other < servers + count; other++)
            if (is_same_deployment(one, other) && other->updates.log_end > one->updates.log_end)
                one->missed = PT_MAX(one->missed, other->updates.log_end);
    ask_all(servers, count, credentials, true);
}

/* Every server that ZooKeeper or the user lists, with what it says of itself. A build that is rolled out is
 * among them even if it has no server left. */
static pontis_error *collect_servers(const pontis_conf *conf, pt_buffer *servers,
                                     pt_registration *rolled_out) {
    pt_credentials credentials;
    pontis_error *err = pt_credentials_load(&conf->security, PT_AS_CLIENT, &credentials);
    if (!err)
        err = conf->servers ? pt_address_list_visit("servers", conf->servers, add_address, servers)
                            : add_registered(conf, &credentials, servers, rolled_out);
    if (!err) ask_all(servers->data, servers->size / sizeof(server_status), &credentials, false);
    if (!err && servers->size)
        ask_those_behind(servers->data, servers->size / sizeof(server_status), &credentials);
    const server_status build = {.entry = {.shard_num = rolled_out->shard_num,
                                           .fingerprint = rolled_out->fingerprint,
                                           .built_at = rolled_out->built_at}};
    if (!err && rolled_out->shard_num) err = add_server(servers, &build);
    pt_credentials_free(&credentials);
    return err;
}

/* The newest build first, then servers of no known build, then parameter servers. */
static int compare_servers(const void *first, const void *second) {
    const server_status *one = first, *other = second;
    const pt_registration *a = &one->entry, *b = &other->entry;
    if (one->is_ps != other->is_ps) return COMPARE(one->is_ps, other->is_ps);
    if (one->ps_index != other->ps_index) return COMPARE(one->ps_index, other->ps_index);
    if (a->built_at != b->built_at) return COMPARE(b->built_at, a->built_at);
    if (a->fingerprint != b->fingerprint) return COMPARE(a->fingerprint, b->fingerprint);
    if (a->shard_num != b->shard_num) return COMPARE(a->shard_num, b->shard_num);
    return a->shard_idx != b->shard_idx ? COMPARE(a->shard_idx, b->shard_idx)
                                        : strcmp(a->address, b->address);
}

/* The same graph may have been built twice, and its servers belong together. */
static void sort_servers(server_status *servers, size_t count) {
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < count; j++)
            if (is_same_deployment(&servers[i], &servers[j]))
                servers[i].entry.built_at = PT_MAX(servers[i].entry.built_at, servers[j].entry.built_at);
    qsort(servers, count, sizeof *servers, compare_servers);
}

static void compare_logs(server_status *servers, size_t count) {
    for (server_status *one = servers; one < servers + count; one++)
        for (const server_status *other = servers; !one->update_trouble && other < servers + count; other++)
            if (*one->log.text && *other->log.text && is_same_deployment(one, other) &&
                pt_logs_differ(one->log.text, other->log.text, one->updates.lineage))
                one->update_trouble = PT_ERROR(
                    PT_EMISMATCH, "it reads the update log %s, and %s reads %s: share one with --update_log",
                    one->log.text, other->entry.address, other->log.text);
}

static void write_figures(pt_json_writer *json, const Pontis__Server__StatusReply *figures, bool for_people) {
    pt_json_u64(json, "calls_open", figures->calls_open);
    pt_json_double(json, "calls_per_second", round(figures->calls_per_second * 10) / 10);
    pt_json_double(json, "busy", round(figures->busy * 100) / 100);
    if (for_people)
        pt_json_double(json, "memory_mib", round((double)figures->resident_bytes / (1 << 20)));
    else
        pt_json_u64(json, "memory_bytes", figures->resident_bytes);
    pt_json_double(json, "uptime_seconds", round(figures->uptime_seconds));
}

/* People are spared the columns of a graph that has never been updated. */
static void write_updates(pt_json_writer *json, const Pontis__Updates *updates, bool for_people) {
    if (!updates->max_bytes || (for_people && !updates->log_end && !updates->lag_seconds)) return;
    pt_json_u64(json, "version", updates->graph_version);
    pt_json_u64(json, "lag", updates->log_end - updates->graph_version);
    pt_json_double(json, "lag_seconds", round(updates->lag_seconds * 10) / 10);
    pt_json_u64(json, "rejected", updates->rejected);
    if (for_people) {
        pt_json_double(json, "update_mib", round((double)updates->bytes / (1 << 20)));
        pt_json_double(json, "update_limit_mib", round((double)updates->max_bytes / (1 << 20)));
    } else {
        pt_json_u64(json, "update_bytes", updates->bytes);
        pt_json_u64(json, "update_limit_bytes", updates->max_bytes);
    }
    pt_json_bool(json, "compaction_due", updates->compaction_due);
}

static pontis_error *print_server(pt_records *records, const server_status *server) {
    const pt_registration *entry = &server->entry;
    pt_json_writer *json = pt_record_begin(records);
    if (server->is_ps) pt_json_u64(json, "ps", server->ps_index);
    if (entry->shard_num) {
        pt_json_hex(json, "build", entry->fingerprint);
        pt_json_u64(json, "shard", entry->shard_idx);
        pt_json_u64(json, "shards", entry->shard_num);
    }
    if (*entry->address)
        pt_json_string(json, "address", entry->address);
    else
        pt_json_null(json, "address");
    pt_json_string(json, "state",
                   server->state     ? server->state
                   : *entry->address ? "unreachable"
                                     : "missing");
    if (server->has_figures) write_figures(json, &server->figures, records->layout != PT_LAYOUT_JSON);
    write_updates(json, &server->updates, records->layout != PT_LAYOUT_JSON);
    const pontis_error *problem = server->problem ? server->problem : server->update_trouble;
    if (problem) pt_json_string(json, "problem", problem->message);
    return pt_record_end(records);
}

/* Prints the servers of the deployment that *next begins, and moves past them. Appends what it lacks. */
static pontis_error *print_deployment(pt_records *records, const server_status **next,
                                      const server_status *end, pt_buffer *lacks) {
    const server_status *first = *next;
    server_status missing = {
        .entry = {.shard_num = first->entry.shard_num, .fingerprint = first->entry.fingerprint}};
    pontis_error *err = NULL;
    size_t lacking = 0;
    for (uint32_t shard = 0; !err && shard < first->entry.shard_num; shard++) {
        bool is_listed = false, is_served = false;
        for (; !err && *next < end && is_same_deployment(*next, first) && (*next)->entry.shard_idx == shard;
             ++*next) {
            is_listed = true;
            is_served |= (*next)->state == pt_server_state_names[PT_SERVER_SERVING];
            err = print_server(records, *next);
        }
        missing.entry.shard_idx = shard;
        if (!err && !is_listed) err = print_server(records, &missing);
        if (!err && !is_served)
            err = pt_buffer_printf(lacks, "%sshard %u", lacking++ ? ", " : lacks->size ? "; " : "", shard);
    }
    return err || !lacking ? err
                           : pt_buffer_printf(lacks, " of %u of build %016" PRIx64, first->entry.shard_num,
                                              first->entry.fingerprint);
}

static pontis_error *print_all(const pontis_conf *conf, pt_records *records, const server_status *next,
                               const server_status *end, const pt_registration *rolled_out) {
    pt_buffer lacks = {0};
    pontis_error *err = NULL;
    bool any_whole = false;
    const pt_registration *older = NULL; /* of a build that is whole, and that new clients do not take */
    while (!err && next < end) {
        const size_t before = lacks.size;
        const pt_registration *build = &next->entry;
        const bool is_known = build->shard_num;
        const bool is_wanted = conf->fingerprint
                                   ? strtoull(conf->fingerprint, NULL, 16) == build->fingerprint
                                   : !pt_rollout_supersedes(rolled_out, build->fingerprint, build->built_at);
        err = is_known ? print_deployment(records, &next, end, &lacks) : print_server(records, next++);
        any_whole |= is_known && is_wanted && lacks.size == before;
        if (is_known && !is_wanted && lacks.size == before && !older) older = build;
    }
    err = pt_error_first(err, pt_records_finish(records));
    fflush(stdout);
    if (!err && !any_whole && conf->fingerprint)
        err = PT_ERROR(PT_EUNAVAILABLE, "build %s does not have a server for every shard", conf->fingerprint);
    if (!err && !any_whole && older)
        err = PT_ERROR(PT_EUNAVAILABLE, "nothing serves %s; " PT_HOW_TO_GO_BACK,
                       lacks.size ? (char *)lacks.data : "it", rolled_out->fingerprint, older->fingerprint);
    if (!err && !any_whole)
        err = lacks.size
                  ? PT_ERROR(PT_EUNAVAILABLE, "no build is whole: nothing serves %s", (char *)lacks.data)
                  : PT_ERROR(PT_EUNAVAILABLE, "no graph server answers %s%s",
                             conf->servers ? "among those given" : "under ",
                             conf->servers ? "" : conf->zk_path);
    if (!err && lacks.size) pt_log(PT_LOG_INFO, "nothing serves %s", (char *)lacks.data);
    pt_buffer_free(&lacks);
    return err;
}

pontis_error *pt_print_status(const pontis_conf *conf, pt_layout layout) {
    pontis_error *err = pt_conf_check(conf);
    if (!err && !conf->zk_addr && !conf->zk_path && !conf->servers)
        err = PT_ERROR(PT_EINVAL, "status is of servers: give --zk_addr and --zk_path, or --servers");
    pt_buffer servers = {0};
    pt_registration rolled_out = {0};
    if (!err) err = collect_servers(conf, &servers, &rolled_out);
    server_status *all = servers.data, none = {0};
    const size_t count = servers.size / sizeof *all;
    pt_records records = {.layout = layout};
    if (!count) all = &none;
    sort_servers(all, count);
    compare_logs(all, count);
    if (!err) err = print_all(conf, &records, all, all + count, &rolled_out);
    for (size_t i = 0; i < count; i++) {
        pt_error_free(all[i].problem);
        pt_error_free(all[i].update_trouble);
    }
    pt_buffer_free(&servers);
    return err;
}
