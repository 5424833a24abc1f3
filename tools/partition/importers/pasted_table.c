#include "tools/partition/importers/pasted_table.h"

#define MAX_CATEGORIES 1024

pontis_error *pt_pasted_add_column(pt_pasted_table *table, const char *path, const char *heading) {
    pt_arena *memory = &table->set->memory;
    pt_paste *paste = &table->paste;
    if (paste->file_count == PT_MAX_PASTED)
        return PT_ERROR(PT_ELIMIT, "%s: nodes or edges can have at most %d files", path, PT_MAX_PASTED);
    paste->files[paste->file_count++].name = path;
    const char *columns = table->plan.columns;
    table->plan.columns = columns ? pt_arena_printf(memory, "%s,%s", columns, heading) : heading;
    table->name = table->name ? pt_arena_printf(memory, "%s + %s", table->name, basename(path)) : path;
    return table->plan.columns && table->name ? NULL : pt_out_of_memory();
}

static pontis_error *add_cells(pt_pasted_table *table, const char *path, const char *headings) {
    pontis_error *err = headings ? pt_pasted_add_column(table, path, headings) : pt_out_of_memory();
    if (!err) table->paste.has_cells[table->paste.file_count - 1] = true;
    return err;
}

pontis_error *pt_pasted_add_categories(pt_pasted_table *table, const char *path, const char *name,
                                       size_t width) {
    if (width > MAX_CATEGORIES)
        return PT_ERROR(PT_ELIMIT, "%s: a line can have at most %d categories", path, MAX_CATEGORIES);
    pt_buffer list = {0};
    pontis_error *err = width == 1 ? pt_buffer_printf(&list, "%s:category", name) : NULL;
    for (size_t i = 0; !err && width > 1 && i < width; i++)
        err = pt_buffer_printf(&list, "%s%s_%zu:category", i ? "," : "", name, i);
    if (!err) err = add_cells(table, path, pt_arena_strdup(&table->set->memory, list.data));
    pt_buffer_free(&list);
    return err;
}

pontis_error *pt_pasted_add_labels(pt_pasted_table *table, const char *path, const char *kind) {
    pt_file_shape shape;
    pontis_error *err = pt_paste_measure(path, &shape);
    return err ? err
               : add_cells(table, path,
                           pt_arena_printf(&table->set->memory, "label%s*%zu", kind, shape.width));
}

pontis_error *pt_pasted_finish(const pt_pasted_table *found) {
    pt_pasted_table *table = pt_arena_alloc(&found->set->memory, 1, sizeof *table);
    if (!table) return pt_out_of_memory();
    *table = *found;
    table->plan.generated = true;
    table->file = pt_paste_file(table->name ? table->name : table->paste.counted_in, &table->paste);
    return pt_table_set_add_files(table->set, table->plan, &table->file, 1);
}
