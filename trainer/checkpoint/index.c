#include "trainer/checkpoint/index.h"

#include <xxhash.h>

#define MAX_INDEX ((size_t)256 << 20)
#define SCORE_SUFFIX ".score"

/* The file opens with its checksum, which covers all that follows it. */
#define OPENING "{\"checksum\":\""
#define CHECKSUM_AT (sizeof OPENING - 1)
#define CHECKED_FROM (CHECKSUM_AT + 16)

static const char *const state_names[] = {"unscored", "awaited", "scored"};

void pt_index_init(pt_checkpoint_index *index, const char *model_dir) {
    *index = (pt_checkpoint_index){.folder = pt_path_join(model_dir, "checkpoints")};
    index->path = pt_path_join(index->folder.text, "index.json");
}

void pt_index_clear(pt_checkpoint_index *index) {
    yajl_tree_free(index->tree);
    index->tree = index->model = NULL;
    index->graph = (pt_graph_id){0};
    index->epochs = (pt_epochs){0};
    index->best = index->tables.size = index->checkpoints.size = index->restarts.size = 0;
}

void pt_index_free(pt_checkpoint_index *index) {
    pt_index_clear(index);
    pt_buffer_free(&index->tables);
    pt_buffer_free(&index->checkpoints);
    pt_buffer_free(&index->restarts);
}

pt_checkpoint *pt_checkpoint_at(const pt_checkpoint_index *index, size_t number) {
    return number < pt_index_count(index) ? (pt_checkpoint *)index->checkpoints.data + number : NULL;
}

pt_checkpoint *pt_index_latest(const pt_checkpoint_index *index) {
    return pt_checkpoint_at(index, pt_index_count(index) - 1);
}

pt_checkpoint *pt_index_best(const pt_checkpoint_index *index) {
    size_t number = 0;
    while (pt_checkpoint_at(index, number) && pt_checkpoint_at(index, number)->id != index->best) number++;
    return pt_checkpoint_at(index, number);
}

pt_table_store_plan pt_index_store_plan(const pt_checkpoint_index *index) {
    const pt_optimizer optimizer = {.kind = index->optimizer};
    return (pt_table_store_plan){.table_count = index->tables.size / sizeof(pt_table_spec),
                                 .tables = index->tables.data,
                                 .optimizer = optimizer,
                                 .seed = index->seed};
}

bool pt_index_has_tables_of(const pt_checkpoint_index *index, const pt_weights *weights) {
    const pt_table_spec *ours = weights->tables.data, *theirs = index->tables.data;
    bool same = weights->tables.size == index->tables.size;
    for (size_t t = 0; same && t < weights->tables.size / sizeof *ours; t++)
        same = !strcmp(ours[t].name, theirs[t].name) && ours[t].kind == theirs[t].kind &&
               ours[t].width == theirs[t].width;
    return same;
}

pt_float_type pt_index_history_type(const pt_checkpoint_index *index) {
    const pt_table_store_plan plan = pt_index_store_plan(index);
    for (size_t t = 0; t < plan.table_count; t++)
        if (plan.tables[t].float_type) return plan.tables[t].float_type;
    return PT_F32;
}

static void write_validation(pt_validation validation, pt_json_writer *json) {
    pt_json_u64(json, "valid_examples", validation.examples);
    pt_json_double(json, "valid_score", validation.score);
    pt_json_double(json, "valid_loss", validation.loss);
}

static pt_validation read_validation(yajl_val object, pontis_error **err) {
    return (pt_validation){.examples = pt_json_get_u64(object, "valid_examples", UINT64_MAX, err),
                           .score = pt_json_get_double(object, "valid_score", err),
                           .loss = pt_json_get_double(object, "valid_loss", err)};
}

static void write_checkpoint(const pt_checkpoint *checkpoint, pt_json_writer *json) {
    pt_json_begin_object(json, NULL);
    pt_json_hex(json, "id", checkpoint->id);
    pt_json_u64(json, "steps", checkpoint->position.steps);
    pt_json_u64(json, "batches", checkpoint->position.batches);
    pt_json_hex(json, "graph_key", checkpoint->graph_key);
    pt_json_string(json, "state", state_names[checkpoint->state]);
    if (checkpoint->state == PT_SCORED) write_validation(checkpoint->validation, json);
    pt_json_begin_array(json, "parts");
    for (size_t part = 0; part < checkpoint->part_count; part++) {
        pt_json_begin_object(json, NULL);
        pt_json_u64(json, "bytes", checkpoint->parts[part].bytes);
        pt_json_hex(json, "checksum", checkpoint->parts[part].checksum);
        pt_json_end_object(json);
    }
    pt_json_end_array(json);
    pt_json_end_object(json);
}

static pontis_error *read_checkpoint(yajl_val object, pt_checkpoint_index *index) {
    pontis_error *err = NULL;
    pt_checkpoint checkpoint = {.id = pt_json_get_hex(object, "id", &err)};
    checkpoint.position.steps = pt_json_get_u64(object, "steps", INT64_MAX, &err);
    checkpoint.position.batches = pt_json_get_u64(object, "batches", INT64_MAX, &err);
    checkpoint.graph_key =
        pt_json_find(object, "graph_key") ? pt_json_get_hex(object, "graph_key", &err) : index->graph.build;
    checkpoint.state =
        (pt_score_state)pt_json_get_choice(object, "state", state_names, PT_SCORE_STATES, &err);
    if (checkpoint.state == PT_SCORED) checkpoint.validation = read_validation(object, &err);
    yajl_val *parts = pt_json_get_array(object, "parts", &checkpoint.part_count, &err);
    if (!err && (!checkpoint.part_count || checkpoint.part_count > PT_SLICES))
        err = PT_ERROR(PT_EDATA, "a checkpoint cannot have %zu parts", checkpoint.part_count);
    for (size_t part = 0; !err && part < checkpoint.part_count; part++)
        checkpoint.parts[part] = (pt_part_digest){pt_json_get_u64(parts[part], "bytes", INT64_MAX, &err),
                                                  pt_json_get_hex(parts[part], "checksum", &err)};
    return err ? err : pt_buffer_append(&index->checkpoints, &checkpoint, sizeof checkpoint);
}

void pt_restarts_write(const pt_checkpoint_index *index, pt_json_writer *json) {
    const pt_restart *restarts = index->restarts.data;
    pt_json_begin_array(json, "restarts");
    for (size_t i = 0; i < index->restarts.size / sizeof *restarts; i++) {
        pt_json_begin_object(json, NULL);
        pt_json_string(json, "process", restarts[i].process);
        if (restarts[i].rewound) pt_json_u64(json, "rewound_to_step", restarts[i].rewound_to);
        if (restarts[i].steps_lost != PT_UNKNOWN_STEPS)
            pt_json_u64(json, "steps_lost", restarts[i].steps_lost);
        pt_json_end_object(json);
    }
    pt_json_end_array(json);
}

static pontis_error *read_restart(yajl_val object, pt_buffer *restarts) {
    pontis_error *err = NULL;
    pt_restart restart = {.rewound = pt_json_find(object, "rewound_to_step"), .steps_lost = PT_UNKNOWN_STEPS};
    snprintf(restart.process, sizeof restart.process, "%s", pt_json_get_string(object, "process", &err));
    if (restart.rewound) restart.rewound_to = pt_json_get_u64(object, "rewound_to_step", INT64_MAX, &err);
    if (pt_json_find(object, "steps_lost"))
        restart.steps_lost = pt_json_get_u64(object, "steps_lost", INT64_MAX, &err);
    return err ? err : pt_buffer_append(restarts, &restart, sizeof restart);
}

static pontis_error *read_tree(pt_checkpoint_index *index, const pt_buffer *text) {
    pontis_error *err = pt_json_parse(text->data, text->size, &index->tree);
    const uint64_t checksum = pt_json_get_hex(index->tree, "checksum", &err);
    if (!err && checksum != XXH3_64bits((const char *)text->data + CHECKED_FROM, text->size - CHECKED_FROM))
        return PT_ERROR(PT_EDATA, "damaged or edited: its checksum is wrong");
    const uint64_t version = pt_json_get_u64(index->tree, "version", UINT32_MAX, &err);
    if (!err && (!version || version > PT_NEWEST_MODEL_VERSION))
        return PT_ERROR(PT_EMISMATCH, "its format is version %" PRIu64 ", and this program reads 1 to %d",
                        version, PT_NEWEST_MODEL_VERSION);
    index->optimizer = (pt_optimizer_kind)pt_json_get_choice(index->tree, "optimizer", pt_optimizer_names,
                                                             PT_OPTIMIZERS, &err);
    index->seed = pt_json_get_hex(index->tree, "seed", &err);
    index->best = pt_json_get_hex(index->tree, "best", &err);
    index->model = pt_json_find(index->tree, "model");
    if (index->model) index->graph = pt_graph_id_read(index->model, &err);
    if (pt_json_find(index->tree, "batches_per_epoch")) {
        index->epochs.first = pt_json_get_u64(index->tree, "first_epoch", INT64_MAX, &err);
        index->epochs.first_batch = pt_json_get_u64(index->tree, "first_batch", INT64_MAX, &err);
        index->epochs.batches = pt_json_get_u64(index->tree, "batches_per_epoch", INT64_MAX, &err);
    }
    if (!err) err = pt_table_specs_read(index->tree, "tables", &index->tables);
    size_t count = 0;
    yajl_val *items = pt_json_get_array(index->tree, "checkpoints", &count, &err);
    for (size_t i = 0; !err && i < count; i++) err = read_checkpoint(items[i], index);
    items = pt_json_get_array(index->tree, "restarts", &count, &err);
    for (size_t i = 0; !err && i < count; i++) err = read_restart(items[i], &index->restarts);
    return err || (index->model && pt_index_count(index))
               ? err
               : PT_ERROR(PT_EDATA, "it has no model, or no checkpoint");
}

pontis_error *pt_index_read(pt_checkpoint_index *index) {
    pt_buffer text = {0};
    pt_index_clear(index);
    pontis_error *err = pt_file_read(index->path.text, MAX_INDEX, &text);
    if (!err) err = pt_error_prefix(read_tree(index, &text), "%s", index->path.text);
    pt_buffer_free(&text);
    return pt_error_ignore(err, PT_ENOTFOUND);
}

static void forget_old(pt_checkpoint_index *index, size_t keep) {
    const size_t count = pt_index_count(index);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        const pt_checkpoint *checkpoint = pt_checkpoint_at(index, i);
        if (count - i <= keep || checkpoint->id == index->best || checkpoint->state == PT_AWAITS_SCORE)
            memmove(pt_checkpoint_at(index, kept++), checkpoint, sizeof *checkpoint);
    }
    index->checkpoints.size = kept * sizeof(pt_checkpoint);
}

pontis_error *pt_index_commit(pt_checkpoint_index *index, const pt_model *model, size_t keep) {
    const pt_table_store_plan plan = pt_weights_store_plan(&model->weights, &model->settings->optimizer);
    forget_old(index, keep);
    index->graph = pt_graph_id_of(model->graph);
    pt_json_writer json = {0};
    pt_json_begin_object(&json, NULL);
    pt_json_hex(&json, "checksum", 0);
    pt_json_u64(&json, "version", PT_MAX(pt_model_version(model), model->history.float_type ? 2 : 1));
    pt_json_begin_object(&json, "model");
    pt_model_describe(model, &json);
    pt_json_end_object(&json);
    pt_json_string(&json, "optimizer", pt_optimizer_names[plan.optimizer.kind]);
    pt_json_hex(&json, "seed", plan.seed);
    pt_table_specs_write(plan.tables, plan.table_count, &json, "tables");
    pt_json_u64(&json, "first_epoch", index->epochs.first);
    pt_json_u64(&json, "first_batch", index->epochs.first_batch);
    pt_json_u64(&json, "batches_per_epoch", index->epochs.batches);
    pt_json_hex(&json, "best", index->best);
    pt_json_begin_array(&json, "checkpoints");
    for (size_t i = 0; i < pt_index_count(index); i++) write_checkpoint(pt_checkpoint_at(index, i), &json);
    pt_json_end_array(&json);
    pt_restarts_write(index, &json);
    pt_json_end_object(&json);
    pt_buffer text = {0};
    pontis_error *err = pt_json_finish(&json, &text);
    if (!err) {
        char *bytes = text.data, digits[17];
        snprintf(digits, sizeof digits, "%016" PRIx64,
                 (uint64_t)XXH3_64bits(bytes + CHECKED_FROM, text.size - CHECKED_FROM));
        memcpy(bytes + CHECKSUM_AT, digits, CHECKED_FROM - CHECKSUM_AT);
        err = pt_file_write(index->path.text, bytes, text.size);
    }
    pt_buffer_free(&text);
    return err;
}

typedef struct {
    const pt_checkpoint_index *index;
    pt_buffer *paths;
} outdated_files;

static pontis_error *note_if_unlisted(void *context, const char *name) {
    const outdated_files *outdated = context;
    const pt_checkpoint_index *index = outdated->index;
    int length = 0;
    if (sscanf(name, "step-%*[0-9]-%*16[0-9a-f]%n", &length) || !length) return NULL; /* not ours */
    for (size_t i = 0; i < pt_index_count(index); i++)
        if (!strncmp(name, pt_checkpoint_file(pt_checkpoint_at(index, i), "").text, (size_t)length))
            return NULL;
    const pt_path path = pt_path_join(index->folder.text, name);
    return pt_buffer_append(outdated->paths, path.text, strlen(path.text) + 1);
}

pontis_error *pt_index_list_outdated(const pt_checkpoint_index *index, pt_buffer *paths) {
    return pt_folder_list(index->folder.text, note_if_unlisted, &(outdated_files){index, paths});
}

pontis_error *pt_score_file_write(const pt_checkpoint_index *index, const pt_checkpoint *checkpoint,
                                  pt_validation validation) {
    const pt_path path = pt_path_join(index->folder.text, pt_checkpoint_file(checkpoint, SCORE_SUFFIX).text);
    pt_json_writer json = {0};
    pt_json_begin_object(&json, NULL);
    write_validation(validation, &json);
    pt_json_end_object(&json);
    return pt_json_file_write(&json, path.text);
}

pontis_error *pt_score_file_read(const pt_checkpoint_index *index, const pt_checkpoint *checkpoint,
                                 pt_validation *out, bool *found) {
    const pt_path path = pt_path_join(index->folder.text, pt_checkpoint_file(checkpoint, SCORE_SUFFIX).text);
    yajl_val tree = NULL;
    pontis_error *err = pt_json_file_read(path.text, &tree);
    *found = tree != NULL;
    if (tree) *out = read_validation(tree, &err);
    yajl_tree_free(tree);
    return err;
}
