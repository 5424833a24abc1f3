/* Merges runs through a tournament tree, in which each inner node keeps the loser of its match. */
#include <stdlib.h>

#include "common/program.h"
#include "common/sorter_run.h"

#define RECORDS_BETWEEN_STOP_CHECKS 4096

typedef struct {
    pt_record record;
    bool ended;
    pt_spool_reader reader;
} cursor;

typedef struct {
    size_t count;
    cursor *cursors;
    uint32_t *losers;
    pt_sort_key last_key;
    pt_buffer last_bytes; /* no data before the first record */
} tournament;

PT_INLINE pontis_error *advance(cursor *from) {
    if (pt_spool_at_end(&from->reader)) {
        from->ended = true;
        from->record = (pt_record){.key = {UINT64_MAX, UINT64_MAX}};
        return NULL;
    }
    const char *header = NULL;
    pontis_error *err = pt_spool_take(&from->reader, PT_RECORD_HEADER, &header);
    if (err) return err;
    uint32_t size = 0;
    memcpy(&from->record.key, header, sizeof(pt_sort_key));
    memcpy(&size, header + sizeof(pt_sort_key), sizeof size);
    from->record.size = size;
    return pt_spool_take(&from->reader, size, &from->record.data);
}

PT_INLINE bool same_key(pt_sort_key a, pt_sort_key b) {
    return !((a.high ^ b.high) | (a.low ^ b.low));
}

PT_INLINE bool beats(const cursor *a, const cursor *b) {
    const pt_sort_key x = a->record.key, y = b->record.key;
    /* Without branches: who wins cannot be predicted. */
    if (__builtin_expect(!same_key(x, y), 1))
        return (x.high < y.high) | ((x.high == y.high) & (x.low < y.low));
    if (a->ended || b->ended) return b->ended;
    return pt_compare_bytes(a->record.data, a->record.size, b->record.data, b->record.size) < 0;
}

/* Plays all matches below `node`, and returns the winner. The leaves are the nodes from `count` on. */
static uint32_t play(tournament *tree, size_t node) {
    if (node >= tree->count) return (uint32_t)(node - tree->count);
    const uint32_t left = play(tree, 2 * node), right = play(tree, 2 * node + 1);
    const bool left_wins = beats(&tree->cursors[left], &tree->cursors[right]);
    tree->losers[node] = left_wins ? right : left;
    return left_wins ? left : right;
}

PT_INLINE uint32_t replay(tournament *tree, uint32_t winner) {
    for (size_t node = (winner + tree->count) / 2; node; node /= 2) {
        const uint32_t rival = tree->losers[node];
        const uint32_t swap =
            (rival ^ winner) & -(uint32_t)beats(&tree->cursors[rival], &tree->cursors[winner]);
        tree->losers[node] = rival ^ swap;
        winner ^= swap;
    }
    return winner;
}

static pontis_error *note_repeat(tournament *tree, const pt_record *record, bool *repeat) {
    pt_buffer *last = &tree->last_bytes;
    *repeat = last->data && same_key(tree->last_key, record->key) &&
              !pt_compare_bytes(last->data, last->size, record->data, record->size);
    tree->last_key = record->key;
    last->size = 0;
    return pt_buffer_append(last, record->data, record->size);
}

static pontis_error *drain(tournament *tree, bool unique,
                           pontis_error *(*visit)(void *context, const pt_record *record), void *context) {
    pontis_error *err = NULL;
    uint32_t winner = play(tree, 1);
    for (size_t seen = 0; !err && !tree->cursors[winner].ended; seen++) {
        cursor *from = &tree->cursors[winner];
        bool repeat = false;
        if (seen % RECORDS_BETWEEN_STOP_CHECKS == 0) err = pt_check_stop();
        if (!err && unique) err = note_repeat(tree, &from->record, &repeat);
        if (!err && !repeat) err = visit(context, &from->record);
        if (!err) err = advance(from);
        if (!err) winner = replay(tree, winner);
    }
    return err;
}

pontis_error *pt_merge_runs(const pt_run *runs, size_t count, size_t bucket, bool unique,
                            pontis_error *(*visit)(void *context, const pt_record *record), void *context) {
    if (!count) return NULL;
    tournament tree = {.cursors = calloc(count, sizeof(cursor)), .losers = calloc(count, sizeof(uint32_t))};
    const bool allocated = tree.cursors && tree.losers;
    pontis_error *err = allocated ? NULL : pt_out_of_memory();
    for (; allocated && !err && tree.count < count; tree.count++) {
        const pt_run *run = &runs[tree.count];
        tree.cursors[tree.count].reader = (pt_spool_reader){
            .spool = &run->records, .next = run->starts[bucket], .end = run->starts[bucket + 1]};
        err = advance(&tree.cursors[tree.count]);
    }
    if (allocated && !err) err = drain(&tree, unique, visit, context);
    for (size_t i = 0; i < tree.count; i++) pt_buffer_free(&tree.cursors[i].reader.window);
    pt_buffer_free(&tree.last_bytes);
    free(tree.losers);
    free(tree.cursors);
    return err;
}
