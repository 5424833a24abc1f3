#include "trainer/models/lookups.h"

static const pt_table_spec *spec_of(const pt_lookups *lookups, uint32_t table) {
    return (const pt_table_spec *)lookups->variables->weights->tables.data + table;
}

pt_lookup *pt_lookups_add(pt_lookups *lookups, uint32_t table, const uint64_t *keys, size_t count) {
    pt_tape *tape = lookups->tape;
    const pt_table_spec *spec = spec_of(lookups, table);
    pt_tensor *rows = pt_tensor_new(tape, count, spec->width);
    uint64_t *stamps = pt_tape_alloc(tape, count, sizeof *stamps);
    pt_lookup *lookup = pt_tape_alloc(tape, 1, sizeof *lookup);
    if (!lookup) return NULL;
    rows->needs_gradient = tape->training && spec->kind == PT_TABLE_LEARNED;
    *lookup = (pt_lookup){lookups->newest, {table, count, keys, rows->values, stamps}, rows};
    lookups->newest = lookup;
    lookups->waiting++;
    return lookup;
}

void pt_lookups_fetch(pt_lookups *lookups) {
    pt_row_read *reads = pt_tape_alloc(lookups->tape, lookups->waiting, sizeof *reads);
    if (!reads) return;
    size_t count = 0;
    for (const pt_lookup *lookup = lookups->newest; lookups->waiting; lookups->waiting--) {
        if (lookup->read.count) reads[count++] = lookup->read;
        lookup = lookup->older;
    }
    if (count) pt_tape_fail(lookups->tape, pt_variables_read(lookups->variables, reads, count));
}

void pt_lookups_write(pt_lookups *lookups, const pt_row_update *update) {
    if (!lookups->tape->error && update->count)
        pt_tape_fail(lookups->tape, pt_variables_write(lookups->variables, update));
}

void pt_lookups_write_gradients(pt_lookups *lookups) {
    for (const pt_lookup *lookup = lookups->newest; lookup; lookup = lookup->older)
        if (spec_of(lookups, lookup->read.table)->kind == PT_TABLE_LEARNED)
            pt_lookups_write(lookups,
                             &(pt_row_update){lookup->read.table, PT_PUSH_GRADIENT,
                                              .count = lookup->rows->gradient_rows, .keys = lookup->read.keys,
                                              .values = lookup->rows->gradient});
}
