/* A table from ids to handles, in memory: a hash table, or where all ids are small numbers a plain array,
 * which is far smaller. Zeroed is empty. */
#pragma once

#include "common/base/buffer.h"
#include "graph_engine/format/id.h"

#define PT_HANDLE_BITS 46
#define PT_NO_HANDLE UINT64_MAX

/* A number is known by its hash and space. The low PT_HANDLE_BITS of `word` are its handle, or for a text the
 * place of a pt_id_text; above them is a tag, which is 0 only in an empty slot. */
typedef struct {
    uint64_t hash, word;
} pt_id_slot;

typedef struct __attribute__((packed)) {
    uint64_t handle;
    uint32_t length;
    char text[];
} pt_id_text;

typedef struct {
    pt_id_slot *slots;
    size_t slot_count, count;
    size_t other_slices; /* it holds one equal range of the hashes, and there are so many others */
    pt_buffer texts;

    uint32_t *array; /* if set, in place of the slots: by pt_id_position(), a handle plus 1, or 0 */
    size_t array_size, spaces;
} pt_id_table;

/* Numbers of all spaces, interleaved. SIZE_MAX / 2 for a text, or a number that is too large. */
PT_INLINE size_t pt_id_position(pt_id id, size_t spaces) {
    return id.length || id.number > UINT32_MAX ? SIZE_MAX / 2 : id.number * spaces + id.space;
}

/* What an id takes beside its slot. */
PT_INLINE size_t pt_id_text_bytes(pt_id id) {
    return id.length ? sizeof(pt_id_text) + id.length : 0;
}

/* The memory that so many ids take, with so many pt_id_text_bytes() in all. */
size_t pt_id_table_bytes(size_t count, size_t text_bytes);
pontis_error *pt_id_table_reserve(pt_id_table *table, size_t count, size_t text_bytes);
/* Makes an empty table an array, for ids whose positions are below `size`, and handles below UINT32_MAX. */
pontis_error *pt_id_table_use_array(pt_id_table *table, size_t size, size_t spaces);
/* The id is not there yet. */
pontis_error *pt_id_table_add(pt_id_table *table, pt_id id, uint64_t hash, uint64_t handle);
/* Whether it can take the id and, even while it grows, stay within `bytes`. An empty one can. */
bool pt_id_table_has_room(const pt_id_table *table, pt_id id, size_t bytes);
/* Keeps the memory. Not for an array. */
void pt_id_table_clear(pt_id_table *table);
void pt_id_table_free(pt_id_table *table);

/* Within a slice it rises with the hash, so a sorted directory is loaded without random writes. */
PT_INLINE size_t pt_id_table_home(const pt_id_table *table, uint64_t hash) {
    return pt_scale(hash * (table->other_slices + 1), table->slot_count);
}

PT_INLINE size_t pt_id_table_next(const pt_id_table *table, size_t at) {
    return at + 1 < table->slot_count ? at + 1 : 0;
}

PT_INLINE uint64_t pt_id_tag(pt_id id) {
    return ((uint64_t)id.space + 1) * 2 + (id.length > 0);
}

PT_INLINE uint64_t pt_id_slot_value(const pt_id_slot *slot) {
    return slot->word % (UINT64_C(1) << PT_HANDLE_BITS);
}

/* PT_NO_HANDLE if it is absent. */
PT_INLINE uint64_t pt_id_table_find(const pt_id_table *table, pt_id id, uint64_t hash) {
    if (table->array) {
        const size_t position = pt_id_position(id, table->spaces);
        return position < table->array_size ? (uint64_t)table->array[position] - 1 : PT_NO_HANDLE;
    }
    if (!table->count) return PT_NO_HANDLE;
    for (size_t at = pt_id_table_home(table, hash);; at = pt_id_table_next(table, at)) {
        const pt_id_slot *slot = &table->slots[at];
        if (slot->hash == hash && slot->word >> PT_HANDLE_BITS == pt_id_tag(id)) {
            if (!id.length) return pt_id_slot_value(slot);
            const pt_id_text *there =
                (const void *)((const char *)table->texts.data + pt_id_slot_value(slot));
            if (there->length == id.length && !memcmp(there->text, id.text, id.length)) return there->handle;
        }
        if (!slot->word) return PT_NO_HANDLE;
    }
}

/* Ask for an id's slot, later for its text, and later still find it. */
PT_INLINE void pt_id_table_prefetch(const pt_id_table *table, pt_id id, uint64_t hash) {
    if (table->array)
        __builtin_prefetch(&table->array[PT_MIN(pt_id_position(id, table->spaces), table->array_size)]);
    if (!table->slots) return;
    const size_t home = pt_id_table_home(table, hash);
    __builtin_prefetch(&table->slots[home]);
    __builtin_prefetch(&table->slots[pt_id_table_next(table, home)]);
}

void pt_id_table_prefetch_text(const pt_id_table *table, pt_id id, uint64_t hash);
