#include "trainer/job/run.h"

#include <unistd.h>

#include "common/base/clock.h"
#include "common/io/fence.h"
#include "trainer/options/run_options.h"

#define MEMBERS_STAGING PT_STAGING_PREFIX "member-"
#define MAX_TRIES 3

static const char *const status_names[] = {"running", "succeeded", "failed"};

static const struct {
    const char *key;
    size_t offset;
    uint64_t min, max;
} counts[] = {
    {"run", offsetof(pt_run, id), 1, INT64_MAX},
    {"worker_num", offsetof(pt_run, shape.worker_num), 1, PT_MAX_WORKERS},
    {"ps_num", offsetof(pt_run, shape.ps_num), 1, PT_SLICES},
    {"accumulate_steps", offsetof(pt_run, shape.accumulate_steps), 1, PT_MAX_ACCUMULATED},
    {"epochs", offsetof(pt_run, shape.epochs), 1, INT64_MAX},
    {"max_steps", offsetof(pt_run, shape.max_steps), 0, INT64_MAX},
    {"batches_per_epoch", offsetof(pt_run, batches_per_epoch), 1, INT64_MAX},
    {"end_batch", offsetof(pt_run, end_batch), 0, INT64_MAX},
};

bool pt_run_shapes_agree(const pt_run_shape *a, const pt_run_shape *b) {
    return a->worker_num == b->worker_num && a->ps_num == b->ps_num && a->ps_replicas == b->ps_replicas &&
           a->evaluator == b->evaluator && a->epochs == b->epochs &&
           !strcmp(a->options.text, b->options.text);
}

static pontis_error *read_tree(yajl_val tree, pt_run *run) {
    pontis_error *err = NULL;
    pt_run_shape *shape = &run->shape;
    run->status = (pt_run_status)pt_json_get_choice(tree, "status", status_names, PT_RUN_STATUSES, &err);
    snprintf(run->message, sizeof run->message, "%s", pt_json_get_string(tree, "message", &err));
    run->written_at = pt_json_get_u64(tree, "written_at", INT64_MAX, &err);
    for (size_t c = 0; c < PT_COUNT(counts); c++) {
        const uint64_t value = *(uint64_t *)((char *)run + counts[c].offset) =
            pt_json_get_u64(tree, counts[c].key, counts[c].max, &err);
        if (!err && value < counts[c].min) err = PT_ERROR(PT_EDATA, "\"%s\" is 0", counts[c].key);
    }
    const bool has_graph = pt_json_find(tree, "graph");
    run->graph = has_graph ? pt_graph_id_read(tree, &err) : (pt_graph_id){0};
    run->pause_batch =
        has_graph ? pt_json_get_u64(tree, "pause_batch", run->end_batch, &err) : run->end_batch;
    shape->ps_replicas =
        pt_json_find(tree, "ps_replicas") && pt_json_get_u64(tree, "ps_replicas", 2, &err) == 2 ? 2 : 1;
    shape->evaluator = pt_json_get_bool(tree, "evaluator", &err);
    shape->sync = pt_json_get_bool(tree, "sync", &err);
    shape->optimizer.kind =
        (pt_optimizer_kind)pt_json_get_choice(tree, "optimizer", pt_optimizer_names, PT_OPTIMIZERS, &err);
    shape->optimizer.learning_rate = pt_json_get_double(tree, "learning_rate", &err);
    shape->optimizer.weight_decay = pt_json_get_double(tree, "weight_decay", &err);
    snprintf(shape->options.text, sizeof shape->options.text, "%s",
             pt_json_find(tree, "options") ? pt_json_get_string(tree, "options", &err) : "");
    size_t count = 0;
    yajl_val *members = pt_json_get_array(tree, "members", &count, &err);
    bool sound = count == pt_run_member_count(shape);
    for (size_t m = 0; sound && m < count; m++) {
        const char *digits = YAJL_GET_NUMBER(members[m]);
        sound = digits && pt_parse_u64(digits, strlen(digits), &run->members[m]);
    }
    return err || sound ? err : PT_ERROR(PT_EDATA, "its members do not fit its shape");
}

pontis_error *pt_run_read(const char *path, pt_run *out) {
    yajl_val tree = NULL;
    out->id = 0;
    pontis_error *err = pt_json_file_read(path, &tree);
    if (tree) err = pt_error_prefix(read_tree(tree, out), "%s", path);
    yajl_tree_free(tree);
    return err;
}

static pontis_error *write_file(const char *path, const pt_run *run) {
    const pt_run_shape *shape = &run->shape;
    pt_json_writer json = {.pretty = true};
    pt_json_begin_object(&json, NULL);
    pt_json_string(&json, "status", status_names[run->status]);
    pt_json_string(&json, "message", run->message);
    pt_json_i64(&json, "written_at", pt_wall_micros());
    for (size_t c = 0; c < PT_COUNT(counts); c++)
        pt_json_u64(&json, counts[c].key, *(const uint64_t *)((const char *)run + counts[c].offset));
    pt_json_u64(&json, "pause_batch", run->pause_batch);
    pt_graph_id_write(run->graph, &json);
    pt_json_u64(&json, "ps_replicas", shape->ps_replicas);
    pt_json_bool(&json, "evaluator", shape->evaluator);
    pt_json_bool(&json, "sync", shape->sync);
    pt_json_string(&json, "optimizer", pt_optimizer_names[shape->optimizer.kind]);
    pt_json_double(&json, "learning_rate", shape->optimizer.learning_rate);
    pt_json_double(&json, "weight_decay", shape->optimizer.weight_decay);
    pt_json_string(&json, "options", shape->options.text);
    pt_json_begin_array(&json, "members");
    for (size_t m = 0; m < pt_run_member_count(shape); m++) pt_json_u64(&json, NULL, run->members[m]);
    pt_json_end_array(&json);
    pt_json_end_object(&json);
    return pt_json_file_write(&json, path);
}

static pt_path folder_of(const char *path) {
    pt_path folder = pt_path_of(path);
    folder.text[strlen(folder.text) - strlen(PT_RUN_FILE)] = '\0';
    return folder;
}

static pontis_error *revoke_if_members(void *folder, const char *name) {
    return strncmp(name, MEMBERS_STAGING, strlen(MEMBERS_STAGING)) != 0
               ? NULL
               : pt_staging_revoke(pt_path_join(folder, name).text);
}

/* A member that has read the file by now must not write it back. Nor must one that reads it meanwhile. */
pontis_error *pt_run_write(const char *path, const pt_run *run) {
    pt_path folder = folder_of(path);
    pontis_error *err = pt_folder_list(folder.text, revoke_if_members, folder.text);
    if (!err) err = write_file(path, run);
    return err ? err : pt_folder_list(folder.text, revoke_if_members, folder.text);
}

pontis_error *pt_run_amend(const char *path, uint64_t incarnation, pt_run *run, pt_run_amendment *amend,
                           void *context) {
    const pt_path folder = folder_of(path);
    pontis_error *err = NULL;
    for (int tries = 0; tries < MAX_TRIES && (!tries || (err && err->code == PT_EMISMATCH)); tries++) {
        pt_error_free(err);
        err = pt_run_read(path, run);
        if (err || !amend(context, run)) break; /* so a folder that was removed is not made again */
        char name[80];
        snprintf(name, sizeof name, MEMBERS_STAGING "%016" PRIx64 "-%d-%d", incarnation, getpid(), tries);
        const pt_path staging = pt_path_join(folder.text, name);
        pt_fence_raise(folder.text, PT_RUN_FILE, staging.text);
        err = pt_staging_make(staging.text);
        if (!err) err = pt_run_read(path, run);
        if (!err && amend(context, run)) err = write_file(path, run);
        err = pt_error_first(err, pt_staging_revoke(staging.text));
        pt_fence_lower();
    }
    return err;
}

void pt_run_fence_out(const char *path) {
    const pt_path folder = folder_of(path);
    pt_fence_raise(folder.text, "", pt_path_join(folder.text, PT_STAGING_PREFIX "never-made").text);
}
