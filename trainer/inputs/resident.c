#include "trainer/inputs/resident.h"

#include "common/base/log.h"
#include "common/cli/progress.h"
#include "sampler/index.h"
#include "trainer/inputs/dense.h"
#include "trainer/inputs/live_nodes.h"

#define BYTES_AT_ONCE ((size_t)1 << 24)
#define CHUNKS_TO_SPARE 4    /* two are on their way, each with some slack */
#define READS_FOR_EACH_ROW 8 /* that there is room for: enough to tell the frequent nodes from the rest */
/* The host's index counts against the same limit, which so bounds that too. */
#define INDEX_BYTES (sizeof(pt_keyed_row) + PT_MAX_ROW_MAP_OVERHEAD)

typedef struct {
    float *values;
    size_t rows, filled;
} layout_rows;

struct pt_resident_inputs {
    pt_device *device;
    bool is_by_handle; /* it has every node, one layout and no hole, so a handle is a slot */
    pt_row_map slots;  /* otherwise: in the stamps */
    size_t layout_count;
    layout_rows layouts[];
};

const float *pt_resident_rows(const pt_resident_inputs *resident, size_t layout) {
    return resident->layouts[layout].values;
}

size_t pt_resident_find(const pt_resident_inputs *resident, const uint64_t *nodes, size_t count,
                        uint32_t *slots, uint64_t *absent, size_t listed) {
    if (resident->is_by_handle) {
        for (size_t i = 0; i < count; i++) slots[i] = (uint32_t)nodes[i];
        return listed;
    }
    for (size_t i = 0; i < count; i++) {
        const pt_keyed_row *row = pt_row_map_find_next(&resident->slots, nodes + i, count - i);
        slots[i] = row ? (uint32_t)row->stamp : (uint32_t)listed | PT_UPLOADED_SLOT;
        if (!row) absent[listed++] = nodes[i];
    }
    return listed;
}

void pt_resident_free(pt_resident_inputs *resident) {
    if (!resident) return;
    for (size_t g = 0; g < resident->layout_count; g++)
        pt_device_release(resident->device, resident->layouts[g].values, false);
    pt_row_map_free(&resident->slots);
    free(resident);
}

static size_t row_bytes(const pt_input_layout *layout) {
    return (layout->numbers + layout->indicators) * sizeof(float);
}

typedef struct {
    const pt_inputs *inputs;
    const pt_resident_plan *plan;
    pt_resident_inputs *resident;
    pt_live_nodes all;
    uint64_t count;   /* of those to keep */
    pt_buffer chosen; /* their handles; empty if they are all */
    size_t widest;    /* of the layouts' rows, in bytes */
    pt_buffer chunk;
    pt_fetched_inputs fetched;
} loading;

typedef struct {
    uint64_t node, reads;
} popularity;

static int most_read_first(const void *left, const void *right) {
    const popularity *a = left, *b = right;
    return a->reads != b->reads ? (a->reads < b->reads ? 1 : -1) : pt_compare_handles(&a->node, &b->node);
}

/* Room that the sample leaves goes to nodes that it did not reach. */
static pontis_error *choose_most_read(loading *self) {
    pt_row_map reads = {.row_bytes = pt_keyed_row_bytes(0)};
    pt_buffer ranked = {0};
    pontis_error *err =
        self->plan->count_reads(self->plan->context, READS_FOR_EACH_ROW * self->count, &reads);
    bool is_new = false;
    for (uint64_t at = 0, node = 0; !err && reads.count < self->count; at++) {
        pt_live_nodes_read(&self->all, at, 1, &node);
        if (!pt_row_map_get(&reads, node, &is_new)) err = pt_out_of_memory();
    }
    if (!err) err = pt_buffer_resize(&ranked, reads.count, sizeof(popularity));
    if (!err) err = pt_buffer_resize(&self->chosen, self->count, sizeof(uint64_t));
    if (!err) {
        popularity *nodes = ranked.data;
        for (size_t i = 0; i < reads.count; i++)
            nodes[i] = (popularity){pt_row_map_at(&reads, i)->key, pt_row_map_at(&reads, i)->stamp};
        qsort(nodes, reads.count, sizeof *nodes, most_read_first);
        for (size_t i = 0; i < self->count; i++) ((uint64_t *)self->chosen.data)[i] = nodes[i].node;
    }
    pt_buffer_free(&ranked);
    pt_row_map_free(&reads);
    return err;
}

static pontis_error *choose(loading *self, uint64_t bytes) {
    const pt_inputs *inputs = self->inputs;
    const pontis_graph *graph = self->inputs->graph;
    const uint64_t total = self->all.count;
    const bool needs_index = inputs->is_typed || self->all.holes.size;
    uint64_t for_all = needs_index ? total * INDEX_BYTES : 0;
    for (uint32_t type = 0; type < pontis_type_count(graph, PONTIS_NODES); type++) {
        const uint64_t nodes = pontis_graph_count(graph, PONTIS_NODES, type, PONTIS_SPLIT_ANY);
        const size_t own = nodes ? row_bytes(&inputs->layouts[inputs->layout_of_type[type]]) : 0;
        for_all += nodes * own;
        self->widest = PT_MAX(self->widest, own);
    }
    const bool all_fit = for_all <= bytes && total <= PT_UPLOADED_SLOT;
    self->resident->is_by_handle = all_fit && !needs_index;
    self->count = !self->widest ? 0
                  : all_fit     ? total
                                : PT_MIN(bytes / (self->widest + INDEX_BYTES), PT_UPLOADED_SLOT);
    return all_fit || !self->count ? NULL : choose_most_read(self);
}

/* Puts the chosen nodes from `first` on in `chunk`, and gives how many. */
static size_t take_chunk(loading *self, uint64_t first) {
    const size_t count = PT_MIN(self->chunk.size / sizeof(uint64_t), self->count - first);
    if (self->chosen.size)
        memcpy(self->chunk.data, (const uint64_t *)self->chosen.data + first, count * sizeof(uint64_t));
    else
        pt_live_nodes_read(&self->all, first, count, self->chunk.data);
    return count;
}

static pontis_error *make_room(loading *self) {
    const pt_inputs *inputs = self->inputs;
    layout_rows *layouts = self->resident->layouts;
    pontis_result *types = inputs->is_typed ? self->plan->reader->types : NULL;
    pontis_error *err = NULL;
    for (uint64_t first = 0, count = 0; !err && first < self->count; first += count) {
        count = take_chunk(self, first);
        if (types) err = pontis_describe_nodes(inputs->graph, self->chunk.data, count, types);
        for (size_t i = 0; !err && i < count; i++)
            layouts[inputs->layout_of_type[types ? pontis_result_types(types)[i] : 0]].rows++;
    }
    for (size_t g = 0; !err && g < inputs->layout_count; g++) {
        void *values = NULL;
        err = pt_device_allocate(self->plan->device, layouts[g].rows * row_bytes(&inputs->layouts[g]),
                                 "features: lower --device_cache", &values);
        layouts[g].values = values;
    }
    return err;
}

static void load_group(pt_resident_inputs *resident, layout_rows *own, const pt_input_group *group,
                       pt_tape *tape) {
    const pt_tensor *rows = pt_dense_join(group, tape);
    if (tape->error) return;
    pt_device_write(resident->device, own->values + own->filled * rows->cols, rows->values,
                    rows->rows * rows->cols * sizeof(float));
    for (size_t i = 0; !resident->is_by_handle && !tape->error && i < group->count; i++) {
        bool is_new = false;
        pt_keyed_row *row =
            pt_row_map_get(&resident->slots, group->nodes->nodes[pt_group_member(group, i)], &is_new);
        if (row) row->stamp = own->filled + i;
        if (!row) pt_tape_fail(tape, pt_out_of_memory());
    }
    own->filled += group->count;
}

/* As a batch would read them, with nothing resident yet. */
static pontis_error *load_chunk(loading *self, size_t count) {
    const pt_inputs *inputs = self->inputs;
    pt_tape *tape = self->plan->tape;
    const pt_input_nodes nodes = {
        .fetched = &self->fetched, .nodes = self->chunk.data, .count = count, .batch_count = count};
    pt_tape_begin(tape, false);
    pt_tape_fail(tape, pt_inputs_fetch(inputs, nodes.nodes, count, &self->fetched));
    const pt_input_group *groups = pt_input_groups(self->plan->reader, &nodes, tape);
    for (size_t g = 0; groups && g < inputs->layout_count; g++)
        if (groups[g].count && groups[g].layout->numbers)
            load_group(self->resident, &self->resident->layouts[g], &groups[g], tape);
    return pt_tape_end(tape);
}

static pontis_error *load_chosen(loading *self, uint64_t spare_bytes) {
    const size_t chunk_bytes = PT_MIN(BYTES_AT_ONCE, spare_bytes / CHUNKS_TO_SPARE + 1);
    pontis_error *err =
        pt_buffer_resize(&self->chunk, pt_ceil_div(chunk_bytes, self->widest), sizeof(uint64_t));
    if (!err) err = pt_fetched_inputs_init(&self->fetched, self->inputs);
    if (!err) err = make_room(self);
    pt_progress progress;
    pt_progress_start(&progress, "uploading features", "nodes", self->count);
    for (uint64_t first = 0, count = 0; !err && first < self->count; first += count) {
        count = take_chunk(self, first);
        err = load_chunk(self, count);
        pt_progress_add(&progress, count, NULL);
    }
    pt_progress_finish(&progress);
    return err;
}

pontis_error *pt_resident_load(pt_inputs *inputs, const pt_resident_plan *plan) {
    if (!inputs->layout_count) return NULL;
    loading self = {.inputs = inputs,
                    .plan = plan,
                    .resident =
                        calloc(1, sizeof *self.resident + inputs->layout_count * sizeof(layout_rows))};
    if (!self.resident) return pt_out_of_memory();
    self.resident->device = plan->device;
    self.resident->slots.row_bytes = pt_keyed_row_bytes(0);
    self.resident->layout_count = inputs->layout_count;
    pontis_error *err = pt_live_nodes_find(inputs->graph, &self.all);
    if (!err) err = choose(&self, plan->bytes);
    if (!err && self.count) err = load_chosen(&self, plan->spare_bytes);
    if (!err && self.widest)
        pt_log(PT_LOG_INFO, "the device keeps the features of %s of the %s nodes",
               pt_count_text(self.count).text, pt_count_text(self.all.count).text);
    if (!err && self.count)
        inputs->resident = self.resident;
    else
        pt_resident_free(self.resident);
    pt_fetched_inputs_free(&self.fetched, inputs);
    pt_buffer_free(&self.chunk);
    pt_buffer_free(&self.chosen);
    pt_live_nodes_free(&self.all);
    return err;
}
