#include "tools/partition/sources/json_tree.h"

#define MAX_ITEMS ((size_t)1 << 24)

static void add_text(pt_tree *tree, pt_string_view text) {
    if (!tree->err && text.length > PT_MAX_RECORD - tree->text.size)
        tree->err = PT_ERROR(PT_ELIMIT, "a record is larger than %zu MiB", PT_MAX_RECORD >> 20);
    if (!tree->err) tree->err = pt_buffer_append(&tree->text, text.length ? text.text : "", text.length);
}

void pt_tree_key(pt_tree *tree, pt_string_view key) {
    add_text(tree, key);
    tree->key_length = key.length;
}

void pt_tree_add(pt_tree *tree, pt_item_kind kind, pt_string_view text) {
    const size_t number = tree->items.size / sizeof(pt_item);
    const pt_item item = {.kind = kind,
                          .size = 1,
                          .at = (uint32_t)(tree->text.size - tree->key_length),
                          .key_length = (uint32_t)tree->key_length,
                          .text_length = (uint32_t)text.length};
    tree->key_length = 0;
    add_text(tree, text);
    if (tree->err) return;
    if (number == MAX_ITEMS)
        tree->err = PT_ERROR(PT_ELIMIT, "a record has more than %zu values", MAX_ITEMS);
    else if (kind >= PT_ITEM_LIST && tree->depth == PT_MAX_NESTING)
        tree->err = PT_ERROR(PT_ELIMIT, "lists and objects are nested more than %d deep", PT_MAX_NESTING);
    else
        tree->err = pt_buffer_append(&tree->items, &item, sizeof item);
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
