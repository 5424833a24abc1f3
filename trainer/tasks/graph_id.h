/* Which graph something was made on: a build, and a version in its log of updates. */
#pragma once

#include <pontis/pontis.h>

#include "common/json/json.h"

typedef struct {
    uint64_t build, lineage;   /* fingerprints: the build's, and that of the import which it comes from */
    uint64_t version, history; /* the latter is the hash of the log up to there */
} pt_graph_id;

pt_graph_id pt_graph_id_of(const pontis_graph *graph);

/* Whether they have the same nodes and edges, under whatever handles. */
static inline bool pt_same_version(pt_graph_id a, pt_graph_id b) {
    return a.lineage == b.lineage && a.version == b.version && a.history == b.history;
}

static inline bool pt_same_graph(pt_graph_id a, pt_graph_id b) {
    return a.build == b.build && pt_same_version(a, b);
}

/* One number for all of it. For an import without updates, that is its fingerprint. */
uint64_t pt_graph_key(pt_graph_id id);

/* As members of a JSON object. One that has only the build is of an import without updates. */
void pt_graph_id_write(pt_graph_id id, pt_json_writer *json);
pt_graph_id pt_graph_id_read(yajl_val object, pontis_error **err);
/* Only the members of the version, for a report. */
void pt_graph_version_write(pt_graph_id id, pt_json_writer *json);
