#include "trainer/checkpoint/ids.h"

#include <xxhash.h>

#include "common/io/file.h"
#include "trainer/inputs/live_nodes.h"
#include "trainer/variables/rows.h"

#define MAGIC "PONTISID"
#define NODES_AT_ONCE 4096
#define SORTING_BYTES ((size_t)32 << 20)

enum { FIRST_VERSION = 1, WITH_HOLES };

typedef struct {
    char magic[8];
    uint64_t version, key, count;
} file_header;

static pt_path path_of(const char *folder, uint64_t key) {
    char name[32];
    snprintf(name, sizeof name, "nodes-%016" PRIx64 ".ids", key);
    return pt_path_join(folder, name);
}

static pontis_error *write_hashed(pt_output *output, XXH3_state_t *hash, const void *data, size_t bytes) {
    XXH3_64bits_update(hash, data, bytes);
    return pt_output_write(output, data, bytes);
}

/* Those of the handles up to the last of `nodes`, from *next on. A hole has an empty id. */
static pontis_error *list_ids(const uint64_t *nodes, const pontis_result *ids, uint64_t *next,
                              pt_buffer *out) {
    const uint64_t *offsets = pontis_result_offsets(ids);
    pontis_error *err = NULL;
    out->size = 0;
    for (size_t i = 0; !err && i < pontis_result_rows(ids); i++, ++*next) {
        for (; !err && *next < nodes[i]; ++*next) err = pt_buffer_append(out, "", 1);
        if (!err)
            err = pt_buffer_append(out, (const char *)pontis_result_values(ids) + offsets[i],
                                   offsets[i + 1] - offsets[i]);
    }
    return err;
}

static pontis_error *write_ids(pontis_graph *graph, pt_output *output, XXH3_state_t *hash) {
    file_header header = {.version = pontis_graph_version(graph) ? WITH_HOLES : FIRST_VERSION,
                          .key = pt_graph_key(pt_graph_id_of(graph)),
                          .count = pontis_graph_node_limit(graph)};
    memcpy(header.magic, MAGIC, sizeof header.magic);
    XXH3_64bits_reset(hash);
    pt_live_nodes all;
    pontis_result *ids = NULL;
    pt_buffer text = {0};
    uint64_t next = 0;
    pontis_error *err = pt_live_nodes_find(graph, &all);
    if (!err) err = pontis_result_new(&ids);
    if (!err) err = write_hashed(output, hash, &header, sizeof header);
    for (uint64_t first = 0; !err && first < all.count; first += NODES_AT_ONCE) {
        uint64_t nodes[NODES_AT_ONCE];
        const size_t count = PT_MIN(NODES_AT_ONCE, all.count - first);
        pt_live_nodes_read(&all, first, count, nodes);
        err = pontis_node_ids(graph, nodes, count, ids);
        if (!err) err = list_ids(nodes, ids, &next, &text);
        if (!err) err = write_hashed(output, hash, text.data, text.size);
    }
    for (; !err && next < header.count; next++) err = write_hashed(output, hash, "", 1);
    pt_buffer_free(&text);
    pontis_result_free(ids);
    pt_live_nodes_free(&all);
    const uint64_t checksum = XXH3_64bits_digest(hash);
    return err ? err : pt_output_write(output, &checksum, sizeof checksum);
}

pontis_error *pt_node_ids_write(const char *folder, pontis_graph *graph, bool replace) {
    const pt_path path = path_of(folder, pt_graph_key(pt_graph_id_of(graph)));
    XXH3_state_t *hash = XXH3_createState();
    pt_output *output = NULL;
    pontis_error *err = hash ? pt_folder_make(folder) : pt_out_of_memory();
    const bool is_needed = replace || pt_path_inspect(path.text, &err) == PT_PATH_ABSENT;
    if (!err && is_needed) {
        err = pt_output_create(path.text, &output);
        if (!err) err = write_ids(graph, output, hash);
        if (!err) err = pt_output_publish(output);
    }
    pt_output_close(output);
    XXH3_freeState(hash);
    return err;
}

static pontis_error *remove_if_outdated(void *context, const char *name) {
    const pt_checkpoint_index *index = context;
    char digits[17] = "";
    int length = 0;
    if (sscanf(name, "nodes-%16[0-9a-f].ids%n", digits, &length) != 1 || !length || name[length]) return NULL;
    const uint64_t key = strtoull(digits, NULL, 16);
    bool is_used = key == pt_graph_key(index->graph);
    for (size_t i = 0; i < pt_index_count(index); i++)
        is_used |= key == pt_checkpoint_at(index, i)->graph_key;
    return is_used ? NULL : pt_path_remove(pt_path_join(index->folder.text, name).text);
}

pontis_error *pt_node_ids_prune(const pt_checkpoint_index *index) {
    return pt_folder_list(index->folder.text, remove_if_outdated, (void *)index);
}

typedef struct {
    const char *next, *end;
    uint64_t count;
} id_reader;

static pontis_error *begin_reading(pt_input *input, uint64_t key, id_reader *out) {
    const uint64_t size = pt_input_size(input);
    const char *bytes = NULL;
    file_header header;
    uint64_t checksum = 0;
    if (size <= sizeof header + sizeof checksum) return PT_ERROR(PT_EDATA, "truncated");
    pontis_error *err = pt_input_map(input, (const void **)&bytes);
    if (err) return err;
    const char *end = bytes + size - sizeof checksum;
    memcpy(&header, bytes, sizeof header);
    memcpy(&checksum, end, sizeof checksum);
    if (checksum != XXH3_64bits(bytes, size - sizeof checksum))
        return PT_ERROR(PT_EDATA, "damaged: its checksum is wrong");
    if (memcmp(header.magic, MAGIC, sizeof header.magic) != 0 || header.version < FIRST_VERSION ||
        header.version > WITH_HOLES || header.key != key || end[-1])
        return PT_ERROR(PT_EDATA, "not the ids of that build, in version 1 or 2 of the format");
    *out = (id_reader){bytes + sizeof header, end, header.count};
    return NULL;
}

static pontis_error *add_pair(pt_sorter *pairs, uint64_t handle, uint64_t saved_handle) {
    char *data = NULL;
    pontis_error *err =
        pt_sorter_add(pairs, 0, 0, (pt_sort_key){pt_slice_of(handle), handle}, sizeof saved_handle, &data);
    if (!err) memcpy(data, &saved_handle, sizeof saved_handle);
    return err;
}

uint64_t pt_lost_node_key(const char *id) {
    return XXH3_64bits(id, strlen(id)) | UINT64_C(1) << 63;
}

static pontis_error *match_ids(pt_node_matches *matches, id_reader *reader, pontis_graph *graph) {
    pontis_result *found = NULL;
    pontis_error *err = pontis_result_new(&found);
    uint64_t handle = 0;
    while (!err && reader->next < reader->end) {
        const char *ids[NODES_AT_ONCE];
        uint64_t saved_handles[NODES_AT_ONCE];
        size_t count = 0;
        for (; count < NODES_AT_ONCE && reader->next < reader->end;
             reader->next += strlen(reader->next) + 1) {
            const uint64_t own = handle++;
            if (!*reader->next) continue;
            ids[count] = reader->next;
            saved_handles[count++] = own;
        }
        err = pontis_find_nodes(graph, ids, count, found);
        for (size_t i = 0; !err && i < count; i++) {
            const bool is_lost = pontis_result_status(found)[i] != PONTIS_ROW_OK;
            matches->survivors += !is_lost;
            if (!is_lost || matches->keeps_lost)
                err = add_pair(matches->pairs,
                               is_lost ? pt_lost_node_key(ids[i]) : pontis_result_nodes(found)[i],
                               saved_handles[i]);
        }
        matches->saved_nodes += count;
    }
    pontis_result_free(found);
    return err || handle == reader->count
               ? err
               : PT_ERROR(PT_EDATA, "damaged: it has %" PRIu64 " ids for %" PRIu64 " nodes", handle,
                          reader->count);
}

pontis_error *pt_node_matches_find(pt_node_matches *matches, const char *folder, uint64_t graph_key,
                                   pontis_graph *graph, uint64_t kept_key) {
    const pt_path path = path_of(folder, graph_key);
    pt_input *input = NULL;
    id_reader reader = {0};
    pontis_error *err = pt_input_open(path.text, &input);
    if (!err) err = pt_error_prefix(begin_reading(input, graph_key, &reader), "%s", path.text);
    if (!err) err = pt_scratch_open(pt_temporary_folder(), SORTING_BYTES, &matches->scratch);
    const pt_sorter_settings sorting = {
        .scratch = matches->scratch, .buckets = 1, .lanes = 1, .lane_bytes = SORTING_BYTES};
    if (!err) err = pt_sorter_new(sorting, &matches->pairs);
    if (!err) err = add_pair(matches->pairs, kept_key, kept_key);
    if (!err) err = pt_error_prefix(match_ids(matches, &reader, graph), "%s", path.text);
    if (!err) err = pt_sorter_finish(matches->pairs, NULL);
    pt_input_close(input);
    return pt_error_prefix(err, "matching the model's node ids with this build's");
}

void pt_node_matches_free(pt_node_matches *matches) {
    pt_sorter_free(matches->pairs);
    pt_scratch_close(matches->scratch);
    *matches = (pt_node_matches){0};
}
