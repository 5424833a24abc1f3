#include "trainer/checkpoint/model_file.h"

#include "trainer/tasks/graph_id.h"
#include "trainer/tasks/learned_examples.h"
#include <xxhash.h>

#define MAGIC "PONTISMD"
#define MAX_FILE ((size_t)1 << 40)
#define EVERY_RELATION "has_every_relation"

typedef struct {
    char magic[8];
    uint64_t version;
    uint64_t description_bytes; /* with its NUL */
    uint64_t weight_count;
} file_header;

static void describe_variables(pt_json_writer *json, const pt_weights *weights) {
    pt_json_begin_array(json, "variables");
    for (size_t i = 0; pt_weights_at(weights, i); i++) {
        const pt_variable *variable = pt_weights_at(weights, i);
        pt_json_begin_object(json, NULL);
        pt_json_string(json, "name", variable->name);
        pt_json_u64(json, "layer", variable->layer);
        pt_json_u64(json, "rows", variable->rows);
        pt_json_u64(json, "cols", variable->cols);
        pt_json_end_object(json);
    }
    pt_json_end_array(json);
}

void pt_model_describe(const pt_model *model, pt_json_writer *json) {
    const pt_objective *objective = &model->objective;
    pt_json_begin_object(json, "options");
    for (const pt_option *option = model->settings->model_options.table; option->name; option++) {
        pt_short_text space;
        const char *value = pt_option_text(&model->settings->model_options, option, &space);
        if (value) pt_json_string(json, option->name, value);
    }
    pt_json_end_object(json);
    pt_graph_id_write(pt_graph_id_of(model->graph), json);
    if (model->is_overtaken) pt_json_bool(json, PT_OVERTAKEN, true);
    pt_inputs_describe(&model->inputs, json);
    if (pt_edge_inputs_are_used(&model->edge_inputs)) pt_inputs_describe(&model->edge_inputs.columns, json);
    if (pt_edge_inputs_are_used(&model->example_inputs))
        pt_inputs_describe(&model->example_inputs.columns, json);
    pt_json_bool(json, "has_tables", pt_weights_tables_of(&model->weights, PT_TABLE_LEARNED) > 0);
    if (model->architecture->has_relations)
        pt_json_bool(json, EVERY_RELATION,
                     model->relations.count == pontis_type_count(model->graph, PONTIS_EDGES));
    pt_json_string(json, "metric", objective->metrics.items[0].name.text);
    pt_json_string(json, "labels", pt_label_kind_names[objective->label_kind]);
    pt_json_u64(json, "outputs", objective->outputs);
    pt_statistics_write(&model->statistics, json);
    pt_json_begin_array(json, "classes");
    for (size_t c = 0; c < objective->classes.count; c++)
        pt_json_string(json, NULL, objective->classes.items[c]);
    pt_json_end_array(json);
    pt_json_begin_array(json, PT_TRAINED_TYPES);
    for (size_t t = 0; t < objective->trained_types.count; t++)
        pt_json_string(json, NULL, objective->trained_types.items[t]);
    pt_json_end_array(json);
    pt_learned_examples_describe(model, json);
    describe_variables(json, &model->weights);
}

pontis_error *pt_model_file_write(const char *path, const pt_model *model, uint64_t epoch) {
    pt_json_writer json = {0};
    pt_json_begin_object(&json, NULL);
    pt_json_u64(&json, "epoch", epoch);
    pt_model_describe(model, &json);
    pt_json_end_object(&json);
    pt_buffer description = {0}, bytes = {0};
    pontis_error *err = pt_json_finish(&json, &description);
    file_header header = {.version = pt_model_version(model),
                          .description_bytes = description.size + 1,
                          .weight_count = model->weights.size};
    memcpy(header.magic, MAGIC, sizeof header.magic);
    if (!err) err = pt_buffer_append(&bytes, &header, sizeof header);
    if (!err) err = pt_buffer_append(&bytes, description.data, header.description_bytes);
    if (!err) err = pt_buffer_append(&bytes, model->weights.values, header.weight_count * sizeof(float));
    const uint64_t checksum = XXH3_64bits(bytes.data, bytes.size);
    if (!err) err = pt_buffer_append(&bytes, &checksum, sizeof checksum);
    if (!err) err = pt_file_write(path, bytes.data, bytes.size);
    pt_buffer_free(&description);
    pt_buffer_free(&bytes);
    return err;
}

static pontis_error *unpack(pt_model_file *file) {
    char *bytes = file->bytes.data;
    file_header header;
    uint64_t checksum = 0;
    if (file->bytes.size < sizeof header + sizeof checksum || memcmp(bytes, MAGIC, sizeof header.magic) != 0)
        return PT_ERROR(PT_EDATA, "not a Pontis model");
    const size_t checked = file->bytes.size - sizeof checksum, body = checked - sizeof header;
    memcpy(&header, bytes, sizeof header);
    memcpy(&checksum, bytes + checked, sizeof checksum);
    if (checksum != XXH3_64bits(bytes, checked)) return PT_ERROR(PT_EDATA, "damaged: its checksum is wrong");
    if (!header.version || header.version > PT_NEWEST_MODEL_VERSION)
        return PT_ERROR(PT_EMISMATCH, "its format is version %" PRIu64 ", and this program reads 1 to %d",
                        header.version, PT_NEWEST_MODEL_VERSION);
    char *description = bytes + sizeof header;
    if (header.weight_count > body / sizeof(float) ||
        header.description_bytes != body - header.weight_count * sizeof(float) ||
        strnlen(description, header.description_bytes) + 1 != header.description_bytes)
        return PT_ERROR(PT_EDATA, "damaged: its sizes do not add up");
    file->weights = description + header.description_bytes;
    file->weight_count = header.weight_count;
    pontis_error *err = pt_json_parse(description, header.description_bytes - 1, &file->description);
    if (!err) file->epoch = pt_json_get_u64(file->description, "epoch", UINT64_MAX, &err);
    if (!err) file->has_tables = pt_json_get_bool(file->description, "has_tables", &err);
    return err;
}

pontis_error *pt_model_file_read(pt_model_file *file, const char *folder) {
    file->path = pt_path_join(folder, PT_MODEL_FILE);
    pontis_error *err = pt_file_read(file->path.text, MAX_FILE, &file->bytes);
    return err ? err : pt_error_prefix(unpack(file), "%s", file->path.text);
}

static pontis_error *restore_option(pt_settings *settings, const pt_option *option, const char *saved) {
    pt_options *options = &settings->model_options;
    if (pt_options_given(options, option->name)) {
        pt_short_text space;
        const char *given = pt_option_text(options, option, &space);
        if (pt_setting_may_differ(option) || (saved && !strcmp(saved, given))) return NULL;
        return PT_ERROR(PT_EINVAL, "--%s is %s, but the model was trained with %s", option->name, given,
                        saved ? saved : "none");
    }
    settings->restored |= 1ULL << (option - options->table);
    pontis_error *err = saved ? pt_options_set(options, option->name, saved) : NULL;
    if (err && err->code == PT_EINVAL) err->code = PT_EDATA; /* the file's fault, not the caller's */
    return err;
}

/* Whether a warm start leaves an option as the user has it. A model that had weights for every edge type gets
 * them for every one of the new graph. */
static bool warm_start_leaves(yajl_val description, const pt_options *options, const char *name) {
    static const char changeable[] =
        "seed batch_size metric class_weights balanced_batches node_types edge_types "
        "where edge_where target_where time_window target_edge_type negatives recency walk_length "
        "walks_per_node window p q metapath";
    if (!strcmp(name, "edge_types") && YAJL_IS_TRUE(pt_json_find(description, EVERY_RELATION))) return true;
    if (!strcmp(name, "seed_shards")) return true; /* it suited that job's workers */
    return pt_name_is_listed(changeable, name) && pt_options_given(options, name);
}

pontis_error *pt_model_restore_settings(yajl_val description, const char *path, pt_settings *settings,
                                        bool is_warm_start) {
    yajl_val saved = pt_json_find(description, "options");
    pontis_error *err = YAJL_IS_OBJECT(saved) ? NULL : PT_ERROR(PT_EDATA, "it has no options");
    for (size_t i = 0; !err && i < saved->u.object.len; i++)
        if (!pt_options_find(&settings->model_options, saved->u.object.keys[i]))
            err = PT_ERROR(PT_EMISMATCH, "this version lacks its option \"%s\"", saved->u.object.keys[i]);
    for (const pt_option *option = settings->model_options.table; !err && option->name; option++) {
        if (is_warm_start && warm_start_leaves(description, &settings->model_options, option->name)) continue;
        const char *value =
            pt_json_find(saved, option->name) ? pt_json_get_string(saved, option->name, &err) : NULL;
        if (!err) err = restore_option(settings, option, value);
    }
    return pt_error_prefix(err, "%s", path);
}

void pt_model_file_free(pt_model_file *file) {
    yajl_tree_free(file->description);
    pt_buffer_free(&file->bytes);
    *file = (pt_model_file){0};
}
