/* Recognises Parquet and Arrow IPC, and lets the module read them from wherever they are. */
#include "common/io/file.h"
#include "tools/partition/sources/batches.h"

#define MESSAGE_MARK "\xff\xff\xff\xff" /* in a stream; the last message has the length 0 */

typedef struct {
    pt_batches source;
    const pt_input_file *file;
    pt_input *input;
    pontis_error *failure; /* of a read, which says more than Arrow's message */
    const pt_arrow_reading *arrow;
    pt_arrow_reader *reader;
} arrow_file;

static bool read_at(void *context, uint64_t offset, void *into, size_t bytes) {
    arrow_file *self = context;
    if (!self->failure)
        self->failure = self->input ? pt_input_read(self->input, offset, into, bytes)
                                    : pt_spool_read(self->file->spooled, offset, into, bytes);
    return !self->failure;
}

static pontis_error *failure_of(const arrow_file *self, const char *why) {
    return self->failure ? pt_error_copy(self->failure)
                         : PT_ERROR(PT_EMISMATCH,
                                    "%s cannot be read, and may be truncated, damaged or beyond Arrow: %s",
                                    self->file->name, why);
}

static pontis_error *next_batch(pt_batches *source, const bool *wanted, pt_typed_batch *batch) {
    arrow_file *self = (arrow_file *)source;
    pt_arrow_message why;
    return self->arrow->next(self->reader, wanted, batch, &why) ? NULL : failure_of(self, why.text);
}

static void close_file(pt_batches *source) {
    arrow_file *self = (arrow_file *)source;
    if (self->reader) self->arrow->close(self->reader);
    pt_input_close(self->input);
    pt_error_free(self->failure);
}

/* A table of text may start with the gene PAR1. A file that was cut to nothing has only its name. */
static bool find_format(const char *name, const char start[static 8], pt_arrow_format *format) {
    const bool is_stream = !memcmp(start, MESSAGE_MARK, 4), is_file = !memcmp(start, "ARROW1\0", 8);
    *format = is_stream ? PT_ARROW_STREAM : is_file ? PT_ARROW_FILE : PT_PARQUET;
    return is_stream || is_file ||
           (!memcmp(start, "PAR1", 4) && start[4] < ' ' && !pt_is_blank(start[4]) && start[4] != 1) ||
           PT_IS_ONE_OF(pt_suffix_of(name), ".parquet", ".parq", ".pq", ".arrow", ".arrows", ".feather");
}

pontis_error *pt_open_arrow(const void *context, pt_batches **out) {
    arrow_file *self = calloc(1, sizeof *self);
    if (!(*out = (pt_batches *)self)) return pt_out_of_memory();
    *self = (arrow_file){.source = {.next = next_batch, .close = close_file}, .file = context};
    pontis_error *err = self->file->spooled ? NULL : pt_input_open(self->file->name, &self->input);
    if (err) return err;
    const uint64_t size = self->input ? pt_input_size(self->input) : pt_spool_size(self->file->spooled);
    pt_arrow_input input = {.size = size, .read = read_at, .context = self};
    char bytes[8] = "        ";
    if (size && !read_at(self, 0, bytes, PT_MIN(size, sizeof bytes))) return failure_of(self, "");
    if (!find_format(self->file->name, bytes, &input.format)) {
        pt_batches_close(*out);
        *out = NULL;
        return NULL;
    }
    /* Arrow would take a stream that was cut between two batches for a whole one. */
    if (input.format == PT_ARROW_STREAM &&
        (size < sizeof bytes || !read_at(self, size - sizeof bytes, bytes, sizeof bytes) ||
         memcmp(bytes, MESSAGE_MARK "\0\0\0", sizeof bytes) != 0))
        return failure_of(self, "the stream has no mark at its end");
    if ((err = pt_arrow_load_reading(&self->arrow))) return err;
    self->source.release = self->arrow->release;
    pt_arrow_message why;
    return self->arrow->open(input, &self->reader, &self->source.schema, &why) ? NULL
                                                                               : failure_of(self, why.text);
}
