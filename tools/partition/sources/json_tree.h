/* One record of nested values, as a flat array in which each list or object is followed by its contents.
 * Readers of JSON and of Euler's binary files hand on one record at a time, so a file may have any size. */
#pragma once

#include "tools/partition/sources/stream.h"

#define PT_MAX_NESTING 32
#define PT_MAX_RECORD ((size_t)256 << 20)

typedef enum {
    PT_ITEM_NULL,
    PT_ITEM_BOOLEAN, /* its text is "true" or "false", in any letter case */
    PT_ITEM_NUMBER,
    PT_ITEM_STRING,
    PT_ITEM_LIST,
    PT_ITEM_OBJECT,
} pt_item_kind;

typedef struct {
    pt_item_kind kind;
    uint32_t size;                        /* in items, itself included */
    uint32_t at, key_length, text_length; /* its key, and then its text, in the tree's */
} pt_item;

/* Zeroed is empty. After a failure it ignores additions, so `err` can be checked, and taken, once. */
typedef struct {
    pt_buffer items, text;
    size_t depth, open[PT_MAX_NESTING];
    size_t key_length; /* of the item to come */
    pontis_error *err;
} pt_tree;

/* Names the next item. */
void pt_tree_key(pt_tree *tree, pt_string_view key);
/* A list or an object takes the items that follow, until it is closed. */
void pt_tree_add(pt_tree *tree, pt_item_kind kind, pt_string_view text);
/* Gives the list or object that ends, or NULL after a failure. */
const pt_item *pt_tree_close(pt_tree *tree);
/* Forgets an item that is closed, and all that came after it. */
void pt_tree_drop(pt_tree *tree, const pt_item *item);
void pt_tree_free(pt_tree *tree);

static inline pt_string_view pt_item_key(const pt_tree *tree, const pt_item *item) {
    return (pt_string_view){(const char *)tree->text.data + item->at, item->key_length};
}

static inline pt_string_view pt_item_text(const pt_tree *tree, const pt_item *item) {
    return (pt_string_view){(const char *)tree->text.data + item->at + item->key_length, item->text_length};
}

/* The contents of an item run from `item + 1` to this, which is its next sibling if it has one. */
static inline const pt_item *pt_item_after(const pt_item *item) {
    return item + item->size;
}

typedef struct {
    const pt_tree *tree;
    const pt_item *root; /* an object */
    pt_string_view list; /* the key of the list that it is in, or empty */
    uint64_t line;       /* where it starts; in a binary file, its number */
    uint64_t column;     /* 0 in a binary file */
} pt_tree_record;

/* Where a reader sends records. Each lasts until `take` returns. */
typedef struct {
    pontis_error *(*take)(void *context, const pt_tree_record *record);
    void *context;
    pt_progress *progress; /* in bytes */
} pt_record_sink;
