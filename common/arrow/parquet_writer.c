#include "common/arrow/parquet_writer.h"

static bool pass_on(void *context, const void *data, size_t bytes) {
    pt_parquet_writer *writer = context;
    if (!writer->sink_error) writer->sink_error = writer->sink(writer->context, data, bytes);
    return !writer->sink_error;
}

/* The sink knows better than Arrow why it failed. */
static pontis_error *outcome(const pt_parquet_writer *writer, bool succeeded, const pt_arrow_message *why) {
    if (writer->sink_error) return pt_error_copy(writer->sink_error);
    return succeeded ? NULL : PT_ERROR(PT_EIO, "write Parquet: %s", why->text);
}

pontis_error *pt_parquet_open(const pt_parquet_column *columns, size_t count, pt_parquet_sink *sink,
                              void *context, pt_parquet_writer *out) {
    *out = (pt_parquet_writer){.sink = sink, .context = context};
    pontis_error *err = pt_arrow_load_writing(&out->module);
    if (err) return err;
    pt_arrow_message why;
    const pt_arrow_output output = {.write = pass_on, .context = out};
    return outcome(out, out->module->open(output, columns, count, &out->file, &why), &why);
}

pontis_error *pt_parquet_add(pt_parquet_writer *writer, const pt_parquet_cell *row) {
    pt_arrow_message why;
    return outcome(writer, writer->module->add(writer->file, row, &why), &why);
}

pontis_error *pt_parquet_finish(pt_parquet_writer *writer) {
    pt_arrow_message why;
    return outcome(writer, writer->module->finish(writer->file, &why), &why);
}

void pt_parquet_close(pt_parquet_writer *writer) {
    if (writer->file) writer->module->close(writer->file);
    pt_error_free(writer->sink_error);
    *writer = (pt_parquet_writer){0};
}
