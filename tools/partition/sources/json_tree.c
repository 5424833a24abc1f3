#include "tools/partition/sources/json_tree.h"

#define MAX_ITEMS ((size_t)1 << 24)

void pt_tree_add(pt_tree *tree, pt_string_view key, pt_item_kind kind, pt_string_view text) {
    const size_t number = tree->items.size / sizeof(pt_item);
    const pt_item item = {kind, 1, (uint32_t)tree->text.size, (uint32_t)key.length, (uint32_t)text.length};
    if (tree->err) return;
    if (key.length + text.length > PT_MAX_RECORD - tree->text.size)
        tree->err = PT_ERROR(PT_ELIMIT, "a record is larger than %zu MiB", PT_MAX_RECORD >> 20);
    else if (number == MAX_ITEMS)
        tree->err = PT_ERROR(PT_ELIMIT, "a record has more than %zu values", MAX_ITEMS);
    else if (kind >= PT_ITEM_LIST && tree->depth == PT_MAX_NESTING)
        tree->err = PT_ERROR(PT_ELIMIT, "lists and objects are nested more than %d deep", PT_MAX_NESTING);
    if (!tree->err) tree->err = pt_buffer_append(&tree->text, key.length ? key.text : "", key.length);
    if (!tree->err && text.length) tree->err = pt_buffer_append(&tree->text, text.text, text.length);
    if (!tree->err) tree->err = pt_buffer_append(&tree->items, &item, sizeof item);
    if (!tree->err && kind >= PT_ITEM_LIST) tree->open[tree->depth++] = number;
}

const pt_item *pt_tree_close(pt_tree *tree) {
    if (tree->err) return NULL;
    const size_t number = tree->open[--tree->depth];
    pt_item *item = (pt_item *)tree->items.data + number;
    item->size = (uint32_t)(tree->items.size / sizeof *item - number);
    return item;
}

void pt_tree_drop(pt_tree *tree, const pt_item *item) {
    tree->text.size = item->at;
    tree->items.size = (size_t)((const char *)item - (const char *)tree->items.data);
}

void pt_tree_free(pt_tree *tree) {
    pt_buffer_free(&tree->items);
    pt_buffer_free(&tree->text);
    pt_error_free(tree->err);
}
