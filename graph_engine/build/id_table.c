#include "graph_engine/build/id_table.h"

#define SLOTS_PER_ID 2
#define MEMCMP_READS 32 /* bytes, however short the texts */

size_t pt_id_table_bytes(size_t count, size_t text_bytes) {
    return count * SLOTS_PER_ID * sizeof(pt_id_slot) + text_bytes;
}

static void place(pt_id_table *table, pt_id_slot slot) {
    size_t at = pt_id_table_home(table, slot.hash);
    while (table->slots[at].word) at = pt_id_table_next(table, at);
    table->slots[at] = slot;
}

pontis_error *pt_id_table_reserve(pt_id_table *table, size_t count, size_t text_bytes) {
    pontis_error *err = pt_buffer_reserve(&table->texts, text_bytes, 1);
    const pt_id_table old = *table;
    if (err || count * SLOTS_PER_ID <= old.slot_count) return err;
    pt_id_slot *slots = pt_bulk_alloc(pt_id_table_bytes(count, 0));
    if (!slots) return pt_out_of_memory();
    memset(slots, 0, pt_id_table_bytes(count, 0));
    table->slots = slots;
    table->slot_count = count * SLOTS_PER_ID;
    for (size_t i = 0; i < old.slot_count; i++)
        if (old.slots[i].word) place(table, old.slots[i]);
    free(old.slots);
    return NULL;
}

pontis_error *pt_id_table_use_array(pt_id_table *table, size_t size, size_t spaces) {
    table->array = pt_bulk_alloc(size * sizeof *table->array);
    if (!table->array) return pt_out_of_memory();
    memset(table->array, 0, size * sizeof *table->array);
    table->array_size = size;
    table->spaces = spaces;
    return NULL;
}

/* A table may pass what was reserved by a fifth before it grows. */
static size_t next_reserve(const pt_id_table *table) {
    return 5 * table->count >= 3 * table->slot_count ? 2 * table->count + 8 : 0;
}

bool pt_id_table_has_room(const pt_id_table *table, pt_id id, size_t bytes) {
    const size_t texts = table->texts.size + pt_id_text_bytes(id);
    const size_t now = table->slot_count * sizeof(pt_id_slot) + texts;
    const size_t moving = pt_id_table_bytes(next_reserve(table), texts > table->texts.capacity ? texts : 0);
    return !table->count || now + moving <= bytes;
}

pontis_error *pt_id_table_add(pt_id_table *table, pt_id id, uint64_t hash, uint64_t handle) {
    if (table->array) {
        table->array[pt_id_position(id, table->spaces)] = (uint32_t)handle + 1;
        return NULL;
    }
    const size_t text_at = table->texts.size;
    pontis_error *err = pt_id_table_reserve(table, next_reserve(table), text_at + pt_id_text_bytes(id));
    if (err) return err;
    if (id.length) {
        pt_id_text *kept = (void *)((char *)table->texts.data + text_at);
        kept->handle = handle;
        kept->length = id.length;
        memcpy(kept->text, id.text, id.length);
        table->texts.size += pt_id_text_bytes(id);
    }
    place(table, (pt_id_slot){.hash = hash,
                              .word = pt_id_tag(id) << PT_HANDLE_BITS | (id.length ? text_at : handle)});
    table->count++;
    return NULL;
}

void pt_id_table_prefetch_text(const pt_id_table *table, pt_id id, uint64_t hash) {
    if (!table->count) return;
    size_t at = pt_id_table_home(table, hash);
    while (table->slots[at].word && table->slots[at].hash != hash) at = pt_id_table_next(table, at);
    if (table->slots[at].word >> PT_HANDLE_BITS != pt_id_tag(id)) return;
    const char *text = (const char *)table->texts.data + pt_id_slot_value(&table->slots[at]);
    __builtin_prefetch(text);
    __builtin_prefetch(text + sizeof(pt_id_text) + PT_MIN(PT_MAX(id.length, MEMCMP_READS), PT_CACHE_LINE) -
                       1);
}

void pt_id_table_clear(pt_id_table *table) {
    if (table->count) memset(table->slots, 0, table->slot_count * sizeof *table->slots);
    table->count = table->texts.size = 0;
}

void pt_id_table_free(pt_id_table *table) {
    free(table->slots);
    free(table->array);
    pt_buffer_free(&table->texts);
    *table = (pt_id_table){0};
}
