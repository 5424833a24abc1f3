#include "tools/partition/id_table.h"

#include <stdlib.h>
#include <string.h>

#define SLOTS_PER_ID 2

size_t pt_id_table_bytes(size_t count, size_t text_bytes) {
    return count * SLOTS_PER_ID * sizeof(pt_id_slot) + text_bytes;
}

static size_t next_slot(const pt_id_table *table, size_t at) {
    return at + 1 < table->slot_count ? at + 1 : 0;
}

static void place(pt_id_table *table, pt_id_slot slot) {
    size_t at = pt_id_table_home(table, slot.hash);
    while (table->slots[at].space_plus_1) at = next_slot(table, at);
    table->slots[at] = slot;
}

pontis_error *pt_id_table_reserve(pt_id_table *table, size_t count) {
    const pt_id_table old = *table;
    if (count * SLOTS_PER_ID <= old.slot_count) return NULL;
    pt_id_slot *slots = pt_bulk_alloc(pt_id_table_bytes(count, 0));
    if (!slots) return pt_out_of_memory();
    memset(slots, 0, pt_id_table_bytes(count, 0));
    table->slots = slots;
    table->slot_count = count * SLOTS_PER_ID;
    for (size_t i = 0; i < old.slot_count; i++)
        if (old.slots[i].space_plus_1) place(table, old.slots[i]);
    free(old.slots);
    return NULL;
}

pontis_error *pt_id_table_add(pt_id_table *table, pt_id id, uint64_t hash, uint64_t handle) {
    /* A table may pass what was reserved by a fifth before it grows. */
    const bool crowded = 5 * table->count >= 3 * table->slot_count;
    const size_t text_at = table->texts.size;
    pontis_error *err = crowded ? pt_id_table_reserve(table, 2 * table->count + 8) : NULL;
    if (!err && id.length) err = pt_buffer_append(&table->texts, id.text, id.length);
    if (err) return err;
    place(table, (pt_id_slot){hash, handle, text_at, id.length, id.space + 1});
    table->count++;
    return NULL;
}

const pt_id_slot *pt_id_table_find(const pt_id_table *table, pt_id id, uint64_t hash) {
    if (!table->count) return NULL;
    for (size_t at = pt_id_table_home(table, hash); table->slots[at].space_plus_1;
         at = next_slot(table, at)) {
        const pt_id_slot *slot = &table->slots[at];
        if (slot->hash != hash || slot->space_plus_1 != id.space + 1 || slot->length != id.length) continue;
        if (!id.length || !memcmp((const char *)table->texts.data + slot->text_at, id.text, id.length))
            return slot;
    }
    return NULL;
}

void pt_id_table_clear(pt_id_table *table) {
    if (table->count) memset(table->slots, 0, table->slot_count * sizeof *table->slots);
    table->count = table->texts.size = 0;
}

void pt_id_table_free(pt_id_table *table) {
    free(table->slots);
    pt_buffer_free(&table->texts);
    *table = (pt_id_table){0};
}
