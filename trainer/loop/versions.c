#include "trainer/loop/versions.h"

#include "client/core/graph.h"
#include "common/base/log.h"
#include "trainer/checkpoint/saved_model.h"
#include "trainer/loop/chief.h"

static pontis_error *turn_to(pontis_graph **graph, uint64_t version) {
    if (version == pontis_graph_version(*graph)) return NULL;
    pontis_graph *other = NULL;
    pontis_error *err = pontis_graph_at(*graph, version, &other);
    if (err) return err;
    pontis_graph_close(*graph);
    *graph = other;
    return NULL;
}

/* MPI's ranks and an export's workers have no index to go by, and each may have found another newest. */
static pontis_error *take_chiefs_version(const pt_session *session, pontis_graph **graph) {
    uint64_t version = pontis_graph_version(*graph);
    pt_collective *ranks = session->job ? NULL : session->collective;
    pontis_error *err = session->export ? pt_export_share_version(session->export, &version) : NULL;
    if (ranks) err = pt_collective_agree(ranks, pontis_graph_fingerprint(*graph), "the build of the graph");
    if (!err && ranks) err = pt_collective_share(ranks, &version, "the version of the graph");
    if (!err) err = pt_error_prefix(turn_to(graph, version), "opening worker 0's version of the graph");
    return err || !ranks
               ? err
               : pt_collective_agree(ranks, pt_graph_key(pt_graph_id_of(*graph)), "the version of the graph");
}

static pontis_error *refuse_build(const pt_session *session, uint64_t build) {
    return PT_ERROR(
        PT_EMISMATCH,
        "the run in %s is on build %016" PRIx64 " of the graph, and this is build %016" PRIx64
        ": use that build, start afresh with --overwrite, or give the folder as --warm_start with "
        "another --model_dir",
        session->dir.folder, session->index.graph.build, build);
}

static bool may_move(const pt_session *session) {
    return pt_session_is_chief(session) || (session->collective && !session->job);
}

/* The servers of a build that has been compacted may be gone. */
static pontis_error *open_runs_build(pt_session *session, bool pin_build) {
    const pt_graph_id run = session->index.graph;
    const bool pins = pin_build && !(may_move(session) && session->run_options.follow_updates);
    pontis_error *err = pt_session_open_graph(session, pins ? &run.build : NULL, true);
    if (!err || !pins || !may_move(session) || session->conf.data_dir || session->conf.fingerprint ||
        err->code == PT_ECANCELLED)
        return err;
    pt_error_free(pt_session_open_graph(session, NULL, true));
    if (!session->graph || pt_graph_id_of(session->graph).lineage != run.lineage) return err;
    pt_error_free(err);
    return NULL;
}

/* A run keeps its version while any build has it. After that, the build's own is the nearest. */
static pontis_error *turn_to_runs_version(pt_session *session) {
    const pt_graph_id run = session->index.graph, built = pt_graph_id_of(session->graph->built);
    if (may_move(session) ? built.lineage != run.lineage : built.build != run.build)
        return refuse_build(session, built.build);
    const uint64_t version = PT_MAX(run.version, built.version);
    if (may_move(session) && !session->run_options.follow_updates &&
        pt_options_given(&session->conf.options, "graph_version") && session->conf.graph_version != version)
        return PT_ERROR(
            PT_EINVAL,
            "--graph_version is %" PRIu64 ", but the run in %s goes on at version %" PRIu64
            ": leave it out, add --follow_updates, or give the folder as --warm_start with another "
            "--model_dir",
            session->conf.graph_version, session->dir.folder, version);
    pontis_error *err = turn_to(&session->graph, version);
    if (!err && !may_move(session) && pontis_graph_fingerprint(session->graph) != run.build)
        return refuse_build(session, pontis_graph_fingerprint(session->graph)); /* its own is retiring */
    if (!err && version == run.version && !pt_same_version(pt_graph_id_of(session->graph), run))
        err = PT_ERROR(PT_EMISMATCH,
                       "this graph has had other updates: use that log, start afresh with "
                       "--overwrite, or give the folder as --warm_start with another --model_dir");
    return pt_error_prefix(err, "the run in %s is on version %" PRIu64 " of the graph", session->dir.folder,
                           run.version);
}

pontis_error *pt_session_choose_graph(pt_session *session, bool pin_build) {
    const pt_checkpoint_index *index = &session->index;
    const bool has_lost_build = session->graph && index->model && !may_move(session) &&
                                pontis_graph_fingerprint(session->graph) != index->graph.build;
    if (has_lost_build) {
        pontis_graph_close(session->graph);
        session->graph = NULL;
    }
    pontis_error *err = session->graph ? NULL
                        : index->model ? open_runs_build(session, pin_build)
                                       : pt_session_open_graph(session, NULL, false);
    /* A shard that is hosted is opened before it is known whether there is a run. */
    if (!err && !index->model && pt_options_given(&session->conf.options, "graph_version"))
        err = turn_to(&session->graph, session->conf.graph_version);
    if (!err && index->model) err = turn_to_runs_version(session);
    return err ? err : take_chiefs_version(session, &session->graph);
}

static pontis_error *describe(const pt_model *model, yajl_val *out) {
    pt_json_writer json = {0};
    pt_buffer text = {0};
    pt_json_begin_object(&json, NULL);
    pt_model_describe(model, &json);
    pt_json_end_object(&json);
    pontis_error *err = pt_json_finish(&json, &text);
    if (!err) err = pt_json_parse(text.data, text.size, out);
    pt_buffer_free(&text);
    return err;
}

pontis_error *pt_session_follow(pt_session *session) {
    const pt_graph_id old = pt_graph_id_of(session->graph);
    pontis_graph *newest = NULL;
    yajl_val description = NULL;
    pontis_error *err = pontis_graph_at(session->graph, PONTIS_NEWEST, &newest);
    if (!err) err = take_chiefs_version(session, &newest);
    if (!err && pt_graph_id_of(newest).lineage != old.lineage)
        err = refuse_build(session, pontis_graph_fingerprint(newest));
    if (!err && !pt_same_graph(pt_graph_id_of(newest), old)) {
        err = describe(&session->model, &description);
        if (!err) err = pt_session_reopen(session, newest, description);
    }
    yajl_tree_free(description);
    pontis_graph_close(newest);
    return pt_error_prefix(err, "following the graph from version %" PRIu64 " (step %" PRIu64 " is saved)",
                           old.version, session->position.steps);
}

/* So the next model that is scored is the best, and --patience counts from there. */
static void forget_scores(pt_checkpoint_index *index) {
    for (size_t i = 0; i < pt_index_count(index); i++) {
        pt_checkpoint *checkpoint = pt_checkpoint_at(index, i);
        checkpoint->validation = (pt_validation){0};
        if (checkpoint->state == PT_AWAITS_SCORE) checkpoint->state = PT_NEEDS_NO_SCORE;
    }
}

static pontis_error *move_checkpoint(pt_session *session, pt_checkpoint *checkpoint, bool has_handles) {
    const pt_checkpoint from = *checkpoint;
    checkpoint->graph_key = pt_graph_key(pt_graph_id_of(session->graph));
    if (!has_handles) return NULL;
    checkpoint->id = pt_chief_checkpoint_id(session);
    return pt_checkpoint_move_rows(session->index.folder.text, &from, &session->model, checkpoint);
}

/* Those of the same version stand for the old ones, with their scores. An older best stays as model.bin
 * describes it, until the next validation. */
static pontis_error *move_checkpoints(pt_session *session, bool is_same_version, bool has_handles) {
    pt_checkpoint_index *index = &session->index;
    pontis_error *err = NULL;
    for (size_t i = 0; !err && is_same_version && i < pt_index_count(index); i++) {
        pt_checkpoint *checkpoint = pt_checkpoint_at(index, i);
        const bool is_best = checkpoint->id == index->best;
        if (checkpoint->graph_key == pt_graph_key(index->graph))
            err = move_checkpoint(session, checkpoint, has_handles);
        if (is_best) index->best = checkpoint->id;
    }
    pt_checkpoint latest = *pt_index_latest(index);
    if (err || latest.graph_key == pt_graph_key(pt_graph_id_of(session->graph))) return err;
    latest.state = PT_NEEDS_NO_SCORE;
    if (!has_handles) { /* its files hold as they are */
        pt_index_latest(index)->state = latest.state;
        return NULL;
    }
    err = move_checkpoint(session, &latest, true);
    return err ? err : pt_buffer_append(&index->checkpoints, &latest, sizeof latest);
}

pontis_error *pt_session_carry_over(pt_session *session, bool *moved_rows) {
    pt_checkpoint_index *index = &session->index;
    const pt_weights *weights = &session->model.weights;
    const pt_graph_id old = index->graph, new = pt_graph_id_of(session->graph);
    *moved_rows = false;
    if (!pt_index_count(index) || pt_same_graph(old, new)) return NULL;
    if (old.build != new.build) {
        *moved_rows = pt_has_node_tables(weights) || pt_weights_tables_of(weights, PT_TABLE_STORED);
        pt_log(PT_LOG_INFO,
               "the run moves from version %" PRIu64 " in build %016" PRIx64 " to version %" PRIu64
               " in build %016" PRIx64,
               old.version, old.build, new.version, new.build);
    }
    if (!pt_same_version(old, new)) forget_scores(index);
    pontis_error *err =
        pt_has_node_tables(weights) ? pt_node_ids_write(index->folder.text, session->graph, false) : NULL;
    if (!err && old.build != new.build)
        err = move_checkpoints(session, pt_same_version(old, new), *moved_rows);
    if (!err) err = pt_chief_commit(session);
    return err ? err : pt_node_ids_prune(index);
}
