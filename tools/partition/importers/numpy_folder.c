#include "tools/partition/importers/numpy_folder.h"

/* The first is required. */
static const struct {
    size_t array;
    const char *name;
} files[] = {
    {PT_NPY_EDGE_INDEX, "edge_index.npy"},
    {PT_NPY_EDGE_WEIGHT, "edge_weight.npy"},
    {PT_NPY_X, "x.npy"},
    {PT_NPY_Y, "y.npy"},
    {PT_NPY_TRAIN, "train_idx.npy"},
    {PT_NPY_TRAIN, "train_mask.npy"},
    {PT_NPY_TRAIN + 1, "valid_idx.npy"},
    {PT_NPY_TRAIN + 1, "valid_mask.npy"},
    {PT_NPY_TRAIN + 1, "val_idx.npy"},
    {PT_NPY_TRAIN + 1, "val_mask.npy"},
    {PT_NPY_TRAIN + 2, "test_idx.npy"},
    {PT_NPY_TRAIN + 2, "test_mask.npy"},
};

static pontis_error *check_shape(pt_npy *array, size_t role, const char *name) {
    const bool edges = role == PT_NPY_EDGE_INDEX, split = role >= PT_NPY_TRAIN;
    if (edges && array->dimensions == 2 && array->rows == 2) pt_npy_transpose(array);
    if (strstr(name, "_mask")) {
        if (array->kind == 'f') return PT_ERROR(PT_EDATA, "it must hold booleans, and has floats");
        array->kind = 'b';
    }
    if ((edges && array->kind == 'b') || ((edges || split) && array->kind == 'f' && array->rows))
        return PT_ERROR(PT_EDATA, "it must hold the numbers of nodes, and has %s",
                        array->kind == 'b' ? "booleans" : "floats");
    if (edges && array->columns != 2) return PT_ERROR(PT_EDATA, "its shape must be (2, edges)");
    if ((split || role == PT_NPY_EDGE_WEIGHT) && array->columns != 1)
        return PT_ERROR(PT_EDATA, "it must have one dimension%s",
                        array->kind == 'b' ? ": of several splits save one, such as mask[:, 0]" : "");
    if (!array->columns || array->columns > PT_WIDEST_COLUMN)
        return PT_ERROR(PT_EDATA, "a row cannot have %" PRIu64 " values", array->columns);
    return NULL;
}

static pontis_error *check_rows(const pt_npy *arrays, size_t role, const pt_npy **per_node) {
    const pt_npy *array = &arrays[role];
    const bool of_nodes =
        role == PT_NPY_X || role == PT_NPY_Y || (role >= PT_NPY_TRAIN && array->kind == 'b');
    if (of_nodes && !*per_node) *per_node = array;
    const pt_npy *peer = of_nodes                     ? *per_node
                         : role == PT_NPY_EDGE_WEIGHT ? &arrays[PT_NPY_EDGE_INDEX]
                                                      : array;
    if (array->rows == peer->rows) return NULL;
    return PT_ERROR(PT_EDATA, "it has %" PRIu64 " rows, and %s has %" PRIu64, array->rows, peer->path,
                    peer->rows);
}

/* Leaves `array` as it is if there is no such file. */
static pontis_error *open_file(const char *folder, size_t file, pt_npy *array, bool *found) {
    pt_npy opened;
    pontis_error *err = pt_npy_open(folder, files[file].name, !file, &opened);
    if (!err && opened.input && array->input)
        err =
            PT_ERROR(PT_EMISMATCH, "%s and %s are for the same split: remove one", array->path, opened.path);
    *found = !err && opened.input;
    if (*found)
        *array = opened;
    else
        pt_npy_close(&opened);
    return err;
}

static pontis_error *require_folder(const char *folder) {
    pt_path_kind kind = PT_PATH_ABSENT;
    pontis_error *err = pt_path_inspect(folder, &kind);
    if (err || kind != PT_PATH_FILE) return err;
    return PT_ERROR(
        PT_EDATA,
        "%s is a file, and --numpy takes the folder that has edge_index.npy; to make one of a .npz "
        "file, run unzip FILE.npz -d FOLDER",
        folder);
}

pontis_error *pt_numpy_folder_open(const char *folder, pt_builder *builder, pt_npy arrays[PT_NPY_ARRAYS],
                                   const pt_npy **per_node) {
    *per_node = NULL;
    pt_buffer names = {0};
    pontis_error *err = require_folder(folder);
    for (size_t i = 0; !err && i < PT_COUNT(files); i++) {
        pt_npy *array = &arrays[files[i].array];
        bool found = false;
        err = open_file(folder, i, array, &found);
        if (!found) continue;
        err = check_shape(array, files[i].array, files[i].name);
        err = pt_error_prefix(err ? err : check_rows(arrays, files[i].array, per_node), "%s", array->path);
        if (!err) err = pt_buffer_printf(&names, "%s%s", i ? ", " : "", files[i].name);
    }
    if (!err) err = pt_builder_note(builder, "%s: %s", folder, (const char *)names.data);
    pt_buffer_free(&names);
    return err;
}
