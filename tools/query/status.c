#include "tools/query/status.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/log.h"
#include "common/net/rpc/traffic.h"
#include "tools/query/cluster_status.h"

#define COMPARE(a, b) ((a) < (b) ? -1 : 1)

/* The newest build first, then servers of no known build, then parameter servers. */
static int compare_servers(const void *first, const void *second) {
    const pt_counted_server *one = first, *other = second;
    const pt_server_entry *a = &one->entry, *b = &other->entry;
    if (one->is_ps != other->is_ps) return COMPARE(one->is_ps, other->is_ps);
    if (one->ps_index != other->ps_index) return COMPARE(one->ps_index, other->ps_index);
    if (a->built_at != b->built_at) return COMPARE(b->built_at, a->built_at);
    if (a->fingerprint != b->fingerprint) return COMPARE(a->fingerprint, b->fingerprint);
    if (a->shard_num != b->shard_num) return COMPARE(a->shard_num, b->shard_num);
    return a->shard_idx != b->shard_idx ? COMPARE(a->shard_idx, b->shard_idx)
                                        : strcmp(a->address, b->address);
}

static bool is_same_deployment(const pt_counted_server *a, const pt_counted_server *b) {
    return a->entry.fingerprint == b->entry.fingerprint && a->entry.shard_num == b->entry.shard_num;
}

/* The same graph may have been built twice, and its servers belong together. */
static void sort_servers(pt_counted_server *servers, size_t count) {
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < count; j++)
            if (is_same_deployment(&servers[i], &servers[j]))
                servers[i].entry.built_at = PT_MAX(servers[i].entry.built_at, servers[j].entry.built_at);
    qsort(servers, count, sizeof *servers, compare_servers);
}

static void write_figures(pt_json_writer *json, const Pontis__Server__StatusReply *figures, bool for_people) {
    pt_json_u64(json, "calls_open", figures->calls_open);
    pt_json_double(json, "calls_per_second", round(figures->calls_per_second * 10) / 10);
    pt_json_double(json, "busy", round(figures->busy * 100) / 100);
    if (for_people) {
        pt_json_double(json, "memory_mib", round((double)figures->resident_bytes / (1 << 20)));
    } else {
        pt_json_u64(json, "memory_bytes", figures->resident_bytes);
    }
    pt_json_double(json, "uptime_seconds", round(figures->uptime_seconds));
}

static pontis_error *print_server(pt_records *records, const pt_counted_server *server) {
    const pt_server_entry *entry = &server->entry;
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
    if (server->problem) pt_json_string(json, "problem", server->problem->message);
    return pt_record_end(records);
}

/* Prints the servers of the deployment that *next begins, and moves past them. Appends what it lacks. */
static pontis_error *print_deployment(pt_records *records, const pt_counted_server **next,
                                      const pt_counted_server *end, pt_buffer *lacks) {
    const pt_counted_server *first = *next;
    pt_counted_server missing = {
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

static pontis_error *print_all(const pontis_conf *conf, pt_records *records, const pt_counted_server *next,
                               const pt_counted_server *end, const pt_server_entry *rolled_out) {
    pt_buffer lacks = {0};
    pontis_error *err = NULL;
    bool any_whole = false;
    const pt_server_entry *older = NULL; /* of a build that is whole, and that new clients do not take */
    while (!err && next < end) {
        const size_t before = lacks.size;
        const pt_server_entry *build = &next->entry;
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
    pt_server_entry rolled_out = {0};
    if (!err) err = pt_cluster_status_take(conf, &servers, &rolled_out);
    pt_counted_server *all = servers.data, none = {0};
    const size_t count = servers.size / sizeof *all;
    pt_records records = {.layout = layout};
    if (!count) all = &none;
    sort_servers(all, count);
    if (!err) err = print_all(conf, &records, all, all + count, &rolled_out);
    pt_cluster_status_free(&servers);
    return err;
}
