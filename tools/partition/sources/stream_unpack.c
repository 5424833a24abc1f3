/* gzip and zstd, known by their first bytes. A file may be several members or frames, one after another. */
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "tools/partition/sources/stream_layer.h"

#define GZIP_ONLY (MAX_WBITS + 16)

typedef struct {
    pt_stream_layer layer;
    bool inside_member;
    ZSTD_DStream *zstd; /* NULL for gzip */
    z_stream gzip;
} unpacker;

static pontis_error *step_gzip(unpacker *self, pt_string_view packed) {
    pt_stream_layer *layer = &self->layer;
    if (!self->inside_member && !*packed.text) { /* tapes and some uploaders pad the file */
        layer->input.taken++;
        return NULL;
    }
    z_stream *gzip = &self->gzip;
    gzip->next_in = (const Bytef *)packed.text;
    gzip->avail_in = (uInt)packed.length;
    gzip->next_out = layer->made.data;
    gzip->avail_out = (uInt)PT_LAYER_BYTES;
    const int status = inflate(gzip, Z_NO_FLUSH);
    layer->input.taken += packed.length - gzip->avail_in;
    layer->made.size = PT_LAYER_BYTES - gzip->avail_out;
    self->inside_member = status != Z_STREAM_END;
    if (status == Z_STREAM_END) inflateReset(gzip);
    if (status == Z_STREAM_END || status == Z_OK || status == Z_BUF_ERROR) return NULL;
    return status == Z_MEM_ERROR ? pt_out_of_memory()
                                 : PT_ERROR(PT_EDATA, "%s: the gzip data is damaged", layer->input.name);
}

static pontis_error *step_zstd(unpacker *self, pt_string_view packed) {
    pt_stream_layer *layer = &self->layer;
    ZSTD_inBuffer in = {packed.text, packed.length, 0};
    ZSTD_outBuffer out = {layer->made.data, PT_LAYER_BYTES, 0};
    const size_t wanted = ZSTD_decompressStream(self->zstd, &out, &in);
    layer->input.taken += in.pos;
    layer->made.size = out.pos;
    self->inside_member = wanted != 0;
    if (!ZSTD_isError(wanted)) return NULL;
    if (ZSTD_getErrorCode(wanted) == ZSTD_error_memory_allocation) return pt_out_of_memory();
    if (ZSTD_getErrorCode(wanted) == ZSTD_error_frameParameter_windowTooLarge)
        return PT_ERROR(
            PT_ELIMIT, "%s: the zstd data needs a window of over 128 MiB: pipe it in from zstd -dc --long=31",
            layer->input.name);
    return PT_ERROR(PT_EDATA, "%s: the zstd data is damaged (%s)", layer->input.name,
                    ZSTD_getErrorName(wanted));
}

static pontis_error *unpack(pt_stream_layer *layer) {
    unpacker *self = (unpacker *)layer;
    pontis_error *err = pt_reader_unread(&layer->input).length ? NULL : pt_reader_fill(&layer->input);
    const pt_string_view packed = pt_reader_unread(&layer->input);
    layer->ended = !packed.length && !self->inside_member;
    if (err || layer->ended) return err;
    err = self->zstd ? step_zstd(self, packed) : step_gzip(self, packed);
    if (!err && !packed.length && !layer->made.size && self->inside_member)
        err = PT_ERROR(PT_EDATA, "%s: the %s data is truncated", layer->input.name,
                       self->zstd ? "zstd" : "gzip");
    return err;
}

static void release(pt_stream_layer *layer) {
    unpacker *self = (unpacker *)layer;
    ZSTD_freeDStream(self->zstd);
    inflateEnd(&self->gzip);
}

pontis_error *pt_unpack_layer(pt_reader *input, pt_stream **out) {
    const pt_string_view start = pt_reader_unread(input);
    uint32_t magic = 0;
    memcpy(&magic, start.text, PT_MIN(start.length, sizeof magic));
    const bool gzip = (magic & 0xffffff) == 0x088b1f;
    const bool zstd =
        magic == ZSTD_MAGICNUMBER || (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
    unpacker *self = pt_stream_layer_new(sizeof *self, input, gzip || zstd ? unpack : NULL);
    if (!self) return pt_out_of_memory();
    *out = &self->layer.stream;
    self->layer.release = release;
    if (zstd) self->zstd = ZSTD_createDStream();
    const bool ready = zstd ? self->zstd != NULL : !gzip || inflateInit2(&self->gzip, GZIP_ONLY) == Z_OK;
    return ready ? NULL : pt_out_of_memory();
}
