#include "trainer/checkpoint/model_fingerprint.h"

#include <xxhash.h>

/* A model with learned tables is its best checkpoint, whose id is unique. */
uint64_t pt_model_fingerprint(const pt_model_file *file, const pt_checkpoint_index *index) {
    return (file->has_tables ? index->best : XXH3_64bits(file->weights, file->weight_count * sizeof(float))) |
           1;
}

pontis_error *pt_model_fingerprint_read(const char *folder, uint64_t *out, uint64_t *epoch) {
    pt_model_file file = {0};
    pt_checkpoint_index index = {0};
    pt_index_init(&index, folder);
    pontis_error *err = pt_model_file_read(&file, folder);
    if (!err && file.has_tables) err = pt_index_read(&index);
    *out = err || (file.has_tables && !index.best) ? 0 : pt_model_fingerprint(&file, &index);
    *epoch = file.epoch;
    pt_index_free(&index);
    pt_model_file_free(&file);
    return pt_error_ignore(err, PT_ENOTFOUND);
}
