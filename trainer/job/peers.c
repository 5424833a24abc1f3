#include "trainer/job/peers.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/stop.h"

#define MAX_REFUSAL_BYTES 500
#define POLL_SECONDS 0.02
#define SECONDS_TO_ANSWER 2.5
#define SECONDS_TO_REGISTER 0.5

static const uint64_t max_of_role[PT_JOB_ROLES] = {PT_MAX_WORKERS, PT_SLICES, 1};

pt_peer *pt_peers_at(pt_peers *peers, pt_job_role role, uint64_t index) {
    return role == PT_WORKER             ? &peers->workers[index]
           : role == PT_PARAMETER_SERVER ? &peers->servers[index]
                                         : &peers->evaluator;
}

double pt_peer_absence(pt_peer *peer) {
    if (peer->present) return peer->absent_since = 0;
    if (!peer->absent_since) peer->absent_since = pt_now();
    return pt_now() - peer->absent_since;
}

pt_peer_name pt_peer_named(pt_job_role role, uint64_t index) {
    pt_peer_name name;
    if (role == PT_EVALUATOR)
        snprintf(name.text, sizeof name.text, "%s", pt_job_role_names[role]);
    else
        snprintf(name.text, sizeof name.text, "%s %u", pt_job_role_names[role], (unsigned)index);
    return name;
}

pt_job_role pt_member_role(const pt_run_shape *shape, size_t member, uint64_t *index) {
    *index = member;
    if (*index < shape->worker_num) return PT_WORKER;
    *index -= shape->worker_num;
    if (*index < shape->ps_num) return PT_PARAMETER_SERVER;
    *index = 0;
    return PT_EVALUATOR;
}

static pontis_error *publish(pt_peers *peers, const char *refusal, double timeout) {
    pt_json_writer json = {0};
    pt_buffer entry = {0};
    pt_json_begin_object(&json, NULL);
    pt_json_string(&json, "role", pt_job_role_names[peers->role]);
    pt_json_u64(&json, "index", peers->index);
    pt_json_u64(&json, "incarnation", peers->incarnation);
    pt_json_string(&json, "address", peers->address ? peers->address : "");
    pt_json_u64(&json, "ps_num", peers->ps_num);
    pt_json_u64(&json, "run", peers->run);
    pt_json_string(&json, "process", peers->process.text);
    pt_json_u64(&json, "candidacy", peers->candidacy);
    pt_json_u64(&json, "answered", peers->answered);
    pt_json_double(&json, "step_timeout", peers->step_timeout);
    pt_json_bool(&json, "stopping", peers->is_stopping);
    pt_json_text(&json, "refusal", refusal, strnlen(refusal, MAX_REFUSAL_BYTES));
    pt_json_end_object(&json);
    pontis_error *err = pt_json_finish(&json, &entry);
    if (!err) err = pt_registry_publish(peers->membership.registry, entry.data, timeout);
    pt_buffer_free(&entry);
    pt_peers_refresh(peers);
    return err;
}

pontis_error *pt_peers_announce(pt_peers *peers, uint64_t run, const char *refusal) {
    peers->run = run;
    return publish(peers, refusal, peers->timeout);
}

void pt_peers_answer_candidates(pt_peers *peers) {
    if (!peers->challenger || peers->challenger == peers->answered || peers->is_stopping) return;
    peers->answered = peers->challenger;
    pt_error_free(publish(peers, "", 0));
}

void pt_peers_say_stopping(pt_peers *peers) {
    peers->is_stopping = true;
    pt_error_free(publish(peers, "", 0));
}

/* An entry that cannot be read is skipped. */
static void take_entry(pt_peers *peers, const char *text) {
    yajl_val entry = NULL;
    pontis_error *err = pt_json_parse(text, strlen(text), &entry);
    const pt_job_role role =
        (pt_job_role)pt_json_get_choice(entry, "role", pt_job_role_names, PT_JOB_ROLES, &err);
    const uint64_t index = pt_json_get_u64(entry, "index", max_of_role[role] - 1, &err);
    const uint64_t incarnation = pt_json_get_u64(entry, "incarnation", INT64_MAX, &err),
                   run = pt_json_get_u64(entry, "run", INT64_MAX, &err);
    const char *address = pt_json_get_string(entry, "address", &err);
    const char *refusal = pt_json_get_string(entry, "refusal", &err);
    const char *process = pt_json_get_string(entry, "process", &err);
    const uint64_t candidacy = pt_json_get_u64(entry, "candidacy", INT64_MAX, &err),
                   answered = pt_json_get_u64(entry, "answered", INT64_MAX, &err);
    const bool is_stopping = pt_json_get_bool(entry, "stopping", &err);
    const double step_timeout = pt_json_get_double(entry, "step_timeout", &err);
    const bool is_our_place = role == peers->role && index == peers->index;
    /* While the chief is away, the servers stand for the job. */
    const bool is_ours_to_answer =
        is_our_place || (role == PT_WORKER && !index && peers->role == PT_PARAMETER_SERVER);
    if (!err && !incarnation && is_our_place && candidacy != peers->candidacy)
        peers->contender = peers->contender ? PT_MIN(peers->contender, candidacy) : candidacy;
    if (!err && !incarnation && is_ours_to_answer) peers->challenger = PT_MAX(peers->challenger, candidacy);
    pt_peer *peer = pt_peers_at(peers, role, index);
    if (!err && incarnation && incarnation >= peer->incarnation) {
        if (incarnation > peer->incarnation)
            *peer = (pt_peer){.incarnation = incarnation,
                              .earlier_incarnation = peer->incarnation,
                              .earlier_run = peer->run};
        peer->present = true;
        peer->absent_since = 0;
        peer->run = run;
        peer->answered = answered;
        peer->is_stopping = is_stopping;
        peer->has_ended = !peers->incarnation && (role == PT_PARAMETER_SERVER || index == peers->index) &&
                          pt_process_has_ended(process);
        if (role == PT_PARAMETER_SERVER)
            snprintf(peers->addresses[index], sizeof peers->addresses[index], "%s", address);
        if (role == PT_WORKER && !index) {
            snprintf(peers->chiefs_refusal, sizeof peers->chiefs_refusal, "%s", refusal);
            peers->chiefs_step_timeout = step_timeout;
        }
    }
    pt_error_free(err);
    yajl_tree_free(entry);
}

void pt_peers_refresh(pt_peers *peers) {
    if (!pt_membership_refresh(&peers->membership)) return;
    for (pt_job_role role = 0; role < PT_JOB_ROLES; role++)
        for (uint64_t index = 0; index < max_of_role[role]; index++)
            pt_peers_at(peers, role, index)->present = false;
    peers->challenger = peers->contender = 0;
    for (const char *entry = NULL; (entry = pt_membership_next(&peers->membership, entry));)
        take_entry(peers, entry);
}

pontis_error *pt_peers_open(pt_peers *peers, const pt_job_place *place, const char *zk_addr,
                            const char *zk_path, const pt_security *security, const char *address) {
    if (!zk_addr)
        return PT_ERROR(PT_EINVAL,
                        "a job with parameter servers finds its processes through --zk_addr and --zk_path");
    peers->role = place->role;
    peers->index = place->task_index;
    peers->ps_num = place->ps_num;
    peers->address = address;
    peers->timeout = place->peer_timeout;
    peers->step_timeout = place->step_timeout;
    peers->process = pt_own_process_id();
    peers->candidacy = (uint64_t)pt_wall_micros();
    pontis_error *err =
        pt_credentials_load(security, address ? PT_AS_SERVER : PT_AS_CLIENT, &peers->credentials);
    if (!err)
        err = pt_membership_open(&peers->membership, zk_addr, zk_path, &peers->credentials,
                                 PT_JOB_REGISTRY_ROLE);
    return err ? err : pt_peers_announce(peers, 0, "");
}

static bool may_be_alive(const pt_peer *peer) {
    return peer->present && !peer->has_ended;
}

static pontis_error *refuse_place(pt_job_role role, uint64_t index) {
    return PT_ERROR(
        PT_EMISMATCH,
        "a job is running under this --zk_path, and its %s is alive: wait for that to end, or give "
        "each job its own --zk_path and --model_dir",
        pt_peer_named(role, index).text);
}

/* Whether any process that may be alive keeps this one out. Fails if it is alive for sure. */
static pontis_error *find_rival(pt_peers *peers, uint64_t folder_run, double waited, bool *found) {
    const pt_peer *holder = pt_peers_at(peers, peers->role, peers->index);
    *found = may_be_alive(holder);
    /* One that is loading or validating gives no answer. It is alive if it stays listed for long enough. */
    if (*found && (holder->answered == peers->candidacy || waited > PT_SECONDS_TO_EXPIRE + peers->timeout))
        return refuse_place(peers->role, peers->index);
    for (uint64_t index = 0; peers->role == PT_WORKER && !peers->index && index < PT_SLICES; index++) {
        const pt_peer *server = &peers->servers[index];
        if (*found || !may_be_alive(server) || !server->run || server->run == folder_run) continue;
        if (server->answered == peers->candidacy) return refuse_place(PT_PARAMETER_SERVER, index);
        *found = waited < SECONDS_TO_ANSWER;
    }
    return NULL;
}

pontis_error *pt_peers_take_place(pt_peers *peers, uint64_t folder_run) {
    const double started = pt_now();
    double held_at = started;
    for (bool logged = false, is_held = true;; pt_sleep(POLL_SECONDS)) {
        const double waited = pt_now() - started;
        pt_peers_refresh(peers);
        pontis_error *err = pt_check_stop();
        if (!err) err = find_rival(peers, folder_run, waited, &is_held);
        if (err) return err;
        if (is_held) held_at = pt_now();
        /* Of two candidates the earlier goes first. It too waits a little, since the later one may not have
         * seen it, and may be registering already. */
        const double grace = peers->contender < peers->candidacy ? SECONDS_TO_ANSWER : SECONDS_TO_REGISTER;
        if (!is_held && (!peers->contender || pt_now() - held_at > grace)) break;
        if (!logged && waited > SECONDS_TO_ANSWER)
            pt_log(PT_LOG_INFO, "waiting to see whether the %s that ZooKeeper lists has ended",
                   pt_peer_named(peers->role, peers->index).text);
        logged |= waited > SECONDS_TO_ANSWER;
    }
    const uint64_t now = (uint64_t)pt_wall_micros();
    peers->predecessor = pt_peers_at(peers, peers->role, peers->index)->incarnation;
    peers->incarnation = PT_MAX(now, peers->predecessor + 1);
    return pt_peers_announce(peers, 0, "");
}

void pt_peers_close(pt_peers *peers) {
    pt_membership_close(&peers->membership);
    pt_credentials_free(&peers->credentials);
}
