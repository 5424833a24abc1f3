#include "common/io/file.h"
#include "common/json/json.h"

#define LARGEST_DOCUMENT ((size_t)16 << 20)

pontis_error *pt_json_file_write(pt_json_writer *json, const char *path) {
    pt_buffer text = {0};
    pontis_error *err = pt_json_finish(json, &text);
    if (!err) err = pt_file_write(path, text.data, text.size);
    pt_buffer_free(&text);
    return err;
}

pontis_error *pt_json_file_read(const char *path, yajl_val *out) {
    pt_buffer text = {0};
    bool found = false;
    *out = NULL;
    pontis_error *err = pt_file_read_if_there(path, LARGEST_DOCUMENT, &text, &found);
    if (found) err = pt_error_prefix(pt_json_parse(text.data, text.size, out), "%s", path);
    pt_buffer_free(&text);
    return err;
}
