#include "tools/partition/text_file.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "common/file.h"

#define GZIP_ONLY (MAX_WBITS + 16)

struct pt_text_file {
    const char *path;
    pt_input *input;
    uint64_t position;
    bool packed, inside_member;
    z_stream stream;
    unsigned char stored[(size_t)64 << 10];
};

pontis_error *pt_text_file_open(const char *path, pt_text_file **out) {
    *out = NULL;
    pt_text_file *file = calloc(1, sizeof *file);
    if (!file) return pt_out_of_memory();
    file->path = path;
    pontis_error *err = pt_input_open(path, &file->input);
    if (!err) err = pt_input_read(file->input, 0, file->stored, PT_MIN(pt_input_size(file->input), 2));
    file->packed = !err && !memcmp(file->stored, "\x1f\x8b", 2);
    if (file->packed && inflateInit2(&file->stream, GZIP_ONLY) != Z_OK) err = pt_out_of_memory();
    if (err)
        pt_text_file_close(file);
    else
        *out = file;
    return err;
}

static pontis_error *read_stored(pt_text_file *file, void *into, size_t room, size_t *got) {
    *got = PT_MIN(room, pt_input_size(file->input) - file->position);
    file->position += *got;
    return pt_input_read(file->input, file->position - *got, into, *got);
}

/* A gzip file may be several members, one after another. */
static pontis_error *unpack(pt_text_file *file) {
    z_stream *stream = &file->stream;
    while (stream->avail_out) {
        if (!stream->avail_in) {
            size_t got = 0;
            pontis_error *err = read_stored(file, file->stored, sizeof file->stored, &got);
            if (err || (!got && !file->inside_member)) return err;
            stream->next_in = file->stored;
            stream->avail_in = (uInt)got;
        }
        const int status = inflate(stream, Z_NO_FLUSH);
        file->inside_member = status != Z_STREAM_END;
        if (status == Z_STREAM_END)
            inflateReset(stream);
        else if (status == Z_MEM_ERROR)
            return pt_out_of_memory();
        else if (status != Z_OK)
            return PT_ERROR(PT_EDATA, "%s: the gzip data is %s", file->path,
                            status == Z_BUF_ERROR ? "truncated" : "damaged");
    }
    return NULL;
}

pontis_error *pt_text_file_read(pt_text_file *file, char *into, size_t room, size_t *got) {
    if (!file->packed) return read_stored(file, into, room, got);
    file->stream.next_out = (Bytef *)into;
    file->stream.avail_out = (uInt)room;
    pontis_error *err = unpack(file);
    *got = room - file->stream.avail_out;
    return err;
}

uint64_t pt_text_file_size(const pt_text_file *file) {
    return pt_input_size(file->input);
}

uint64_t pt_text_file_position(const pt_text_file *file) {
    return file->position;
}

void pt_text_file_close(pt_text_file *file) {
    if (!file) return;
    if (file->packed) inflateEnd(&file->stream);
    pt_input_close(file->input);
    free(file);
}
