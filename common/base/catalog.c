#include "common/base/catalog.h"

static const pt_catalog_entry *entry_at(const pt_catalog *catalog, size_t index) {
    return (const void *)((const char *)catalog->rows + index * catalog->row_size);
}

const void *pt_catalog_find(const pt_catalog *catalog, const char *name, pontis_error **err) {
    for (size_t i = 0; entry_at(catalog, i)->name; i++)
        if (!strcmp(entry_at(catalog, i)->name, name)) return entry_at(catalog, i);
    pt_buffer names = {0};
    *err = NULL;
    for (size_t i = 0; !*err && entry_at(catalog, i)->name; i++)
        *err = pt_buffer_printf(&names, "%s%s", i ? ", " : "", entry_at(catalog, i)->name);
    if (!*err)
        *err = PT_ERROR(PT_EINVAL, "there is no %s \"%s\", only: %s", catalog->noun, name,
                        (const char *)names.data);
    pt_buffer_free(&names);
    return NULL;
}

const char *pt_catalog_usage(pt_buffer *text, const char *opening, const pt_catalog *const *catalogs) {
    pontis_error *err = pt_buffer_printf(text, "%s", opening);
    for (; !err && *catalogs; catalogs++) {
        err = pt_buffer_printf(text, "\nThe %ss:\n", (*catalogs)->noun);
        for (size_t i = 0; !err && entry_at(*catalogs, i)->name; i++)
            err = pt_buffer_printf(text, "  %-28s %s\n", entry_at(*catalogs, i)->name,
                                   entry_at(*catalogs, i)->summary);
    }
    const char *usage = err ? opening : text->data;
    pt_error_free(err);
    return usage;
}
