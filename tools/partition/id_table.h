/* A hash table from ids to handles, in memory. Zeroed is empty. */
#pragma once

#include "common/buffer.h"
#include "graph_engine/format/id.h"

typedef struct {
    uint64_t hash, handle;
    uint64_t text_at;
    uint32_t length;
    uint32_t space_plus_1; /* 0 in an empty slot */
} pt_id_slot;

typedef struct {
    pt_id_slot *slots;
    size_t slot_count, count;
    pt_buffer texts;
} pt_id_table;

/* The memory that so many ids take, with so much text in all. */
size_t pt_id_table_bytes(size_t count, size_t text_bytes);
pontis_error *pt_id_table_reserve(pt_id_table *table, size_t count);
/* The id is not there yet. */
pontis_error *pt_id_table_add(pt_id_table *table, pt_id id, uint64_t hash, uint64_t handle);
/* NULL if it is absent. */
const pt_id_slot *pt_id_table_find(const pt_id_table *table, pt_id id, uint64_t hash);
/* Keeps the memory. */
void pt_id_table_clear(pt_id_table *table);
void pt_id_table_free(pt_id_table *table);

/* By the low half of the hash, because a table may hold only one range of the high half. */
PT_INLINE size_t pt_id_table_home(const pt_id_table *table, uint64_t hash) {
    return pt_scale(hash << 32 | hash >> 32, table->slot_count);
}

PT_INLINE void pt_id_table_prefetch(const pt_id_table *table, uint64_t hash) {
    if (table->slots) __builtin_prefetch(&table->slots[pt_id_table_home(table, hash)]);
}
