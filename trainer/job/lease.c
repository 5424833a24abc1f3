#include "trainer/job/lease.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/pool.h"
#include "common/base/stop.h"
#include "common/io/fence.h"
#include "common/json/json.h"
#include "trainer/job/process_id.h"

#define SECONDS_BETWEEN_BEATS 1.0
#define SECONDS_BETWEEN_LOOKS 0.25
/* Counted, not timed: while a store is away, the holder cannot write and we cannot look. */
#define LOOKS_TO_EXPIRE 40

struct pt_lease {
    const char *folder;
    pt_path path, staging; /* the second is empty without a fence */
    uint64_t holder, predecessor, beat;
    bool has_revoked;
    bool is_held, is_beating, is_leaving;
    pthread_t heart;
    pthread_mutex_t lock; /* of `is_leaving` */
    pthread_cond_t leaving;
};

typedef struct {
    uint64_t holder, beat; /* 0 if nobody has it */
    bool has_ended;
} record;

/* A file that is damaged is nobody's. */
static pontis_error *read_record(const pt_lease *lease, record *out) {
    yajl_val tree = NULL;
    pontis_error *err = pt_json_file_read(lease->path.text, &tree), *damage = NULL;
    *out = (record){.holder = pt_json_get_u64(tree, "holder", UINT64_MAX, &damage),
                    .beat = pt_json_get_u64(tree, "beat", UINT64_MAX, &damage),
                    .has_ended = pt_process_has_ended(pt_json_get_string(tree, "process", &damage))};
    if (damage) *out = (record){0};
    pt_error_free(damage);
    yajl_tree_free(tree);
    return pt_error_ignore(err, PT_EDATA);
}

static pontis_error *write_record(pt_lease *lease) {
    pt_json_writer json = {0};
    pt_json_begin_object(&json, NULL);
    pt_json_u64(&json, "holder", lease->holder);
    pt_json_u64(&json, "beat", ++lease->beat);
    pt_json_string(&json, "process", pt_own_process_id().text);
    pt_json_end_object(&json);
    return pt_json_file_write(&json, lease->path.text);
}

static void revoke_own_staging(const pt_lease *lease) {
    if (*lease->staging.text)
        pt_error_free(pt_staging_revoke(lease->staging.text)); /* or the next holder will */
}

pontis_error *pt_lease_check(const pt_lease *lease) {
    record found;
    pontis_error *err = read_record(lease, &found);
    if (err || found.holder == lease->holder) return err;
    err = found.holder
              ? PT_ERROR(PT_EMISMATCH, "another process has taken this one's place in %s", lease->folder)
              : PT_ERROR(PT_EMISMATCH, "%s has been removed or overwritten under this run", lease->folder);
    pt_request_stop(err->message);
    revoke_own_staging(lease);
    return err;
}

static void *beat(void *context) {
    pt_lease *lease = context;
    pthread_mutex_lock(&lease->lock);
    while (!lease->is_leaving) {
        if (pt_wait_until(&lease->leaving, &lease->lock, pt_now() + SECONDS_BETWEEN_BEATS)) continue;
        pthread_mutex_unlock(&lease->lock);
        pontis_error *err = pt_lease_check(lease);
        if (!err) err = write_record(lease);
        if (err && err->code == PT_EMISMATCH) pt_request_stop(err->message);
        lease->is_held = !err; /* if the store stays away, the run's own writes will say so */
        pt_error_free(err);
        pthread_mutex_lock(&lease->lock);
    }
    pthread_mutex_unlock(&lease->lock);
    return NULL;
}

static pontis_error *refuse(const pt_lease *lease) {
    return PT_ERROR(PT_EIO, "another run is writing to %s: wait for it, or choose another folder",
                    lease->folder);
}

static pontis_error *await_vacancy(const pt_lease *lease, record *found) {
    record first = {0};
    for (size_t looks = 0; looks < LOOKS_TO_EXPIRE; looks++, pt_sleep(SECONDS_BETWEEN_LOOKS)) {
        pontis_error *err = pt_check_stop();
        if (err) return err;
        err = read_record(lease, found);
        if (err || !found->holder || found->holder == lease->predecessor || found->has_ended) return err;
        if (!looks) first = *found;
        if (found->holder != first.holder || found->beat != first.beat) return refuse(lease);
        if (looks == LOOKS_TO_EXPIRE / 4)
            pt_log(PT_LOG_INFO, "waiting to see whether the last run in %s has ended", lease->folder);
    }
    return NULL;
}

/* The predecessor may write until its staging folder is revoked. */
static pontis_error *require_own(const pt_lease *lease) {
    record found;
    pontis_error *err = read_record(lease, &found);
    const bool is_predecessors = found.holder && found.holder == lease->predecessor;
    return err || found.holder == lease->holder || is_predecessors ? err : refuse(lease);
}

/* Whoever takes the lease after the last look here will revoke this staging folder. */
static pontis_error *raise_fence(pt_lease *lease, uint64_t last_holder) {
    char name[64];
    snprintf(name, sizeof name, PT_STAGING_PREFIX "%016" PRIx64, lease->holder);
    lease->staging = pt_path_join(lease->folder, name);
    pt_fence_raise(lease->folder, "", lease->staging.text);
    record found;
    pontis_error *err = pt_staging_make(lease->staging.text);
    if (!err) err = read_record(lease, &found);
    return err || !found.holder || found.holder == last_holder ? err : refuse(lease);
}

/* The folder was listed before the lease is looked at, so the name is not that of a successor's. */
static pontis_error *revoke_if_anothers(void *context, const char *name) {
    pt_lease *lease = context;
    const pt_path path = pt_path_join(lease->folder, name);
    if (strncmp(name, PT_STAGING_PREFIX, strlen(PT_STAGING_PREFIX)) != 0 ||
        !strcmp(path.text, lease->staging.text))
        return NULL;
    lease->has_revoked = true;
    pontis_error *err = require_own(lease);
    return err ? err : pt_staging_revoke(path.text);
}

static pontis_error *take(pt_lease *lease, bool fences) {
    record last = {0};
    pontis_error *err = await_vacancy(lease, &last);
    if (!err && fences) err = raise_fence(lease, last.holder);
    const double started = pt_now();
    if (!err) err = write_record(lease);
    if (err) return err->code == PT_EMISMATCH ? pt_error_first(refuse(lease), err) : err;
    /* Of several that found it vacant together, the last to write has it. Their writes take about as long. */
    pt_sleep(PT_MIN(3 * (pt_now() - started), SECONDS_BETWEEN_BEATS));
    err = require_own(lease);
    if (!err && fences) err = pt_folder_list(lease->folder, revoke_if_anothers, lease);
    if (!err && lease->has_revoked) err = write_record(lease); /* over any last one of theirs */
    lease->is_held = !err;
    if (!err) err = pt_thread_start(&lease->heart, beat, lease);
    lease->is_beating = !err;
    return err;
}

pontis_error *pt_lease_take(const char *folder, const char *name, uint64_t holder, uint64_t predecessor,
                            bool fences, pt_lease **out) {
    pt_lease *lease = *out = calloc(1, sizeof *lease);
    if (!lease) return pt_out_of_memory();
    *lease = (pt_lease){.folder = folder,
                        .path = pt_path_join(folder, name),
                        .holder = holder,
                        .predecessor = predecessor,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .leaving = PTHREAD_COND_INITIALIZER};
    pontis_error *err = take(lease, fences);
    if (err && !lease->is_held) revoke_own_staging(lease);
    return err;
}

void pt_lease_release(pt_lease *lease) {
    if (!lease) return;
    pthread_mutex_lock(&lease->lock);
    lease->is_leaving = true;
    pthread_cond_signal(&lease->leaving);
    pthread_mutex_unlock(&lease->lock);
    if (lease->is_beating) pthread_join(lease->heart, NULL);
    if (lease->is_held) {
        pontis_error *err = pt_lease_check(lease);
        if (!err) err = pt_path_remove(lease->path.text); /* one that is left expires */
        if (!err) revoke_own_staging(lease);
        pt_error_free(err);
    }
    pthread_cond_destroy(&lease->leaving);
    pthread_mutex_destroy(&lease->lock);
    free(lease);
}
