/* Reads record batches with Arrow, and casts their columns to the types of typed_batch.h. */
#include <arrow/array.h>
#include <arrow/array/builder_binary.h>
#include <arrow/compute/cast.h>
#include <arrow/extension_type.h>
#include <arrow/io/interfaces.h>
#include <arrow/ipc/reader.h>
#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>
#include <arrow/util/key_value_metadata.h>
#include <arrow/util/string.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>

#include <cmath>
#include <deque>

#include "common/arrow/guard.hh"

using arrow::Result;
using arrow::Status;
using arrow::Type;
using TypePtr = std::shared_ptr<arrow::DataType>;
using ArrayPtr = std::shared_ptr<arrow::Array>;

struct pt_arrow_reader {
    std::unique_ptr<parquet::arrow::FileReader> parquet;
    std::shared_ptr<arrow::RecordBatchReader> batches;
    std::shared_ptr<arrow::RecordBatch> current;
    int64_t taken = 0, rows_at_once = 0; /* of `current` */
    int64_t rows = -1;
    std::vector<pt_typed_heading> headings;
    std::vector<TypePtr> targets;
    std::deque<std::string> texts;
};

namespace {

constexpr int64_t batch_bytes = 1 << 20;
constexpr int64_t fewest_rows = 1024; /* if they fit in 16 times that, since each column of a batch costs */
constexpr int64_t first_rows = 16;    /* Parquet does not say how large its values are once decoded */
constexpr int64_t buffer_bytes = 32 << 20; /* for all columns of a Parquet file */

struct Input final : arrow::io::RandomAccessFile {
    pt_arrow_input file;
    int64_t position = 0;

    explicit Input(pt_arrow_input input) : file(input) {
    }
    Status Close() override {
        return Status::OK();
    }
    bool closed() const override {
        return false;
    }
    Result<int64_t> Tell() const override {
        return position;
    }
    Result<int64_t> GetSize() override {
        return int64_t(file.size);
    }
    Status Seek(int64_t to) override {
        return position = to, Status::OK();
    }
    int64_t Fit(int64_t bytes) const {
        return position < 0 ? 0 : std::max<int64_t>(0, std::min<int64_t>(bytes, file.size - position));
    }
    Result<int64_t> Read(int64_t bytes, void *into) override {
        bytes = Fit(bytes);
        if (bytes && !file.read(file.context, position, into, bytes)) return Status::IOError("a read failed");
        return position += bytes, bytes;
    }
    Result<std::shared_ptr<arrow::Buffer>> Read(int64_t bytes) override {
        ARROW_ASSIGN_OR_RAISE(std::shared_ptr<arrow::Buffer> buffer, arrow::AllocateBuffer(Fit(bytes)));
        ARROW_RETURN_NOT_OK(Read(bytes, buffer->mutable_data()));
        return buffer;
    }
};

int64_t rows_at_once(int64_t rows, int64_t bytes) {
    const int64_t fitting = batch_bytes / (bytes / std::max<int64_t>(rows, 1) + 1) + 1;
    return std::max(fitting, std::min(fewest_rows, 16 * fitting));
}

/* Notes in the heading what the type holds, and gives what to cast it to. */
TypePtr classify(const arrow::DataType &type, pt_typed_heading &heading) {
    const auto as = [&](pt_value_type value, const TypePtr &target) { return heading.type = value, target; };
    const auto counting = [&](arrow::TimeUnit::type unit) {
        return pt_value_type(PT_VALUE_SECONDS + int(unit));
    };
    const Type::type id = type.id();
    if (id == Type::EXTENSION)
        return classify(*static_cast<const arrow::ExtensionType &>(type).storage_type(), heading);
    if (id == Type::DICTIONARY) {
        heading.is_dictionary = !heading.is_list;
        return classify(*static_cast<const arrow::DictionaryType &>(type).value_type(), heading);
    }
    if ((arrow::is_list(id) || arrow::is_list_view(id)) && !std::exchange(heading.is_list, true)) {
        TypePtr item = classify(*type.field(0)->type(), heading);
        if (heading.is_string) heading.type = PT_VALUE_NAMES;
        if (heading.type == PT_VALUE_TEXT) item = as(PT_VALUE_DOUBLE, arrow::float64());
        return heading.type < PT_VALUE_SECONDS ? arrow::large_list(item) : as(PT_VALUE_UNREADABLE, nullptr);
    }
    heading.is_string =
        arrow::is_base_binary_like(id) || arrow::is_binary_view_like(id) || id == Type::FIXED_SIZE_BINARY;
    if (heading.is_string) return as(PT_VALUE_TEXT, arrow::large_binary());
    if (arrow::is_decimal(id) || id == Type::NA) return as(PT_VALUE_TEXT, arrow::large_utf8());
    if (id == Type::UINT64) return as(PT_VALUE_UINT64, arrow::uint64());
    if (arrow::is_integer(id) || id == Type::BOOL) return as(PT_VALUE_INT64, arrow::int64());
    if (id == Type::DOUBLE) return as(PT_VALUE_DOUBLE, arrow::float64());
    if (arrow::is_floating(id)) return as(PT_VALUE_FLOAT, arrow::float32());
    if (id == Type::DATE32 || id == Type::DATE64)
        return as(PT_VALUE_SECONDS, arrow::timestamp(arrow::TimeUnit::SECOND));
    if (id == Type::TIMESTAMP)
        return as(counting(static_cast<const arrow::TimestampType &>(type).unit()), arrow::int64());
    return as(PT_VALUE_UNREADABLE, nullptr);
}

Result<std::shared_ptr<arrow::Schema>> open_parquet(pt_arrow_reader &reader,
                                                    const std::shared_ptr<Input> &input) {
    const std::shared_ptr<parquet::FileMetaData> metadata = parquet::ReadMetaData(input);
    parquet::ReaderProperties pages;
    pages.enable_buffered_stream(); /* rather than read a row group whole */
    pages.set_buffer_size(
        std::clamp<int64_t>(buffer_bytes / (metadata->num_columns() + 1), 1 << 14, 1 << 22));
    pages.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties arrays;
    arrays.set_pre_buffer(false);
    arrays.set_coerce_int96_timestamp_unit(
        arrow::TimeUnit::MICRO); /* in nanoseconds, the year 9999 would wrap */
    arrays.set_arrow_extensions_enabled(true);
    arrays.set_batch_size(first_rows);
    reader.rows = metadata->num_rows();
    parquet::arrow::FileReaderBuilder builder;
    ARROW_RETURN_NOT_OK(builder.Open(input, pages, metadata));
    ARROW_ASSIGN_OR_RAISE(reader.parquet, builder.properties(arrays)->Build());
    std::shared_ptr<arrow::Schema> schema;
    ARROW_RETURN_NOT_OK(reader.parquet->GetSchema(&schema));
    return schema;
}

Result<std::shared_ptr<arrow::Schema>> open_ipc(pt_arrow_reader &reader,
                                                const std::shared_ptr<Input> &input) {
    arrow::ipc::IpcReadOptions options;
    options.use_threads = false;
    if (input->file.format == PT_ARROW_STREAM) {
        ARROW_ASSIGN_OR_RAISE(reader.batches, arrow::ipc::RecordBatchStreamReader::Open(input, options));
    } else {
        ARROW_ASSIGN_OR_RAISE(auto file, arrow::ipc::RecordBatchFileReader::Open(input, options));
        if (file->schema()->HasMetadata()) {
            ARROW_ASSIGN_OR_RAISE(reader.rows, file->CountRows());
        }
        const auto next = [file, i = 0]() mutable -> Result<std::shared_ptr<arrow::RecordBatch>> {
            return i < file->num_record_batches() ? file->ReadRecordBatch(i++) : nullptr;
        };
        ARROW_ASSIGN_OR_RAISE(reader.batches, arrow::RecordBatchReader::MakeFromIterator(
                                                  arrow::MakeFunctionIterator(next), file->schema()));
    }
    return reader.batches->schema();
}

const char *note(pt_arrow_reader &reader, const std::shared_ptr<const arrow::KeyValueMetadata> &notes,
                 const char *key) {
    return notes && notes->Contains(key) ? reader.texts.emplace_back(*notes->Get(key)).c_str() : nullptr;
}

bool open_reader(pt_arrow_input file, pt_arrow_reader **out, pt_typed_schema *found, pt_arrow_message *why) {
    return pt_guard(why, [&] {
        pt_arrow_reader &reader = *(*out = new pt_arrow_reader);
        const auto input = std::make_shared<Input>(file);
        ARROW_ASSIGN_OR_RAISE(auto schema, file.format == PT_PARQUET ? open_parquet(reader, input)
                                                                     : open_ipc(reader, input));
        for (const auto &field : schema->fields()) {
            pt_typed_heading &heading = reader.headings.emplace_back();
            heading.name = reader.texts.emplace_back(field->name()).c_str();
            heading.type_name = reader.texts.emplace_back(field->type()->ToString()).c_str();
            reader.targets.push_back(classify(*field->type(), heading));
            /* Arrow does not know it, and what stores it may mean nothing, as the number of a period does. */
            const char *extension = note(reader, field->metadata(), "ARROW:extension:name");
            if (extension && field->type()->id() != Type::EXTENSION && !heading.is_string)
                heading.type = PT_VALUE_UNREADABLE, heading.type_name = extension;
        }
        *found = {reader.headings.data(), reader.headings.size(), note(reader, schema->metadata(), "pandas"),
                  reader.rows};
        return Status::OK();
    });
}

struct Batch {
    std::vector<pt_typed_column> columns;
    std::vector<ArrayPtr> arrays;
};

template <typename Array> const Array &keep(Batch &batch, const ArrayPtr &array) {
    return static_cast<const Array &>(*batch.arrays.emplace_back(array));
}

Result<ArrayPtr> join_names(const arrow::LargeListArray &lists) {
    const auto &names = static_cast<const arrow::LargeBinaryArray &>(*lists.values());
    arrow::LargeBinaryBuilder joined;
    std::string row;
    for (int64_t r = 0; r < lists.length(); r++, row.clear()) {
        for (int64_t i = lists.value_offset(r); i < lists.value_offset(r + 1); i++)
            if (names.IsValid(i)) row.append(names.GetView(i)).push_back('\0');
        ARROW_RETURN_NOT_OK(joined.Append(row));
    }
    return joined.Finish();
}

Result<ArrayPtr> spell_uuids(const arrow::FixedSizeBinaryArray &uuids) {
    arrow::LargeBinaryBuilder spelled;
    for (const std::optional<std::string_view> uuid : uuids) {
        std::string text = uuid ? arrow::internal::AsciiToLower(arrow::HexEncode(*uuid)) : "";
        for (size_t dash = 8; uuid && dash < 24; dash += 5) text.insert(dash, 1, '-');
        ARROW_RETURN_NOT_OK(spelled.Append(text));
    }
    return spelled.Finish();
}

/* A null among the numbers of a list becomes NaN. */
Result<ArrayPtr> fill_nulls(const ArrayPtr &items) {
    ARROW_ASSIGN_OR_RAISE(ArrayPtr doubles, arrow::compute::Cast(*items, arrow::float64()));
    ARROW_ASSIGN_OR_RAISE(doubles, doubles->CopyTo(arrow::default_cpu_memory_manager()));
    for (int64_t i = 0; i < items->length(); i++)
        if (items->IsNull(i)) doubles->data()->GetMutableValues<double>(1)[i] = NAN;
    return doubles;
}

/* A dictionary is cast before it is decoded, since Arrow cannot decode one of string views, as Polars has. */
TypePtr with_dictionaries(const arrow::DataType &type, const TypePtr &target) {
    if (type.id() == Type::DICTIONARY) return arrow::dictionary(arrow::int32(), target);
    return type.num_fields()
               ? arrow::large_list(with_dictionaries(*type.field(0)->type(), target->field(0)->type()))
               : target;
}

Status add_column(Batch &batch, ArrayPtr array, const TypePtr &target, pt_typed_column &column) {
    if (array->type_id() == Type::EXTENSION) {
        const auto &extended = keep<arrow::ExtensionArray>(batch, array);
        array = extended.storage();
        if (extended.extension_type()->extension_name() == "arrow.uuid") {
            ARROW_ASSIGN_OR_RAISE(array, spell_uuids(keep<arrow::FixedSizeBinaryArray>(batch, array)));
        }
    }
    for (const TypePtr &type : {with_dictionaries(*array->type(), target), target})
        if (!array->type()->Equals(type)) {
            ARROW_ASSIGN_OR_RAISE(array, arrow::compute::Cast(*array, type));
        }
    column.valid = keep<arrow::Array>(batch, array).null_count() ? array->null_bitmap_data() : nullptr;
    column.first_bit = array->offset();
    if (column.type == PT_VALUE_NAMES) {
        ARROW_ASSIGN_OR_RAISE(array, join_names(keep<arrow::LargeListArray>(batch, array)));
    } else if (array->type_id() == Type::LARGE_LIST) {
        column.offsets = keep<arrow::LargeListArray>(batch, array).raw_value_offsets();
        array = keep<arrow::LargeListArray>(batch, array).values();
        if (array->null_count()) {
            ARROW_ASSIGN_OR_RAISE(array, fill_nulls(array));
            column.type = PT_VALUE_DOUBLE;
        }
    }
    const arrow::ArrayData &data = *keep<arrow::Array>(batch, array).data();
    const bool is_text = column.type <= PT_VALUE_NAMES;
    column.item_bytes = is_text ? 1 : array->type()->byte_width();
    if (is_text) column.offsets = data.GetValues<int64_t>(1);
    column.values =
        is_text ? data.GetValues<char>(2, 0) : data.GetValues<char>(1, data.offset * column.item_bytes);
    return Status::OK();
}

void list_leaves(const parquet::arrow::SchemaField &field, std::vector<int> &leaves) {
    if (field.is_leaf()) leaves.push_back(field.column_index);
    for (const auto &child : field.children) list_leaves(child, leaves);
}

/* Parquet reads only the columns that are wanted. */
Status advance(pt_arrow_reader &reader, const bool *wanted) {
    if (!reader.batches) {
        std::vector<int> groups(reader.parquet->num_row_groups()), leaves;
        for (size_t g = 0; g < groups.size(); g++) groups[g] = int(g);
        for (size_t c = 0; c < reader.headings.size(); c++)
            if (wanted[c]) list_leaves(reader.parquet->manifest().schema_fields[c], leaves);
        ARROW_ASSIGN_OR_RAISE(reader.batches, reader.parquet->GetRecordBatchReader(groups, leaves));
    }
    while (!reader.current || reader.taken >= reader.current->num_rows()) {
        reader.current.reset();
        ARROW_RETURN_NOT_OK(reader.batches->ReadNext(&reader.current));
        if (!reader.current) break;
        ARROW_RETURN_NOT_OK(reader.parquet ? reader.current->Validate() : reader.current->ValidateFull());
        reader.taken = 0;
        const int64_t rows = reader.current->num_rows();
        reader.rows_at_once = rows_at_once(rows, arrow::util::TotalBufferSize(*reader.current));
        if (reader.parquet) reader.parquet->set_batch_size(std::min(reader.rows_at_once, 16 * (rows + 1)));
    }
    return Status::OK();
}

void release(pt_typed_batch *batch) {
    delete static_cast<Batch *>(std::exchange(*batch, {}).owner);
}

bool next(pt_arrow_reader *reader, const bool *wanted, pt_typed_batch *out, pt_arrow_message *why) {
    release(out);
    return pt_guard(why, [&] {
        ARROW_RETURN_NOT_OK(advance(*reader, wanted));
        if (!reader->current) return Status::OK();
        const auto rows = reader->current->Slice(reader->taken, reader->rows_at_once);
        reader->taken += rows->num_rows();
        Batch &batch = *static_cast<Batch *>(out->owner = new Batch);
        for (size_t c = 0, read = 0; c < reader->headings.size(); read += wanted[c++]) {
            const pt_typed_heading &heading = reader->headings[c];
            pt_typed_column &column = batch.columns.emplace_back();
            column.type = heading.type;
            const Status status = wanted[c] ? add_column(batch, rows->column(int(reader->parquet ? read : c)),
                                                         reader->targets[c], column)
                                            : Status::OK();
            if (!status.ok())
                return Status::Invalid("column ", heading.name, ", of the type ", heading.type_name, ": ",
                                       status.message());
        }
        out->rows = rows->num_rows();
        out->columns = batch.columns.data();
        return Status::OK();
    });
}

} // namespace

extern "C" __attribute__((visibility("default"))) const pt_arrow_reading pontis_arrow_reading = {
    .open = open_reader, .next = next, .release = release, .close = [](pt_arrow_reader *reader) {
        delete reader;
    }};
