#include "graph_engine/server/watchdog.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/net/registry/membership.h"
#include "graph_engine/server/rollout.h"

#define SECONDS_BETWEEN_ROUNDS 0.25

struct pt_watchdog {
    pt_watchdog_settings settings;
    pt_arena texts;
    pthread_t thread;
    bool has_thread;

    pthread_mutex_t lock; /* of all that follows */
    pthread_cond_t changed;
    bool is_stopping, is_replaced;
    pt_membership servers; /* closed until there is an update, without which nothing is compacted */
};

/* Under the lock. */
static void follow_rollouts(pt_watchdog *self) {
    const pt_watchdog_settings *settings = &self->settings;
    const pt_manifest *own = settings->shard->manifest;
    if (!self->servers.registry && settings->zk_addr &&
        pt_follower_state_of(settings->shard->follower).log_end > own->version)
        pt_error_free(pt_membership_open(&self->servers, settings->zk_addr, settings->zk_path,
                                         settings->credentials, PT_REGISTRY_ROLE));
    if (!pt_membership_refresh(&self->servers)) return;
    const pt_registration build = pt_rollout_find(&self->servers.note, &self->servers.entries);
    const bool is_replaced = pt_rollout_supersedes(&build, own->fingerprint, own->built_at) &&
                             build.lineage == own->origin.lineage;
    if (is_replaced && !self->is_replaced)
        pt_log(PT_LOG_INFO, "build %016" PRIx64 " has replaced this one", build.fingerprint);
    self->is_replaced = is_replaced;
}

static void *watch(void *context) {
    pt_watchdog *self = context;
    pt_follower *follower = self->settings.shard->follower;
    for (bool has_failed = false, goes_on = true; goes_on;) {
        pontis_error *failure = has_failed ? NULL : pt_follower_failure(follower);
        if (failure) self->settings.on_failure(self->settings.context);
        has_failed |= failure != NULL;
        pt_error_free(failure);
        pt_follower_measure_lag(follower);
        pthread_mutex_lock(&self->lock);
        follow_rollouts(self);
        if (!self->is_stopping) pt_wait_until(&self->changed, &self->lock, pt_now() + SECONDS_BETWEEN_ROUNDS);
        goes_on = !self->is_stopping;
        pthread_mutex_unlock(&self->lock);
    }
    return NULL;
}

pontis_error *pt_watchdog_start(const pt_watchdog_settings *settings, pt_watchdog **out) {
    pt_watchdog *self = *out = malloc(sizeof *self);
    if (!self) return pt_out_of_memory();
    *self = (pt_watchdog){
        .settings = *settings, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    if (settings->zk_addr && (!(self->settings.zk_addr = pt_arena_strdup(&self->texts, settings->zk_addr)) ||
                              !(self->settings.zk_path = pt_arena_strdup(&self->texts, settings->zk_path))))
        return pt_out_of_memory();
    pontis_error *err = pt_thread_start(&self->thread, watch, self);
    self->has_thread = !err;
    return err;
}

void pt_watchdog_stop(pt_watchdog *self) {
    if (!self) return;
    pthread_mutex_lock(&self->lock);
    self->is_stopping = true;
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
    if (self->has_thread) pthread_join(self->thread, NULL);
    pt_membership_close(&self->servers);
    pt_arena_free(&self->texts);
    free(self);
}

bool pt_watchdog_is_replaced(pt_watchdog *self) {
    pthread_mutex_lock(&self->lock);
    follow_rollouts(self);
    const bool is_replaced = self->is_replaced;
    pthread_mutex_unlock(&self->lock);
    return is_replaced;
}
