#include "common/io/growing_file.h"

#include "common/base/clock.h"

#define SECONDS_BETWEEN_UPLOADS 30.0
#define MAX_STORED ((size_t)1 << 30)

/* Publishes a copy and leaves it open, so that whoever has the file open now writes to one without a name. */
static pontis_error *replace_with_copy(const char *path, bool whole_lines, pt_output **out) {
    pt_input *input = NULL;
    const void *data = "";
    pontis_error *err = pt_error_ignore(pt_input_open(path, &input), PT_ENOTFOUND);
    size_t size = input ? pt_input_size(input) : 0;
    if (size) err = pt_input_map(input, &data);
    while (!err && whole_lines && size && ((const char *)data)[size - 1] != '\n') size--;
    if (!err) err = pt_output_create(path, out);
    if (!err) err = pt_output_write(*out, data, size);
    pt_input_close(input);
    return err ? err : pt_output_publish(*out);
}

pontis_error *pt_growing_file_seal(const char *path) {
    pt_output *copy = NULL;
    pontis_error *err = pt_is_url(path) ? NULL : replace_with_copy(path, false, &copy);
    pt_output_close(copy);
    return err;
}

pontis_error *pt_growing_file_open(pt_growing_file *file, const char *folder, const char *name) {
    *file = (pt_growing_file){.path = pt_path_join(folder, name)};
    if (pt_is_url(folder)) {
        pontis_error *err = pt_file_read(file->path.text, MAX_STORED, &file->contents);
        file->bytes_stored = file->contents.size;
        return pt_error_ignore(err, PT_ENOTFOUND);
    }
    return replace_with_copy(file->path.text, true, &file->output);
}

static pontis_error *upload(pt_growing_file *file) {
    file->bytes_stored = file->contents.size; /* even if it fails, so that closing does not wait again */
    pontis_error *err = pt_file_write(file->path.text, file->contents.data, file->contents.size);
    file->next_upload = pt_now() + SECONDS_BETWEEN_UPLOADS;
    return err;
}

pontis_error *pt_growing_file_append(pt_growing_file *file, const void *data, size_t bytes) {
    if (file->output) return pt_output_write(file->output, data, bytes);
    pontis_error *err = pt_buffer_append(&file->contents, data, bytes);
    return err || pt_now() < file->next_upload ? err : upload(file);
}

pontis_error *pt_growing_file_close(pt_growing_file *file) {
    pontis_error *err = file->contents.size > file->bytes_stored ? upload(file) : NULL;
    pt_output_close(file->output);
    pt_buffer_free(&file->contents);
    *file = (pt_growing_file){0};
    return err;
}
