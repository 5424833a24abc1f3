/* Gathers rows into small record batches, which Arrow encodes into the row groups of a Parquet file. */
#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_nested.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/io/interfaces.h>
#include <arrow/record_batch.h>
#include <arrow/table_builder.h>
#include <parquet/arrow/writer.h>

#include "common/arrow/guard.hh"

using arrow::Result;
using arrow::Status;

namespace {

constexpr size_t batch_bytes = 1 << 20;
constexpr size_t row_group_bytes = 64 << 20; /* one is held in memory until it is complete */

struct Output final : arrow::io::OutputStream {
    pt_arrow_output file = {};
    int64_t position = 0;

    Status Close() override {
        return Status::OK();
    }
    bool closed() const override {
        return false;
    }
    Result<int64_t> Tell() const override {
        return position;
    }
    Status Write(const void *data, int64_t bytes) override {
        position += bytes;
        const bool failed = file.write && !file.write(file.context, data, bytes);
        return failed ? Status::IOError("a write failed") : Status::OK();
    }
};

} // namespace

struct pt_arrow_writer {
    std::shared_ptr<Output> output = std::make_shared<Output>();
    std::unique_ptr<parquet::arrow::FileWriter> parquet;
    std::unique_ptr<arrow::RecordBatchBuilder> batch;
    std::vector<pt_parquet_type> types;
    size_t in_batch = 0, in_row_group = 0; /* bytes */
};

namespace {

std::shared_ptr<arrow::DataType> type_of(const pt_parquet_column &column) {
    if (column.type == PT_PARQUET_TEXT) return arrow::utf8();
    if (column.type == PT_PARQUET_TEXTS) return arrow::list(arrow::utf8());
    if (column.type == PT_PARQUET_INT64) return arrow::int64();
    if (column.type == PT_PARQUET_FLOAT) return arrow::float32();
    if (column.type == PT_PARQUET_FLOATS) return arrow::list(arrow::float32());
    return arrow::fixed_size_list(arrow::float32(), int32_t(column.length));
}

bool open_writer(pt_arrow_output file, const pt_parquet_column *columns, size_t count, pt_arrow_writer **out,
                 pt_arrow_message *why) {
    return pt_guard(why, [&] {
        pt_arrow_writer &writer = *(*out = new pt_arrow_writer);
        writer.output->file = file;
        arrow::FieldVector fields;
        for (size_t c = 0; c < count; c++) {
            fields.push_back(arrow::field(columns[c].name, type_of(columns[c])));
            writer.types.push_back(columns[c].type);
        }
        const auto schema = arrow::schema(fields);
        /* Ids and computed floats hardly repeat. Every reader has Snappy. */
        parquet::WriterProperties::Builder pages;
        pages.disable_dictionary()->compression(arrow::Compression::SNAPPY)->enable_page_checksum();
        /* Parquet itself has no lists of one length: Arrow's schema records it. */
        const auto arrays = parquet::ArrowWriterProperties::Builder().store_schema()->build();
        arrow::MemoryPool *pool = arrow::default_memory_pool();
        ARROW_ASSIGN_OR_RAISE(writer.batch, arrow::RecordBatchBuilder::Make(schema, pool));
        return parquet::arrow::FileWriter::Open(*schema, pool, writer.output, pages.build(), arrays)
            .Value(&writer.parquet);
    });
}

template <typename List> Result<arrow::ArrayBuilder *> begin_list(arrow::ArrayBuilder *column) {
    ARROW_RETURN_NOT_OK(static_cast<List *>(column)->Append());
    return static_cast<List *>(column)->value_builder();
}

Status append(arrow::ArrayBuilder *items, pt_parquet_type type, pt_parquet_cell cell, size_t &bytes) {
    if (type == PT_PARQUET_VECTOR) {
        ARROW_ASSIGN_OR_RAISE(items, begin_list<arrow::FixedSizeListBuilder>(items));
    } else if (type == PT_PARQUET_TEXTS || type == PT_PARQUET_FLOATS) {
        ARROW_ASSIGN_OR_RAISE(items, begin_list<arrow::ListBuilder>(items));
    } else if (!cell.count) {
        return items->AppendNull();
    } else if (type == PT_PARQUET_INT64) {
        bytes += sizeof cell.integer;
        return static_cast<arrow::Int64Builder *>(items)->Append(cell.integer);
    }
    if (type > PT_PARQUET_TEXTS) {
        bytes += cell.count * sizeof(float);
        return static_cast<arrow::FloatBuilder *>(items)->AppendValues(cell.floats, int64_t(cell.count));
    }
    for (size_t i = 0; i < cell.count; i++) {
        const std::string_view text = cell.texts[i];
        bytes += sizeof(int32_t) + text.size();
        ARROW_RETURN_NOT_OK(static_cast<arrow::StringBuilder *>(items)->Append(text));
    }
    return Status::OK();
}

Status flush(pt_arrow_writer &writer) {
    if (!writer.in_batch) return Status::OK();
    if (writer.in_row_group >= row_group_bytes) {
        ARROW_RETURN_NOT_OK(writer.parquet->NewBufferedRowGroup());
        writer.in_row_group = 0;
    }
    writer.in_row_group += std::exchange(writer.in_batch, 0);
    ARROW_ASSIGN_OR_RAISE(auto rows, writer.batch->Flush());
    return writer.parquet->WriteRecordBatch(*rows);
}

bool add(pt_arrow_writer *writer, const pt_parquet_cell *row, pt_arrow_message *why) {
    return pt_guard(why, [&] {
        for (size_t c = 0; c < writer->types.size(); c++)
            ARROW_RETURN_NOT_OK(
                append(writer->batch->GetField(int(c)), writer->types[c], row[c], writer->in_batch));
        return writer->in_batch < batch_bytes ? Status::OK() : flush(*writer);
    });
}

bool finish(pt_arrow_writer *writer, pt_arrow_message *why) {
    return pt_guard(why, [&] {
        ARROW_RETURN_NOT_OK(flush(*writer));
        return writer->parquet->Close();
    });
}

void close_writer(pt_arrow_writer *writer) {
    if (writer) writer->output->file = {}; /* Arrow's destructors would complete an abandoned file */
    delete writer;
}

} // namespace

extern "C" __attribute__((visibility("default"))) const pt_arrow_writing pontis_arrow_writing = {
    .open = open_writer, .add = add, .finish = finish, .close = close_writer};
