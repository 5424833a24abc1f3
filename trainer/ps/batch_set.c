#include "trainer/ps/batch_set.h"

#include "common/io/file.h"
#include "sampler/index.h"

#define SUFFIX ".batches"

bool pt_batch_set_has(const pt_batch_set *set, uint64_t batch) {
    return batch < set->floor || (set->above.size && bsearch(&batch, set->above.data, pt_batches_above(set),
                                                             sizeof batch, pt_compare_handles));
}

pontis_error *pt_batch_set_add(pt_batch_set *set, uint64_t batch) {
    if (pt_batch_set_has(set, batch)) return NULL;
    pontis_error *err = pt_buffer_append(&set->above, &batch, sizeof batch);
    if (err) return err;
    uint64_t *above = set->above.data;
    size_t at = pt_batches_above(set) - 1, joined = 0;
    for (; at && above[at - 1] > batch; at--) above[at] = above[at - 1];
    above[at] = batch;
    while (joined < pt_batches_above(set) && above[joined] == set->floor + joined) joined++;
    set->floor += joined;
    set->above.size -= joined * sizeof batch;
    if (joined) memmove(above, above + joined, set->above.size);
    return NULL;
}

pontis_error *pt_batch_set_write(const pt_batch_set *set, const char *folder,
                                 const pt_checkpoint *checkpoint) {
    if (set->floor <= checkpoint->position.batches && !set->above.size) return NULL;
    pt_json_writer json = {0};
    pt_json_begin_object(&json, NULL);
    pt_json_begin_array(&json, "learned");
    for (uint64_t batch = checkpoint->position.batches; batch < set->floor; batch++)
        pt_json_u64(&json, NULL, batch);
    for (size_t i = 0; i < pt_batches_above(set); i++)
        pt_json_u64(&json, NULL, ((const uint64_t *)set->above.data)[i]);
    pt_json_end_array(&json);
    pt_json_end_object(&json);
    return pt_json_file_write(&json, pt_path_join(folder, pt_checkpoint_file(checkpoint, SUFFIX).text).text);
}

pontis_error *pt_batch_set_read(const char *folder, const pt_checkpoint *checkpoint, pt_batch_set *out) {
    *out = (pt_batch_set){.floor = checkpoint->position.batches};
    const pt_path path = pt_path_join(folder, pt_checkpoint_file(checkpoint, SUFFIX).text);
    yajl_val tree = NULL;
    pontis_error *err = pt_json_file_read(path.text, &tree);
    if (!tree) return err;
    size_t count = 0;
    yajl_val *batches = pt_json_get_array(tree, "learned", &count, &err);
    for (size_t i = 0; !err && i < count; i++)
        err = YAJL_IS_INTEGER(batches[i]) && YAJL_GET_INTEGER(batches[i]) >= 0
                  ? pt_batch_set_add(out, (uint64_t)YAJL_GET_INTEGER(batches[i]))
                  : PT_ERROR(PT_EDATA, "a batch is no whole number");
    yajl_tree_free(tree);
    return pt_error_prefix(err, "%s", path.text);
}
