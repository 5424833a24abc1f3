/* A header and the sections, each at a multiple of a cache line, in whole blocks. Then the blocks' checksums.
 */
#include "trainer/search/index_file.h"

#include <stdatomic.h>
#include <xxhash.h>

#include "common/base/clock.h"
#include "sampler/index.h"
#include "sampler/random.h"

#define LAYOUT_VERSION 1
#define BLOCK ((size_t)4096)
#define BLOCKS_AT_ONCE 256

typedef struct {
    uint64_t key, stamp, likeness, dim, rows, candidates, linked, text_bytes;
    double longest;
    pt_walk_starts starts;
} file_header;

/* In the order of the hashes, which is a random one. */
typedef struct {
    uint64_t hash; /* of the id; first, for pt_compare_handles() */
    uint32_t row, type;
} id_entry;

enum { HEADER, VALUES, ENTRIES, TEXT_STARTS, TEXT, LINKS, END = LINKS + PT_HNSW_LEVELS };

struct pt_index_file {
    pt_path path;
    pt_input *input;
    const char *bytes;
    size_t blocks, starts[END + 1];
    file_header header;
    pt_vector_set set;
    atomic_bool *is_verified, is_damaged;
};

static void lay_out(const file_header *header, size_t *starts) {
    size_t sizes[END] = {sizeof *header, header->rows * header->dim * sizeof(float),
                         header->rows * sizeof(id_entry), (header->rows + 1) * sizeof(uint64_t),
                         header->text_bytes};
    for (size_t level = 0; level < PT_HNSW_LEVELS; level++)
        sizes[LINKS + level] = pt_hnsw_level_size(header->linked, level) * sizeof(pt_hnsw_links);
    starts[0] = 0;
    for (size_t i = 0; i < END; i++) starts[i + 1] = pt_round_up(starts[i] + sizes[i], PT_CACHE_LINE);
}

static uint64_t checksum_of(const char *block, uint64_t stamp, size_t number) {
    return XXH3_64bits_withSeed(block, BLOCK, stamp + number);
}

static uint64_t hash_of(const char *id) {
    return XXH3_64bits(id, strlen(id));
}

typedef struct {
    pt_output *output;
    uint64_t stamp, written;
    pt_buffer pending, checksums;
    pontis_error *err; /* the first, after which nothing is written */
} block_writer;

static void flush(block_writer *out) {
    const size_t bytes = out->pending.size / BLOCK * BLOCK;
    char *pending = out->pending.data;
    for (size_t at = 0; !out->err && at < bytes; at += BLOCK) {
        const uint64_t sum = checksum_of(pending + at, out->stamp, out->checksums.size / sizeof sum);
        out->err = pt_buffer_append(&out->checksums, &sum, sizeof sum);
    }
    if (!out->err) out->err = pt_output_write(out->output, pending, bytes);
    if (!out->err && bytes) memmove(pending, pending + bytes, out->pending.size -= bytes);
}

static void put(block_writer *out, const void *data, size_t bytes) {
    for (size_t at = 0; !out->err && at < bytes; at += BLOCK) {
        out->err = pt_buffer_append(&out->pending, (const char *)data + at, PT_MIN(BLOCK, bytes - at));
        if (out->pending.size >= BLOCKS_AT_ONCE * BLOCK) flush(out);
    }
    out->written += bytes;
}

static void pad(block_writer *out, size_t multiple) {
    static const char zeros[BLOCK];
    put(out, zeros, pt_round_up(out->written, multiple) - out->written);
}

pontis_error *pt_index_file_write(pt_output *output, uint64_t key, const pt_vector_set *set,
                                  const pt_index_row *rows, size_t count) {
    file_header header = {.key = pt_subkey(key, LAYOUT_VERSION),
                          .stamp = pt_subkey(key, (uint64_t)pt_wall_micros()),
                          .likeness = set->likeness,
                          .dim = set->dim,
                          .rows = count,
                          .candidates = set->count,
                          .linked = set->linked,
                          .longest = set->longest,
                          .starts = *set->starts};
    id_entry *entries = calloc(count, sizeof *entries);
    if (!entries) return pt_out_of_memory();
    for (size_t i = 0; i < count; i++) {
        entries[i] = (id_entry){hash_of(rows[i].id), (uint32_t)i, rows[i].type};
        header.text_bytes += strlen(rows[i].id) + 1;
    }
    qsort(entries, count, sizeof *entries, pt_compare_handles);
    block_writer out = {.output = output, .stamp = header.stamp};
    put(&out, &header, sizeof header);
    pad(&out, PT_CACHE_LINE);
    for (size_t i = 0; i < count; i++) put(&out, rows[i].values, set->dim * sizeof(float));
    pad(&out, PT_CACHE_LINE);
    put(&out, entries, count * sizeof *entries);
    pad(&out, PT_CACHE_LINE);
    for (uint64_t i = 0, start = 0; i <= count; i++) {
        put(&out, &start, sizeof start);
        start += i < count ? strlen(rows[i].id) + 1 : 0;
    }
    pad(&out, PT_CACHE_LINE);
    for (size_t i = 0; i < count; i++) put(&out, rows[i].id, strlen(rows[i].id) + 1);
    pad(&out, PT_CACHE_LINE);
    for (size_t level = 0; level < PT_HNSW_LEVELS; level++)
        put(&out, set->links[level], pt_hnsw_level_size(set->linked, level) * sizeof(pt_hnsw_links));
    pad(&out, BLOCK);
    flush(&out);
    if (!out.err) out.err = pt_output_write(output, out.checksums.data, out.checksums.size);
    pt_buffer_free(&out.pending);
    pt_buffer_free(&out.checksums);
    free(entries);
    return out.err;
}

static pontis_error *damaged(pt_index_file *file) {
    file->is_damaged = true;
    return PT_ERROR(PT_EDATA, "%s is damaged", file->path.text);
}

static pontis_error *verify(void *context, const void *start, size_t bytes) {
    pt_index_file *file = context;
    const size_t offset = (size_t)((const char *)start - file->bytes);
    const uint64_t *checksums = (const uint64_t *)(file->bytes + file->blocks * BLOCK);
    for (size_t block = offset / BLOCK; block * BLOCK < offset + bytes; block++) {
        if (atomic_load_explicit(&file->is_verified[block], memory_order_relaxed)) continue;
        if (checksum_of(file->bytes + block * BLOCK, file->header.stamp, block) != checksums[block])
            return damaged(file);
        atomic_store_explicit(&file->is_verified[block], true, memory_order_relaxed);
    }
    return NULL;
}

/* Copies `count` items of a section, from `first` on. */
static pontis_error *read_items(pt_index_file *file, size_t section, size_t first, size_t count, size_t size,
                                void *into) {
    const size_t items = (file->starts[section + 1] - file->starts[section]) / size;
    if (first > items || count > items - first) return damaged(file);
    const char *start = file->bytes + file->starts[section] + first * size;
    memcpy(into, start, count * size);
    return verify(file, start, count * size);
}

static pontis_error *read_header(pt_index_file *file, uint64_t key) {
    const size_t size = pt_input_size(file->input);
    file->blocks = size / (BLOCK + sizeof(uint64_t));
    if (!size || size % (BLOCK + sizeof(uint64_t))) return damaged(file);
    pontis_error *err = pt_input_map(file->input, (const void **)&file->bytes);
    if (err) return err;
    file->is_verified = calloc(file->blocks, sizeof *file->is_verified);
    if (!file->is_verified) return pt_out_of_memory();
    const file_header *header = memcpy(&file->header, file->bytes, sizeof *header);
    err = verify(file, file->bytes, sizeof *header);
    if (err) return err;
    if (header->key != pt_subkey(key, LAYOUT_VERSION))
        return PT_ERROR(PT_EMISMATCH, "%s is of another export, graph or version", file->path.text);
    if (!header->dim || header->rows > size / sizeof(float) / header->dim || header->text_bytes > size ||
        !header->candidates || header->candidates > header->rows || header->linked > header->candidates)
        return damaged(file);
    lay_out(header, file->starts);
    return pt_ceil_div(file->starts[END], BLOCK) == file->blocks ? NULL : damaged(file);
}

pontis_error *pt_index_file_open(const char *path, uint64_t key, pt_index_file **out) {
    *out = NULL;
    pt_index_file *file = calloc(1, sizeof *file);
    if (!file) return pt_out_of_memory();
    file->path = pt_path_of(path);
    pontis_error *err = pt_input_open(path, &file->input);
    if (!err) err = read_header(file, key);
    const file_header *header = &file->header;
    uint8_t *states = err ? NULL : calloc(header->candidates, 1);
    if (!states) {
        pt_index_file_close(file);
        return err ? err : pt_out_of_memory();
    }
    file->set = (pt_vector_set){.dim = header->dim,
                                .count = header->candidates,
                                .linked = header->linked,
                                .likeness = (pt_likeness)header->likeness,
                                .longest = header->longest,
                                .rows = (float *)(file->bytes + file->starts[VALUES]),
                                .starts = &header->starts,
                                .states = states,
                                .verify = verify,
                                .context = file};
    for (size_t level = 0; level < PT_HNSW_LEVELS; level++)
        file->set.links[level] = (pt_hnsw_links *)(file->bytes + file->starts[LINKS + level]);
    *out = file;
    return NULL;
}

void pt_index_file_close(pt_index_file *file) {
    if (!file) return;
    pt_input_close(file->input);
    free(file->set.states);
    free((void *)file->is_verified);
    free(file);
}

const pt_vector_set *pt_index_file_set(const pt_index_file *file) {
    return &file->set;
}

uint64_t pt_index_file_stamp(const pt_index_file *file) {
    return file->header.stamp;
}

bool pt_index_file_is_damaged(const pt_index_file *file) {
    return file->is_damaged;
}

pontis_error *pt_index_file_id(pt_index_file *file, uint64_t row, const char **id) {
    uint64_t ends[2] = {0};
    pontis_error *err = read_items(file, TEXT_STARTS, row, 2, sizeof *ends, ends);
    if (err) return err;
    if (ends[0] >= ends[1] || ends[1] > file->header.text_bytes) return damaged(file);
    const size_t bytes = ends[1] - ends[0];
    *id = file->bytes + file->starts[TEXT] + ends[0];
    return (*id)[bytes - 1] ? damaged(file) : verify(file, *id, bytes);
}

pontis_error *pt_index_file_values(pt_index_file *file, uint64_t row, float *values) {
    return read_items(file, VALUES, row, 1, file->set.dim * sizeof *values, values);
}

pontis_error *pt_index_file_find(pt_index_file *file, const char *id, uint64_t *row) {
    const uint64_t hash = hash_of(id);
    pontis_error *err = NULL;
    id_entry entry = {0};
    size_t low = 0;
    for (size_t high = file->header.rows; !err && low < high;) {
        const size_t middle = (low + high) / 2;
        err = read_items(file, ENTRIES, middle, 1, sizeof entry, &entry);
        if (entry.hash < hash)
            low = middle + 1;
        else
            high = middle;
    }
    for (*row = PT_ABSENT_ID; !err && *row == PT_ABSENT_ID && low < file->header.rows; low++) {
        const char *own = NULL;
        err = read_items(file, ENTRIES, low, 1, sizeof entry, &entry);
        if (err || entry.hash != hash) break;
        err = pt_index_file_id(file, entry.row, &own);
        if (!err && !strcmp(own, id)) *row = entry.row;
    }
    return err;
}

pontis_error *pt_index_file_sample(pt_index_file *file, uint32_t type, size_t most, uint64_t *rows,
                                   size_t *count) {
    pontis_error *err = NULL;
    *count = 0;
    for (size_t i = 0; !err && *count < most && i < file->header.rows; i++) {
        id_entry entry = {0};
        err = read_items(file, ENTRIES, i, 1, sizeof entry, &entry);
        if (!err && entry.type == type) rows[(*count)++] = entry.row;
    }
    return err;
}
