#include "graph_engine/updates/follower.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/pool.h"
#include "common/base/stop.h"
#include "graph_engine/updates/apply.h"
#include "graph_engine/updates/log_choice.h"

#define READ_SECONDS 0.1 /* so long does closing wait for the thread */
#define RETRY_SECONDS 0.1
#define AWAY_SECONDS 1.0                 /* a log that is silent for less may only be slow */
#define SMALL_CHANGES ((size_t)64 << 20) /* not worth a compaction, however small the graph */
#define SHORT_REPLAY 2.0                 /* seconds: nor is a replay that takes less than this, */
#define LOADED_PER_SECOND 1e8            /* or less than the build takes to load */

/* A record that has been judged. Zeroed is empty. */
typedef struct {
    pt_update_batch batch;
    pt_update_plan plan;
    pt_verdict verdict;
    pontis_error *fault; /* holds the verdict's reason */
    uint64_t hash;       /* of the record and the stamp before it, if the judgement is kept */
} judgement;

struct pt_follower {
    const pt_manifest *manifest;
    pt_path folder, location;
    pt_update_log *log;
    size_t due_bytes;
    double due_seconds,
        replay_seconds; /* of CPU time, which every process that opens the graph spends again */
    pt_changes *changes;
    pt_log_history history; /* under the changes' lock */

    /* What only a graph with updates needs. It is loaded once. */
    pthread_mutex_t loading;
    const pt_partition *partitions;
    pt_partition *directories; /* of every partition */
    bool is_loaded;

    pthread_mutex_t reading; /* held by the thread that applies */
    judgement tried;         /* under that: a writer in this process applies next what it has just tried */
    pthread_t thread;
    bool has_thread;

    pthread_mutex_t lock; /* of all that follows */
    pthread_cond_t advanced;
    pt_follower_state state;
    pontis_error *stop; /* why it applies no more */
    _Atomic bool is_log_checked, has_seen_end;
    bool is_end_unknown, is_closing;
    double current_at; /* it has every version that the log had then */
    uint64_t goal;     /* the log's end at goal_at, until it gets there; or 0 */
    double goal_at;
};

pontis_error *pt_follower_open(const char *folder, const pt_manifest *manifest,
                               const pt_partition *partitions, const pt_update_settings *settings,
                               pt_follower **out) {
    pt_follower *self = *out = malloc(sizeof *self);
    if (!self) return pt_out_of_memory();
    const pt_update_origin *origin = &manifest->origin;
    *self = (pt_follower){.manifest = manifest,
                          .folder = pt_path_resolve(folder),
                          .history.origin = origin,
                          .partitions = partitions,
                          .current_at = pt_now(),
                          .loading = PTHREAD_MUTEX_INITIALIZER,
                          .reading = PTHREAD_MUTEX_INITIALIZER,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .advanced = PTHREAD_COND_INITIALIZER};
    pontis_error *err = pt_log_choose(self->folder.text, origin, settings->log, &self->location);
    self->state =
        (pt_follower_state){.log = self->location.text,
                            .version = origin->version,
                            .max_bytes = settings->max_bytes ? settings->max_bytes : pt_free_memory() / 2};
    size_t built_bytes = 0;
    for (size_t p = 0; p < manifest->partition_count; p++)
        built_bytes += pt_partition_is_loaded(&partitions[p]) ? manifest->partitions[p].bytes : 0;
    self->due_bytes = PT_MIN(PT_MAX(built_bytes / 4, SMALL_CHANGES), self->state.max_bytes / 2);
    self->due_seconds = PT_MAX((double)built_bytes / LOADED_PER_SECOND, SHORT_REPLAY);
    const pt_update_log_settings log = {self->location.text, settings->kafka_config, origin->lineage,
                                        origin->version};
    if (!err) err = pt_changes_new(manifest, partitions, &self->changes);
    /* At once, since a compaction in place removes the file. */
    if (!err) err = pt_log_history_load(&self->history, self->folder.text);
    return err ? err : pt_update_log_open(&log, &self->log);
}

static void free_judgement(judgement *judged) {
    pt_update_batch_free(&judged->batch);
    pt_update_plan_free(&judged->plan);
    pt_error_free(judged->fault);
}

void pt_follower_close(pt_follower *self) {
    if (!self) return;
    pthread_mutex_lock(&self->lock);
    self->is_closing = true;
    pthread_mutex_unlock(&self->lock);
    if (self->has_thread) pthread_join(self->thread, NULL);
    pt_update_log_close(self->log);
    for (size_t p = 0; self->directories && p < self->manifest->partition_count; p++)
        if (!pt_partition_is_loaded(&self->directories[p])) pt_partition_unload(&self->directories[p]);
    free(self->directories);
    free_judgement(&self->tried);
    pt_changes_free(self->changes);
    pt_log_history_free(&self->history);
    pt_error_free(self->stop);
    free(self);
}

/* A record names its nodes by id, and any partition's directory may list one. */
static pontis_error *load_once(pt_follower *self) {
    const size_t count = self->manifest->partition_count;
    pthread_mutex_lock(&self->loading);
    if (!self->directories) self->directories = calloc(count, sizeof *self->directories);
    pontis_error *err = self->directories ? NULL : pt_out_of_memory();
    for (uint32_t p = 0; !err && !self->is_loaded && p < count; p++)
        if (pt_partition_is_loaded(&self->partitions[p]))
            self->directories[p] = self->partitions[p];
        else if (!self->directories[p].memory)
            err = pt_partition_load_directory(self->folder.text, self->manifest, p, &self->directories[p]);
    self->is_loaded = !err;
    pthread_mutex_unlock(&self->loading);
    return err;
}

static pontis_error *judge(pt_follower *self, pt_stamp after, pt_string_view record, judgement *out) {
    pontis_error *err = load_once(self);
    if (err) return err;
    err = pt_update_batch_read(&self->manifest->schema, record, &out->batch);
    pthread_rwlock_rdlock(&self->changes->lock);
    if (!err) out->verdict = pt_log_history_judge(&self->history, after, out->batch.id, record);
    if (!err && out->verdict.outcome == PT_APPLIED)
        err = pt_update_plan_make((pt_snapshot){self->changes, after}, self->directories, &out->batch,
                                  &out->plan);
    pthread_rwlock_unlock(&self->changes->lock);
    if (!err || err->code != PT_EDATA) return err;
    out->fault = err;
    out->verdict = (pt_verdict){.outcome = PT_REJECTED, .reason = err->message};
    return NULL;
}

static pt_stamp stamp_of(const pt_follower *self, uint64_t version) {
    return (pt_stamp)(version - self->manifest->origin.version);
}

static uint64_t hash_of(pt_stamp after, pt_string_view record) {
    return XXH3_64bits_withSeed(record.text, record.length, after);
}

static void note_log(const pt_follower *self) {
    const pt_update_origin *origin = &self->manifest->origin;
    if (pt_is_url(self->folder.text)) return;
    pontis_error *err = pt_log_check_lineage(self->folder.text, origin->lineage);
    pt_error_free(err ? err : pt_log_note(self->folder.text, origin, self->location.text));
}

static pontis_error *apply_record(pt_follower *self, pt_update_record record, bool *is_rejected) {
    if (record.version - self->manifest->origin.version >= PT_NEVER)
        return PT_ERROR(PT_ELIMIT, "a build takes at most %u versions", PT_NEVER - 1);
    if (!record.text.text) return NULL;
    const pt_stamp stamp = stamp_of(self, record.version);
    /* A writer on another machine cannot note it. */
    if (self->has_thread && stamp == 1) note_log(self);
    const size_t room = self->state.max_bytes - PT_MIN(self->history.memory.bytes, self->state.max_bytes);
    judgement judged = self->tried;
    self->tried = (judgement){0};
    pontis_error *err = NULL;
    if (!judged.hash || judged.hash != hash_of(stamp - 1, record.text)) {
        free_judgement(&judged);
        judged = (judgement){0};
        err = judge(self, stamp - 1, record.text, &judged);
    }
    if (!err && judged.verdict.outcome == PT_APPLIED)
        err = pt_changes_apply(self->changes, stamp, &judged.batch, &judged.plan, room);
    if (!err && self->changes->memory.bytes > room)
        err = PT_ERROR(PT_ELIMIT, "no memory is left for updates");
    pthread_rwlock_wrlock(&self->changes->lock);
    if (!err) err = pt_log_history_add(&self->history, stamp, judged.batch.id, record.text, judged.verdict);
    pthread_rwlock_unlock(&self->changes->lock);
    *is_rejected = judged.verdict.outcome == PT_REJECTED;
    /* Only a server is there when it happens: any other process would tell of it at every start. */
    if (!err && *is_rejected)
        pt_log(self->has_thread ? PT_LOG_WARNING : PT_LOG_DEBUG,
               "version %" PRIu64 " is rejected, and changes nothing: %s", record.version,
               judged.verdict.reason);
    free_judgement(&judged);
    return err;
}

static bool is_passing(const pontis_error *err) {
    return err && (err->code == PT_EUNAVAILABLE || err->code == PT_ETIMEOUT);
}

/* Under the lock. */
static void stop_applying(pt_follower *self, pontis_error *cause) {
    if (cause->code == PT_ELIMIT)
        self->stop = PT_ERROR(
            PT_ELIMIT,
            "no version after %" PRIu64
            " can be read, since %s (update_memory is %s): make a new build with graph_partition --compact",
            self->state.version, cause->message, pt_bytes_text(self->state.max_bytes).text);
    else
        self->stop =
            pt_log_advise(PT_ERROR(PT_EDATA, "the updates cannot be followed past version %" PRIu64 ": %s",
                                   self->state.version, cause->message),
                          self->state.version);
    self->state.is_compaction_due |= cause->code == PT_ELIMIT;
    pt_error_free(cause);
    if (self->has_thread) pt_log(PT_LOG_ERROR, "%s", self->stop->message);
}

/* Under the lock. */
static void publish(pt_follower *self, uint64_t version, bool is_rejected) {
    pt_follower_state *state = &self->state;
    state->version = version;
    if (self->goal && version >= self->goal) {
        self->current_at = PT_MAX(self->current_at, self->goal_at);
        self->goal = 0;
    }
    state->rejected += is_rejected;
    state->bytes = self->changes->memory.bytes + self->history.memory.bytes;
    const bool is_slow = self->replay_seconds > self->due_seconds || self->changes->has_worn_row;
    if (state->is_compaction_due || (state->bytes <= self->due_bytes && !is_slow)) return;
    state->is_compaction_due = true;
    pt_log(PT_LOG_WARNING,
           "compaction is due: the updates since the build take %s, and %s to apply; run graph_partition "
           "--compact",
           pt_bytes_text(state->bytes).text, pt_seconds_text(self->replay_seconds).text);
}

/* Applies the next record, if one comes in time. It fails only if the log cannot be reached just now. */
static pontis_error *advance(pt_follower *self, double seconds) {
    pt_update_record record = {0};
    bool is_rejected = false;
    pthread_mutex_lock(&self->reading);
    pontis_error *err = self->stop ? NULL : pt_update_log_read(self->log, seconds, &record);
    const double started = pt_seconds_on(CLOCK_THREAD_CPUTIME_ID);
    if (!err && record.version) err = apply_record(self, record, &is_rejected);
    self->replay_seconds += record.version ? pt_seconds_on(CLOCK_THREAD_CPUTIME_ID) - started : 0;
    pthread_mutex_lock(&self->lock);
    if (err && (record.version || !is_passing(err))) {
        stop_applying(self, err);
        err = NULL;
    } else if (record.version) {
        publish(self, record.version, is_rejected);
    }
    pthread_cond_broadcast(&self->advanced);
    pthread_mutex_unlock(&self->lock);
    pthread_mutex_unlock(&self->reading);
    return err;
}

static void *follow(void *context) {
    pt_follower *self = context;
    for (bool goes_on = true, was_away = false; goes_on;) {
        pontis_error *err = advance(self, READ_SECONDS);
        if (err && !was_away) pt_log(PT_LOG_WARNING, "waiting for the update log: %s", err->message);
        if (err) pt_sleep(RETRY_SECONDS);
        was_away = err != NULL;
        pt_error_free(err);
        pthread_mutex_lock(&self->lock);
        goes_on = !self->is_closing && !self->stop;
        pthread_mutex_unlock(&self->lock);
    }
    return NULL;
}

pontis_error *pt_follower_start(pt_follower *self) {
    self->has_thread = true;
    pontis_error *err = pt_thread_start(&self->thread, follow, self);
    if (err) self->has_thread = false;
    return err;
}

/* Sets *is_reached, or says why the version never will be. */
static pontis_error *look(pt_follower *self, uint64_t version, bool *is_reached) {
    pthread_mutex_lock(&self->lock);
    *is_reached = version <= self->state.version;
    pontis_error *err =
        self->stop && (self->stop->code != PT_ELIMIT || !*is_reached) ? pt_error_copy(self->stop) : NULL;
    pthread_mutex_unlock(&self->lock);
    return err;
}

/* While it has no record, a writer may yet choose another. */
static pontis_error *check_log(pt_follower *self) {
    const bool is_settled = pt_is_url(self->folder.text) || pt_follower_state_of(self).log_end;
    if (self->is_log_checked && is_settled) return NULL;
    pontis_error *err = pt_log_check(self->folder.text, &self->manifest->origin, self->location.text);
    self->is_log_checked = !err;
    return err;
}

static pontis_error *ask_end(pt_follower *self, double timeout, uint64_t *end) {
    const double asked_at = pt_now();
    pontis_error *err = check_log(self);
    if (!err) err = pt_update_log_end(self->log, timeout, end);
    pthread_mutex_lock(&self->lock);
    pt_follower_state *state = &self->state;
    err = pt_log_advise(err, state->version);
    if (!err || timeout >= AWAY_SECONDS) {
        state->is_log_away = is_passing(err);
        self->is_end_unknown = err != NULL;
    }
    if (!err) state->log_end = PT_MAX(state->log_end, *end);
    if (!err && *end <= state->version) {
        self->current_at = PT_MAX(self->current_at, asked_at);
    } else if (!err && !self->goal) {
        self->goal = *end;
        self->goal_at = asked_at;
    }
    pthread_mutex_unlock(&self->lock);
    return err;
}

void pt_follower_measure_lag(pt_follower *self) {
    pt_error_free(ask_end(self, AWAY_SECONDS, &(uint64_t){0}));
}

/* While the log is away nothing new is acknowledged, so a server that has been keeping up goes by what it
 * has. */
static pontis_error *check_against_end(pt_follower *self, double timeout, uint64_t *version) {
    uint64_t end = 0;
    const double deadline = pt_now() + timeout;
    pontis_error *err = ask_end(self, timeout, &end);
    while (is_passing(err) && !self->has_thread && pt_now() + RETRY_SECONDS < deadline && !pt_stop_signal()) {
        pt_error_free(err);
        pt_sleep(RETRY_SECONDS);
        err = ask_end(self, PT_MAX(deadline - pt_now(), RETRY_SECONDS), &end);
    }
    pthread_mutex_lock(&self->lock);
    const bool goes_without = is_passing(err) && self->has_thread && self->has_seen_end;
    if (!err) self->has_seen_end = true;
    end = PT_MAX(err ? 0 : end, self->state.version);
    pthread_mutex_unlock(&self->lock);
    if (*version == PT_NEWEST) *version = end;
    if (!err && *version > end)
        err = PT_ERROR(PT_ENOTFOUND, "the graph has no version %" PRIu64 ": its newest is %" PRIu64, *version,
                       end);
    return goes_without ? pt_error_ignore(err, err->code) : err;
}

static pontis_error *refuse_lag(pt_follower *self, uint64_t version) {
    return PT_ERROR(
        PT_EBUSY, "it lags: version %" PRIu64 " is wanted, and the updates have been applied up to %" PRIu64,
        version, pt_follower_state_of(self).version);
}

static pontis_error *wait_for(pt_follower *self, uint64_t version, double deadline) {
    pthread_mutex_lock(&self->lock);
    while (!self->stop && self->state.version < version &&
           pt_wait_until(&self->advanced, &self->lock, deadline))
        continue;
    pthread_mutex_unlock(&self->lock);
    bool is_reached = false;
    pontis_error *err = look(self, version, &is_reached);
    return err || is_reached ? err : refuse_lag(self, version);
}

static pontis_error *apply_up_to(pt_follower *self, uint64_t version, double timeout) {
    double deadline = pt_now() + timeout;
    for (bool is_reached = false;;) {
        const uint64_t before = pt_follower_state_of(self).version;
        pontis_error *err = look(self, version, &is_reached);
        if (err || is_reached) return err;
        if ((err = pt_check_stop())) return err;
        err = advance(self, READ_SECONDS);
        if (pt_follower_state_of(self).version > before) deadline = pt_now() + timeout;
        if (pt_now() > deadline) return err ? err : refuse_lag(self, version);
        if (err) pt_sleep(RETRY_SECONDS);
        pt_error_free(err);
    }
}

/* For a log whose end was damaged before it was opened. It reads on to the version or to the damage, so that
 * the error names the last version that can be had. */
static pontis_error *salvage(pt_follower *self, pontis_error *damage, uint64_t wanted) {
    uint64_t version = pt_follower_state_of(self).version, before = 0;
    do {
        before = version;
        pt_error_free(advance(self, 0));
        version = pt_follower_state_of(self).version;
    } while (version > before && version < wanted && !pt_stop_signal());
    bool is_reached = false;
    pontis_error *err = look(self, wanted, &is_reached);
    if (!err && !is_reached) return damage;
    pt_error_free(damage);
    return err;
}

pontis_error *pt_follower_reach(pt_follower *self, double timeout, uint64_t *version) {
    const double deadline = pt_now() + timeout;
    bool is_reached = false;
    pontis_error *err = pt_manifest_require_version(self->manifest, *version);
    if (!err) err = look(self, *version == PT_NEWEST ? 0 : *version, &is_reached);
    if (err || (is_reached && *version != PT_NEWEST)) return err;
    const uint64_t wanted = *version;
    err = check_against_end(self, timeout, version);
    if (err && err->code == PT_EDATA && self->is_log_checked && !self->has_seen_end)
        return salvage(self, err, wanted);
    if (err) return err;
    return self->has_thread ? wait_for(self, *version, deadline) : apply_up_to(self, *version, timeout);
}

pt_snapshot pt_follower_snapshot(const pt_follower *self, uint64_t version) {
    return (pt_snapshot){stamp_of(self, version) ? self->changes : NULL, stamp_of(self, version)};
}

pt_log_history_entry pt_follower_entry(pt_follower *self, uint64_t version) {
    pthread_rwlock_rdlock(&self->changes->lock);
    const pt_log_history_entry entry = pt_log_history_at(&self->history, stamp_of(self, version));
    pthread_rwlock_unlock(&self->changes->lock);
    return entry;
}

pontis_error *pt_follower_try(pt_follower *self, uint64_t version, pt_string_view record, pt_arena *memory,
                              pt_verdict *out) {
    judgement judged = {0};
    pontis_error *err = judge(self, stamp_of(self, version), record, &judged);
    *out = judged.verdict;
    if (!err && out->reason && !(out->reason = pt_arena_strdup(memory, out->reason)))
        err = pt_out_of_memory();
    if (!err && !self->has_thread && out->outcome == PT_APPLIED) {
        judged.hash = hash_of(stamp_of(self, version), record);
        pthread_mutex_lock(&self->reading);
        const judgement earlier = self->tried;
        self->tried = judged;
        judged = earlier;
        pthread_mutex_unlock(&self->reading);
    }
    free_judgement(&judged);
    return err;
}

pontis_error *pt_follower_save_batches(pt_follower *self, uint64_t version, pt_buffer *out) {
    pthread_rwlock_rdlock(&self->changes->lock);
    pontis_error *err = pt_log_history_save(&self->history, stamp_of(self, version), out);
    pthread_rwlock_unlock(&self->changes->lock);
    return err;
}

pt_follower_state pt_follower_state_of(pt_follower *self) {
    pthread_mutex_lock(&self->lock);
    pt_follower_state state = self->state;
    state.log_end = PT_MAX(state.log_end, state.version);
    if (self->is_end_unknown || state.version < state.log_end)
        state.lag_seconds = pt_now() - self->current_at;
    pthread_mutex_unlock(&self->lock);
    return state;
}

pontis_error *pt_follower_failure(pt_follower *self) {
    return look(self, 0, &(bool){false});
}

pontis_error *pt_follower_stop_reason(pt_follower *self) {
    return look(self, PT_NEWEST, &(bool){false});
}
