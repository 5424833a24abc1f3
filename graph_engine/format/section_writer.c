#include "graph_engine/format/section_writer.h"

#include <xxhash.h>

#include "common/base/stop.h"
#include "sampler/fences.h"
#include "sampler/weight_tree.h"

#define PIECE_BYTES ((size_t)256 << 10)
#define SUMMED_AT_ONCE 2048
#define FENCES_AT_ONCE 256

/* Appends the level above `count` float32 or float64 entries, which start at `offset` in `from`. */
static pontis_error *add_level(const pt_spool *from, uint64_t offset, uint64_t count, size_t item_size,
                               unsigned arity, pt_spool *sums) {
    union {
        float weights[SUMMED_AT_ONCE];
        double sums[SUMMED_AT_ONCE];
    } below;
    pontis_error *err = NULL;
    for (uint64_t done = 0; !err && done < count; done += PT_COUNT(below.sums)) {
        const size_t piece = PT_MIN(count - done, PT_COUNT(below.sums));
        double above[SUMMED_AT_ONCE / PT_TREE_ARITY] = {0};
        err = pt_spool_read(from, offset + done * item_size, &below, piece * item_size);
        for (size_t i = 0; !err && i < piece; i++)
            above[i >> __builtin_ctz(arity)] += item_size == sizeof(float) ? below.weights[i] : below.sums[i];
        if (!err) err = pt_spool_append(sums, above, pt_ceil_div(piece, arity) * sizeof *above);
    }
    return err;
}

pontis_error *pt_draft_add_tree(const pt_spool *weights, unsigned arity, pt_spool *sums) {
    const pt_spool *from = weights;
    uint64_t offset = 0, count = pt_spool_size(weights) / sizeof(float);
    pontis_error *err = NULL;
    for (; !err && count > arity; count = pt_ceil_div(count, arity)) {
        const uint64_t level_start = pt_spool_size(sums);
        err = add_level(from, offset, count, from == weights ? sizeof(float) : sizeof(double), arity, sums);
        from = sums;
        offset = level_start;
    }
    return err;
}

pontis_error *pt_draft_add_fences(const pt_spool *times, pt_spool *fences) {
    const pt_spool *from = times;
    uint64_t offset = 0, count = pt_spool_size(times) / sizeof(int64_t);
    int64_t below[FENCES_AT_ONCE * PT_FENCE_STRIDE];
    pontis_error *err = NULL;
    for (; !err && pt_fences_above(count); count = pt_fences_above(count)) {
        const uint64_t level_start = pt_spool_size(fences);
        for (uint64_t done = 0; !err && done < count; done += PT_COUNT(below)) {
            const size_t piece = PT_MIN(count - done, PT_COUNT(below)),
                         taken = pt_ceil_div(piece, PT_FENCE_STRIDE);
            int64_t above[FENCES_AT_ONCE] = {0};
            err = pt_spool_read(from, offset + done * sizeof *below, below, piece * sizeof *below);
            for (size_t i = 0; !err && i < taken; i++) above[i] = below[i * PT_FENCE_STRIDE];
            if (!err)
                err = pt_spool_append(fences, above, pt_round_up(taken, PT_FENCE_STRIDE) * sizeof *above);
        }
        from = fences;
        offset = level_start;
    }
    return err;
}

typedef struct {
    const pt_draft_section *slots;
    pt_buffer head;  /* the header and the table */
    pt_buffer piece; /* what is yet to be written, and room for another piece */
    XXH3_state_t *hasher;
    pt_output *output; /* NULL while checksums are taken */
} file_draft;

static size_t spooled_size(const pt_draft_section *section) {
    return section->item_size ? section->item_size : sizeof(uint64_t);
}

/* In place, which is safe because nothing grows. Returns the bytes that are left. */
PT_INLINE size_t pack(char *items, size_t count, size_t item_size, uint32_t bits, pt_packing packing) {
    char *out = items;
    uint64_t word = 0;
    uint32_t filled = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t code = 0;
        memcpy(&code, items + i * item_size, item_size);
        code = (code - packing.least) >> packing.shift;
        word |= code << filled;
        filled += bits;
        if (filled < 64) continue;
        memcpy(out, &word, sizeof word);
        out += sizeof word;
        filled -= 64;
        word = code >> (bits - filled);
    }
    memcpy(out, &word, pt_ceil_div(filled, 8));
    return (size_t)(out - items) + pt_ceil_div(filled, 8);
}

/* Turns a piece of the spool into a piece of the section. All but the last fill whole bytes. */
static size_t narrow(const pt_draft_section *section, const pt_section_entry *entry, char *piece,
                     size_t bytes, bool is_last) {
    const size_t size = spooled_size(section);
    const bool packed = entry->flags & PT_SECTION_PACKED;
    if (!packed && entry->item_size == size) return bytes;
    const pt_packing packing = {pt_spool_size(&section->spool) / size, section->least, section->shift};
    const uint32_t bits = packed ? (uint32_t)entry->item_size : 32;
    bytes = size == sizeof(uint32_t) ? pack(piece, bytes / size, sizeof(uint32_t), bits, packing)
                                     : pack(piece, bytes / size, sizeof(uint64_t), bits, packing);
    if (!packed || !is_last) return bytes;
    memcpy(piece + bytes, &packing, sizeof packing);
    return bytes + sizeof packing;
}

/* A wide table has thousands of small sections, so writes are gathered. */
static pontis_error *flush(file_draft *file, size_t least) {
    const size_t bytes = file->piece.size;
    if (bytes < least) return NULL;
    file->piece.size = 0;
    return pt_output_write(file->output, file->piece.data, bytes);
}

/* Feeds a section to the output, or else to the hasher. */
static pontis_error *stream_section(file_draft *file, const pt_section_entry *entry) {
    const pt_draft_section *section = &file->slots[pt_column_slot(entry->column, entry->kind)];
    const uint64_t spooled = pt_spool_size(&section->spool);
    pontis_error *err = NULL;
    for (uint64_t done = 0; !err && done < spooled; done += PIECE_BYTES) {
        size_t bytes = PT_MIN(spooled - done, PIECE_BYTES);
        char *piece = (char *)file->piece.data + file->piece.size;
        err = pt_check_stop();
        if (!err) err = pt_spool_read(&section->spool, done, piece, bytes);
        if (err) break;
        bytes = narrow(section, entry, piece, bytes, done + bytes == spooled);
        if (file->output) {
            file->piece.size += bytes;
            err = flush(file, PIECE_BYTES / 2);
        } else {
            XXH3_64bits_update(file->hasher, piece, bytes);
        }
    }
    return err;
}

static pontis_error *add_entry(file_draft *file, size_t slot, bool wide) {
    const pt_draft_section *section = &file->slots[slot];
    const bool of_column = slot >= PT_SECTION_KINDS;
    const size_t column = of_column ? (slot - PT_SECTION_KINDS) / PT_SLOTS_PER_COLUMN : 0,
                 kind =
                     of_column ? pt_column_sections[(slot - PT_SECTION_KINDS) % PT_SLOTS_PER_COLUMN] : slot;
    pt_section_entry entry = {.kind = (uint16_t)kind,
                              .flags = kind < PT_SECTION_TIME_ORDER ? PT_SECTION_REQUIRED : 0,
                              .column = (uint32_t)column,
                              .item_size = section->item_size,
                              .bytes = pt_spool_size(&section->spool)};
    if (section->omitted || !entry.bytes) return NULL;
    if (section->packed) {
        entry.flags |= PT_SECTION_PACKED;
        entry.item_size = pt_bits_for(section->largest);
        entry.bytes =
            pt_ceil_div(entry.bytes / spooled_size(section) * entry.item_size, 8) + sizeof(pt_packing);
    } else if (!section->item_size) {
        entry.item_size = wide || section->largest > UINT32_MAX ? sizeof(uint64_t) : sizeof(uint32_t);
        entry.bytes = entry.bytes / sizeof(uint64_t) * entry.item_size;
    }
    XXH3_64bits_reset(file->hasher);
    pontis_error *err = stream_section(file, &entry);
    entry.checksum = XXH3_64bits_digest(file->hasher);
    return err ? err : pt_buffer_append(&file->head, &entry, sizeof entry);
}

static pt_section_entry *table_of(const file_draft *file) {
    return (pt_section_entry *)((pt_file_header *)file->head.data + 1);
}

static pontis_error *make_head(file_draft *file, size_t slot_count, bool wide, uint32_t partition) {
    pontis_error *err = pt_buffer_resize(&file->head, 1, sizeof(pt_file_header));
    for (size_t slot = 0; !err && slot < slot_count; slot++) err = add_entry(file, slot, wide);
    if (err) return err;
    pt_file_header header = {.version = PT_FILE_VERSION,
                             .partition = partition,
                             .section_count = (file->head.size - sizeof header) / sizeof(pt_section_entry),
                             .file_bytes = file->head.size};
    memcpy(header.magic, PT_FILE_MAGIC, sizeof header.magic);
    for (size_t i = 0; i < header.section_count; i++) {
        pt_section_entry *entry = &table_of(file)[i];
        entry->offset = pt_round_up(header.file_bytes, PT_SECTION_ALIGNMENT);
        header.file_bytes = entry->offset + entry->bytes;
    }
    memcpy(file->head.data, &header, sizeof header);
    return NULL;
}

static pontis_error *write_contents(file_draft *file) {
    static const char gap[PT_SECTION_ALIGNMENT];
    const pt_file_header *header = file->head.data;
    uint64_t written = file->head.size;
    pontis_error *err = pt_output_write(file->output, header, written);
    for (size_t i = 0; !err && i < header->section_count; i++) {
        const pt_section_entry *entry = &table_of(file)[i];
        err = pt_buffer_append(&file->piece, gap, entry->offset - written);
        if (!err) err = stream_section(file, entry);
        written = entry->offset + entry->bytes;
    }
    return err ? err : flush(file, 1);
}

pontis_error *pt_draft_write(const pt_draft_section *slots, size_t slot_count, bool wide, const char *folder,
                             uint32_t partition, pt_partition_entry *entry, pt_output **out) {
    file_draft file = {.slots = slots, .hasher = XXH3_createState()};
    pontis_error *err = file.hasher ? pt_buffer_reserve(&file.piece, 2 * PIECE_BYTES, 1) : pt_out_of_memory();
    if (!err) err = make_head(&file, slot_count, wide, partition);
    if (!err) {
        entry->bytes = ((const pt_file_header *)file.head.data)->file_bytes;
        entry->checksum = XXH3_64bits(file.head.data, file.head.size);
        const pt_path path = pt_path_join(folder, pt_partition_file_name(partition, entry->checksum).text);
        err = pt_output_create(path.text, &file.output);
    }
    if (!err) err = write_contents(&file);
    *out = file.output;
    XXH3_freeState(file.hasher);
    pt_buffer_free(&file.piece);
    pt_buffer_free(&file.head);
    return err;
}
