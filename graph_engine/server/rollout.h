/* Which build has been rolled out under a ZooKeeper path. A build that has lost a shard looks like one that
 * is still coming up, so the server that makes a build whole leaves its entry as the registry's note. From
 * then on clients take no older build, until the operator stops this one's servers, or starts an older one
 * after they have all died. */
#pragma once

#include "graph_engine/server/registration.h"

/* The pt_note_editor of a graph server. */
pontis_error *pt_rollout_edit_note(pt_note_occasion occasion, const char *own, const pt_buffer *entries,
                                   pt_registry_note *note);

/* The build that is rolled out, as the entry of one of its servers. Its shard_num is 0 if there is none. */
pt_registration pt_rollout_find(const pt_registry_note *note, const pt_buffer *entries);

static inline bool pt_rollout_supersedes(const pt_registration *rolled_out, uint64_t fingerprint,
                                         int64_t built_at) {
    return rolled_out->shard_num && fingerprint != rolled_out->fingerprint && built_at < rolled_out->built_at;
}

/* For a message. It takes the fingerprints of the build that is rolled out, and of an older one. */
#define PT_HOW_TO_GO_BACK                                                                                    \
    "build %016" PRIx64 " has been rolled out: to go back, give the fingerprint %016" PRIx64                 \
    ", or stop the new servers and restart an old one"
