/* A sparse matrix as edges from rows to columns. Every row and column is a node, numbered from 1. */
#include "tools/partition/sources/matrix_market.h"

#include "tools/partition/importers/importers.h"
#include "tools/partition/sources/paste.h"

/* What the tables read from, for as long as the set lasts. */
typedef struct {
    pt_matrix matrix;
    pt_paste numbers[2];
    pt_feed entries, nodes[2];
} matrix_tables;

/* The highest id that earlier matrices have declared. */
static uint64_t last_declared(const pt_table_set *set, const char *type) {
    size_t count = 0;
    pt_table **earlier = pt_table_set_list(set, PT_NODES, &count);
    uint64_t last = 0;
    for (size_t i = 0; i < count; i++) {
        const pt_paste *numbers = pt_paste_of(earlier[i]->feed);
        const char *its_type = earlier[i]->plan.type;
        if (numbers && numbers->first_number && !strcmp(type ? type : "", its_type ? its_type : ""))
            last = numbers->first_number + numbers->rows - 1;
    }
    return last;
}

static pontis_error *add_nodes(pt_table_set *set, matrix_tables *tables, size_t end, const char *type,
                               uint64_t count) {
    const uint64_t declared = last_declared(set, type);
    if (count <= declared) return NULL;
    tables->numbers[end] = (pt_paste){.rows = count - declared, .first_number = declared + 1};
    tables->nodes[end] = pt_paste_feed(tables->entries.name, &tables->numbers[end]);
    const pt_table_plan plan = {PT_NODES, type, .columns = "id", .generated = true};
    return pt_table_set_add_text(set, plan, &tables->nodes[end], 1);
}

static pontis_error *add_tables(pt_table_set *set, pt_table_plan plan, matrix_tables *tables) {
    const pt_matrix *matrix = &tables->matrix;
    const uint64_t *sizes = matrix->sizes;
    const char **types = plan.end_types, *name = matrix->file->name;
    if (!types[0] && sizes[0] != sizes[1]) {
        types[0] = "row";
        types[1] = "column";
    }
    const bool two_types = types[0] && strcmp(types[0], types[1]) != 0;
    plan.generated = true;
    plan.columns = matrix->has_values ? "src,dst,weight" : "src,dst";
    tables->entries = pt_matrix_entries(matrix);
    pontis_error *err = pt_builder_note(
        set->builder, "%s: a Matrix Market matrix of %" PRIu64 " by %" PRIu64 "%s; ids count from 1", name,
        sizes[0], sizes[1], matrix->symmetric ? ", symmetric and so undirected" : "");
    if (!err && matrix->symmetric) err = pt_make_undirected(set->settings, matrix->file, two_types);
    if (!err) err = add_nodes(set, tables, 0, types[0], two_types ? sizes[0] : PT_MAX(sizes[0], sizes[1]));
    if (!err && two_types) err = add_nodes(set, tables, 1, types[1], sizes[1]);
    return err ? err : pt_table_set_add_text(set, plan, &tables->entries, 1);
}

pontis_error *pt_add_matrix_market(pt_table_set *set, pt_table_plan plan, const pt_feed *feed, bool *added) {
    *added = false;
    matrix_tables *tables = pt_arena_alloc(&set->memory, 1, sizeof *tables);
    if (!tables) return pt_out_of_memory();
    pontis_error *err = pt_matrix_open(feed, set->settings->encoding, &tables->matrix);
    *added = !err && tables->matrix.file;
    return *added ? add_tables(set, plan, tables) : err;
}
