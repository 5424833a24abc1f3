#include "trainer/variables/lookups.h"

static const pt_table_spec *spec_of(const pt_lookups *lookups, uint32_t table) {
    return (const pt_table_spec *)lookups->variables->weights->tables.data + table;
}

static pt_lookup *add(pt_lookups *lookups, uint32_t table, const uint64_t *keys, size_t count,
                      bool in_place) {
    pt_tape *tape = lookups->tape;
    const pt_table_spec *spec = spec_of(lookups, table);
    float *values = in_place ? NULL : pt_tape_alloc(tape, count, spec->width * sizeof *values);
    const void **addresses = in_place ? (const void **)pt_tape_alloc(tape, count, sizeof *addresses) : NULL;
    uint64_t *stamps = pt_tape_alloc(tape, count, sizeof *stamps);
    pt_lookup *lookup = pt_tape_alloc(tape, 1, sizeof *lookup);
    if (!lookup) return NULL;
    *lookup = (pt_lookup){
        .older = lookups->newest,
        .read = {.table = table, .count = count, .keys = keys, .values = values, .stamps = stamps},
        .addresses = addresses,
        .needs_gradient = tape->training && spec->kind == PT_TABLE_LEARNED,
        .rows = &tape->empty};
    lookups->newest = lookup;
    lookups->waiting++;
    return lookup;
}

pt_lookup *pt_lookups_add(pt_lookups *lookups, uint32_t table, const uint64_t *keys, size_t count) {
    return add(lookups, table, keys, count, false);
}

/* The store does not change until the push, which comes after the batch. */
pt_lookup *pt_lookups_add_scattered(pt_lookups *lookups, uint32_t table, const uint64_t *keys, size_t count) {
    return add(lookups, table, keys, count, lookups->variables->own_store != NULL);
}

static pt_tensor *rows_of(const pt_lookups *lookups, const pt_lookup *lookup) {
    pt_tape *tape = lookups->tape;
    const pt_row_read *read = &lookup->read;
    const pt_table_spec *spec = spec_of(lookups, read->table);
    if (!lookup->addresses) return pt_constant(tape, read->values, read->count, spec->width);
    const void *zeros = pt_tape_zeros(tape, 1, pt_row_value_bytes(spec));
    if (zeros)
        pt_table_store_point(lookups->variables->own_store, tape->pool, read, zeros, lookup->addresses);
    return pt_scattered(tape, lookup->addresses, spec->float_type, read->count, spec->width);
}

void pt_lookups_fetch(pt_lookups *lookups) {
    pt_tape *tape = lookups->tape;
    pt_row_read *reads = pt_tape_alloc(tape, lookups->waiting, sizeof *reads);
    if (!reads) return;
    size_t count = 0;
    pt_lookup *lookup = lookups->newest;
    for (size_t i = 0; i < lookups->waiting; i++, lookup = lookup->older)
        if (lookup->read.count && !lookup->addresses) reads[count++] = lookup->read;
    if (count) pt_tape_fail(tape, pt_variables_read(lookups->variables, reads, count));
    for (lookup = lookups->newest; lookups->waiting; lookups->waiting--, lookup = lookup->older) {
        lookup->rows = rows_of(lookups, lookup);
        lookup->rows->needs_gradient = !tape->error && lookup->needs_gradient;
    }
}

void pt_lookups_write(pt_lookups *lookups, const pt_row_update *update) {
    if (!lookups->tape->error && update->count)
        pt_tape_fail(lookups->tape, pt_variables_write(lookups->variables, update));
}

void pt_lookups_write_gradients(pt_lookups *lookups) {
    for (const pt_lookup *lookup = lookups->newest; lookup; lookup = lookup->older)
        if (spec_of(lookups, lookup->read.table)->kind == PT_TABLE_LEARNED)
            pt_lookups_write(lookups,
                             &(pt_row_update){.table = lookup->read.table,
                                              .kind = PT_PUSH_GRADIENT,
                                              .count = lookup->rows->gradient_rows,
                                              .keys = lookup->read.keys,
                                              .values = pt_download_gradient(lookups->tape, lookup->rows)});
}
