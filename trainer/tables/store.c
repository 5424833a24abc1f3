#include "trainer/tables/store.h"

#include <math.h>
#include <sys/random.h>
#include <unistd.h>

#include "client/queries/open.h"
#include "common/base/clock.h"
#include "common/base/stop.h"
#include "trainer/tables/table_machine.h"

#define POLL_SECONDS 0.01
#define MOST_BYTES_KEPT ((size_t)64 << 20) /* in one buffer of an idle caller */

pontis_error *pt_table_random_id(uint64_t *out) {
    if (getrandom(out, sizeof *out, 0) != sizeof *out) return PT_OS_ERROR(errno, "draw a random number");
    *out |= 1;
    return NULL;
}

static pontis_error *poll_for_stop(void *context) {
    (void)context;
    return pt_check_stop();
}

static void ignore_event(void *context, pt_ps_event event, double started) {
    (void)context, (void)event, (void)started;
}

static pontis_error *open_client(pontis_table_store *store, double peer_timeout, double step_timeout,
                                 pontis_error *(*poll)(void *store), pt_ps_client **out) {
    pt_ps_job job = {.run = {.id = PT_TABLES_RUN, .ps_num = store->groups},
                     .peer_timeout = peer_timeout,
                     .step_timeout = step_timeout,
                     .credentials = &store->credentials,
                     .map = store->map,
                     .context = store,
                     .poll = poll,
                     .notify = ignore_event};
    pontis_error *err = pt_table_random_id(&job.run.index);
    return err ? err : pt_ps_client_open(&job, 0, out);
}

/* ZooKeeper lists dead servers for a while, so the one that started last says how many there are. */
static pt_ps_server newest_server(pt_slice_map *map) {
    pt_ps_server newest = {0};
    for (size_t index = 0; index < PT_SLICES; index++) {
        const pt_ps_server server = pt_slice_map_server(map, index);
        if (server.is_present && server.incarnation > newest.incarnation) newest = server;
    }
    return newest;
}

static pontis_error *poll_for_newcomers(void *context) {
    const pontis_table_store *store = context;
    const pt_ps_server newest = newest_server(store->map);
    if (!newest.is_present || newest.ps_num == store->groups) return pt_check_stop();
    return PT_ERROR(PT_ETIMEOUT, "the servers are being restarted with another --ps_num");
}

/* Only an answer shows that those that are listed are alive, and so that their number is right. */
static pontis_error *greet_servers(pontis_table_store *store, double deadline) {
    const double seconds = ceil(deadline - pt_now());
    pt_ps_client *client = NULL;
    pontis_error *err = open_client(store, seconds, seconds + 1, poll_for_newcomers, &client);
    if (err) return err;
    Pontis__Ps__TableCall fields = pt_table_call_for("any", 0);
    fields.groups = (uint32_t)store->groups;
    Pontis__Ps__Request *requests = pt_ps_client_begin(client, store->groups);
    for (size_t g = 0; g < store->groups; g++) requests[g].table = &fields;
    err = pt_ps_client_call(client, "TableFind");
    pt_ps_client_close(client);
    return err;
}

/* What is still awaited, if anything. */
static pontis_error *look_for_servers(pontis_table_store *store) {
    const pt_ps_server newest = newest_server(store->map);
    if (!newest.is_present) return PT_ERROR(PT_ETIMEOUT, "no graph_ps is registered");
    if (newest.run != PT_TABLES_RUN)
        return PT_ERROR(PT_ETIMEOUT,
                        "ps %" PRIu64 " serves a job: for tables, start graph_ps without --model_dir",
                        newest.index);
    store->groups = newest.ps_num;
    for (size_t group = 0; group < store->groups; group++) {
        const pt_view view = pt_slice_map_view(store->map, PT_TABLES_RUN, group);
        const pt_ps_server server =
            pt_slice_map_server(store->map, pt_server_of_group(group, view.side, store->groups));
        if (!view.epoch || server.incarnation != view.primary || server.ps_num != store->groups)
            return PT_ERROR(PT_ETIMEOUT, "ps %zu of %zu is missing", group, store->groups);
    }
    return NULL;
}

static pontis_error *connect_store(pontis_table_store *store) {
    const pontis_conf *conf = &store->conf;
    const double deadline = pt_now() + conf->connect_timeout;
    if (!conf->zk_addr || !conf->zk_path) return PT_ERROR(PT_EINVAL, "zk_addr and zk_path go together");
    pontis_error *err = pt_claim_network();
    if (!err) err = pt_credentials_load(&conf->security, PT_AS_CLIENT, &store->credentials);
    if (!err) err = pt_slice_map_open(conf->zk_addr, conf->zk_path, &store->credentials, &store->map);
    if (!err) err = pt_slice_map_await(store->map, conf->connect_timeout);
    for (; !err; pt_sleep(POLL_SECONDS)) {
        err = look_for_servers(store);
        if (!err) err = greet_servers(store, deadline);
        if (err && err->code == PT_EUNAVAILABLE) err->code = PT_ETIMEOUT;
        if (!err || pt_now() > deadline)
            return pt_error_prefix(err, "gave up after %g s (connect_timeout) waiting for tables under %s",
                                   conf->connect_timeout, conf->zk_path);
        pt_error_free(err);
        err = pt_check_stop();
    }
    return err;
}

pontis_error *pontis_table_store_open(const pontis_conf *conf, pontis_table_store **out) {
    *out = NULL;
    if (conf && conf->servers)
        return PT_ERROR(PT_EINVAL,
                        "servers of tables are found through zk_addr and zk_path, and not through servers");
    pontis_table_store *store = malloc(sizeof *store);
    if (!store) return pt_out_of_memory();
    *store = (pontis_table_store){.opener = getpid(),
                                  .groups = 1,
                                  .state_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
                                  .idle_lock = PTHREAD_MUTEX_INITIALIZER};
    pt_conf_init(&store->conf);
    pontis_error *err = conf ? pt_conf_copy(conf, &store->conf) : NULL;
    if (!err)
        err = store->conf.zk_addr || store->conf.zk_path
                  ? connect_store(store)
                  : pt_table_machine.open(NULL, (pt_ps_group){.count = 1, .lock = &store->state_lock},
                                          &store->state);
    if (err)
        pontis_table_store_close(store);
    else
        *out = store;
    return err;
}

static void trim_buffers(pt_buffer *buffers, size_t count, size_t most) {
    for (size_t b = 0; b < count; b++)
        if (buffers[b].capacity > most) pt_buffer_free(&buffers[b]);
}

static void trim_caller(pt_table_caller *caller, size_t most) {
    for (pt_table_part *part = caller->parts; part < caller->parts + caller->store->groups; part++) {
        pt_buffer *const buffers[] = {&part->keys, &part->stamps, &part->values, &part->stored};
        for (size_t b = 0; b < PT_COUNT(buffers); b++) trim_buffers(buffers[b], 1, most);
    }
    trim_buffers(caller->scratch, PT_COUNT(caller->scratch), most);
    trim_buffers(caller->local.buffers, PT_PS_BUFFERS, most);
    pt_arena_free(&caller->local.memory);
}

static void free_caller(pt_table_caller *caller) {
    trim_caller(caller, 0);
    pt_ps_client_close(caller->client);
    free(caller);
}

void pontis_table_store_close(pontis_table_store *store) {
    /* A forked child would wait for threads that it does not have. */
    if (!store || store->opener != getpid()) return;
    for (pt_table_caller *caller; (caller = store->idle); free_caller(caller))
        store->idle = caller->next_idle;
    if (store->state) pt_table_machine.close(store->state);
    pt_slice_map_close(store->map);
    pt_credentials_free(&store->credentials);
    pt_options_free(&store->conf.options);
    free(store);
}

pontis_error *pt_table_caller_take(pontis_table_store *store, pt_table_caller **out) {
    *out = NULL;
    if (!store) return PT_ERROR(PT_EINVAL, "the store is NULL");
    if (store->opener != getpid())
        return PT_ERROR(
            PT_EINVAL,
            "the store was opened before fork(): start the child with exec or spawn, and open it there");
    pthread_mutex_lock(&store->idle_lock);
    *out = store->idle;
    if (*out) store->idle = (*out)->next_idle;
    pthread_mutex_unlock(&store->idle_lock);
    if (*out) return NULL;
    pt_table_caller *caller = calloc(1, sizeof *caller + store->groups * sizeof(pt_table_part));
    if (!caller) return pt_out_of_memory();
    caller->store = store;
    pontis_error *err = store->map ? open_client(store, store->conf.connect_timeout, store->conf.call_timeout,
                                                 poll_for_stop, &caller->client)
                                   : NULL;
    if (err)
        free_caller(caller);
    else
        *out = caller;
    return err;
}

pontis_error *pt_table_caller_return(pt_table_caller *caller, pontis_error *err) {
    if (!caller) return err;
    pontis_table_store *store = caller->store;
    trim_caller(caller, MOST_BYTES_KEPT);
    pthread_mutex_lock(&store->idle_lock);
    caller->next_idle = store->idle;
    store->idle = caller;
    pthread_mutex_unlock(&store->idle_lock);
    return err;
}

void pt_table_caller_begin(pt_table_caller *caller, Pontis__Ps__TableCall fields) {
    fields.groups = (uint32_t)caller->store->groups;
    for (pt_table_part *part = caller->parts; part < caller->parts + fields.groups; part++) {
        part->table = fields;
        part->keys.size = part->stamps.size = part->values.size = part->stored.size = 0;
    }
}

static Pontis__Ps__Rows rows_of(const pt_table_part *part) {
    Pontis__Ps__Rows rows = PONTIS__PS__ROWS__INIT;
    rows.keys = part->keys.data;
    rows.n_keys = part->keys.size / sizeof *rows.keys;
    rows.stamps = part->stamps.data;
    rows.n_stamps = part->stamps.size / sizeof *rows.stamps;
    rows.values = part->values.data;
    rows.n_values = part->values.size / sizeof *rows.values;
    rows.stored = (ProtobufCBinaryData){part->stored.size, part->stored.data};
    return rows;
}

static pontis_error *call_here(pt_table_caller *caller, const char *name) {
    pontis_table_store *store = caller->store;
    const pt_ps_method *method = pt_table_machine.methods;
    while (strcmp(method->name, name) != 0) method++;
    Pontis__Ps__Rows rows = rows_of(caller->parts), *list = &rows;
    Pontis__Ps__Request request = PONTIS__PS__REQUEST__INIT;
    request.table = &caller->parts->table;
    request.rows = &list;
    request.n_rows = 1;
    pt_ps_call *call = &caller->local;
    pt_arena_free(&call->memory);
    pontis__ps__reply__init(&call->reply);
    call->request = &request;
    call->room = call->max_reply_bytes = SIZE_MAX;
    (method->kind == PT_PS_READ ? pthread_rwlock_rdlock : pthread_rwlock_wrlock)(&store->state_lock);
    pontis_error *err = method->check ? method->check(store->state, call) : NULL;
    if (!err) err = method->run(store->state, call);
    pthread_rwlock_unlock(&store->state_lock);
    call->request = NULL;
    return err;
}

pontis_error *pt_table_caller_call(pt_table_caller *caller, const char *method, size_t groups) {
    if (!caller->client) return call_here(caller, method);
    Pontis__Ps__Request *requests = pt_ps_client_begin(caller->client, groups);
    pontis_error *err = NULL;
    for (size_t g = 0; !err && g < groups; g++) {
        pt_table_part *part = &caller->parts[g];
        Pontis__Ps__Rows rows = rows_of(part), *list = &rows;
        requests[g].table = &part->table;
        err = pt_ps_client_set_rows(
            caller->client, g, &list, 1,
            (pt_buffer *[]){&part->keys, &part->stamps, &part->values, &part->stored, NULL});
    }
    return err ? err : pt_ps_client_call(caller->client, method);
}

static void name_table(const void *context, Pontis__Ps__Request *request) {
    request->table = &((pt_table_caller *)context)->parts[request->group].table;
}

pontis_error *pt_table_caller_call_at_cut(pt_table_caller *caller, const char *method) {
    return caller->client ? pt_ps_client_call_at_cut(caller->client, method, name_table, caller)
                          : call_here(caller, method);
}

const Pontis__Ps__Reply *pt_table_caller_reply(const pt_table_caller *caller, size_t group) {
    return caller->client ? pt_ps_client_reply(caller->client, group) : &caller->local.reply;
}

pontis_error *pt_table_caller_arrays(const pt_table_caller *caller, size_t group, pt_table_arrays *out) {
    pt_rpc_fields fields = {0};
    pontis_error *err = caller->client ? pt_ps_client_rows(caller->client, group, 0, &fields) : NULL;
    *out = caller->client ? pt_table_arrays_of_fields(&fields)
                          : pt_table_arrays_of_rows(caller->local.reply.rows[0]);
    return err;
}

pontis_error *pt_table_caller_state(const pt_table_caller *caller, size_t group,
                                    Pontis__Ps__TableState *out) {
    const Pontis__Ps__Reply *reply = pt_table_caller_reply(caller, group);
    if (reply->n_tables != 1) return PT_ERROR(PT_EDATA, "the reply of group %zu describes no table", group);
    *out = *reply->tables[0];
    return NULL;
}
