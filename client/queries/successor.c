#include "client/queries/successor.h"

#include <sys/stat.h>
#include <xxhash.h>

#include "client/core/conf.h"
#include "client/queries/open.h"
#include "common/base/clock.h"
#include "common/base/log.h"

/* A build that still answers is not kept waiting by one that does not. */
#define BRIEF_SECONDS 2.0
#define SECONDS_BETWEEN_TRIES 5.0

bool pt_graph_may_move(const pontis_graph *graph) {
    const pontis_conf *conf = graph->built->state.conf;
    return !conf->fingerprint && !conf->servers && !conf->host_shard;
}

/* Changes whenever the manifest is replaced. 0 for a store, where it would cost as much as reading it. */
static uint64_t manifest_stamp(const char *folder) {
    struct stat file;
    if (stat(pt_path_join(folder, PT_MANIFEST_FILE).text, &file)) return 0;
    const int64_t facts[] = {(int64_t)file.st_ino, file.st_size, file.st_mtim.tv_sec, file.st_mtim.tv_nsec};
    return XXH3_64bits(facts, sizeof facts);
}

static void find_in_folder(pontis_graph *built, pt_move_occasion occasion, pt_successor *out) {
    pt_build_state *state = &built->state;
    const uint64_t stamp = manifest_stamp(state->conf->data_dir);
    if (stamp == state->manifest_stamp && occasion != PT_AFTER_FAILURE) return;
    pt_manifest *found = NULL;
    pt_error_free(pt_manifest_load(state->conf->data_dir, &found)); /* the folder may be gone */
    const pt_update_origin *own = &built->manifest->origin;
    if (found && found->origin.lineage == own->lineage && found->origin.version > own->version)
        *out = (pt_successor){.wanted = {.one_build = true, .fingerprint = found->fingerprint},
                              .build_version = found->origin.version,
                              .is_later = true};
    else
        state->manifest_stamp = stamp;
    pt_manifest_free(found);
}

/* Under the build's lock. */
static pontis_error *look_for_successor(pontis_graph *built, pt_move_occasion occasion, uint64_t version) {
    pt_build_state *state = &built->state;
    const bool is_brief = occasion != PT_AFTER_FAILURE;
    if (is_brief && pt_now() < state->next_move_at) return NULL;
    pt_successor found = {0};
    if (built->local) find_in_folder(built, occasion, &found);
    pontis_error *err = built->local ? NULL : pt_replica_set_find_successor(built->replica_set, &found);
    if (is_brief) found.wanted.patience = BRIEF_SECONDS;
    if (!err && (found.is_later || found.is_needed) && found.build_version <= version)
        err = pt_open_build(state->conf, found.wanted, &state->successor);
    pt_buffer_free(&found.wanted.known);
    if (state->successor) {
        state->successor->state.newest_seen = state->newest_seen;
        pt_log(PT_LOG_INFO, "moving from build %016" PRIx64 " to %016" PRIx64, built->manifest->fingerprint,
               found.wanted.fingerprint);
    }
    if (!err || !is_brief) return err;
    pt_log(PT_LOG_WARNING, "staying with build %016" PRIx64 " for now: %s", built->manifest->fingerprint,
           err->message);
    pt_error_free(err);
    state->next_move_at = pt_now() + SECONDS_BETWEEN_TRIES;
    return NULL;
}

static pontis_error *check_retirement(const pontis_graph *built, bool *is_retiring) {
    pt_successor found = {0};
    pontis_error *err = built->local ? NULL : pt_replica_set_find_successor(built->replica_set, &found);
    *is_retiring = found.is_needed;
    pt_buffer_free(&found.wanted.known);
    return err;
}

/* The successor of a successor takes its place, so that a client's first graph keeps no chain of builds open.
 */
static pontis_error *follow(pontis_graph *built, pt_move_occasion occasion, uint64_t version,
                            pontis_graph **out) {
    pt_build_state *state = &built->state;
    pontis_graph *later = NULL, *passed = NULL;
    pthread_mutex_lock(&state->lock);
    pontis_error *err = state->successor ? follow(state->successor, occasion, version, &later)
                                         : look_for_successor(built, occasion, version);
    if (later) {
        passed = state->successor;
        state->successor = later;
    }
    if (!err && state->successor && state->successor->manifest->version <= version)
        *out = pt_graph_share(state->successor);
    pthread_mutex_unlock(&state->lock);
    pontis_graph_close(passed);
    return err;
}

pontis_error *pt_open_successor(pontis_graph *graph, pt_move_occasion occasion, uint64_t version,
                                pontis_graph **out) {
    *out = NULL;
    bool is_due = pt_graph_may_move(graph);
    pontis_error *err = is_due && occasion == PT_IF_RETIRING ? check_retirement(graph->built, &is_due) : NULL;
    return err || !is_due ? err : follow(graph->built, occasion, version, out);
}
