/* Merges runs through a tournament tree, in which each inner node keeps the loser of its match. */
#include <stdlib.h>

#include "common/base/stop.h"
#include "common/sort/sorter_run.h"

#define RECORDS_BETWEEN_STOP_CHECKS 4096

typedef struct {
    pt_record record;
    bool ended;
    pt_spool_reader reader;
} cursor;

__extension__ typedef unsigned __int128 whole_key;

/* A cursor's number, with its key at hand. */
typedef struct {
    whole_key key;
    size_t cursor;
} player;

typedef struct {
    size_t count;
    cursor *cursors;
    player *losers;
    pt_sort_key last_key;
    pt_buffer last_bytes; /* no data before the first record */
} tournament;

PT_INLINE pontis_error *advance(cursor *from) {
    pt_record *record = &from->record;
    if (pt_spool_at_end(&from->reader)) {
        from->ended = true;
        *record = (pt_record){.key = {UINT64_MAX, UINT64_MAX}};
        return NULL;
    }
    const char *header = NULL;
    pontis_error *err = pt_spool_peek(&from->reader, PT_MAX_RECORD_HEADER, &header);
    if (err) return err;
    uint64_t rise = 0, low = 0;
    const char *at = pt_unpack_pair(header, &rise, &low);
    uint32_t size = (uint8_t)*at++;
    if (size == PT_LONG_RECORD) {
        memcpy(&size, at, sizeof size);
        at += sizeof size;
    }
    const size_t header_size = (size_t)(at - header);
    err = pt_spool_take(&from->reader, header_size + size, &header);
    *record = (pt_record){
        {record->key.high + rise, low + (record->key.low & -(uint64_t)!rise)}, header + header_size, size};
    return err;
}

PT_INLINE bool same_key(pt_sort_key a, pt_sort_key b) {
    return !((a.high ^ b.high) | (a.low ^ b.low));
}

static bool wins_tie(const cursor *a, const cursor *b) {
    if (a->ended || b->ended) return b->ended;
    return pt_compare_bytes(a->record.data, a->record.size, b->record.data, b->record.size) < 0;
}

PT_INLINE bool beats(const tournament *tree, player a, player b) {
    if (__builtin_expect(a.key == b.key, 0))
        return wins_tie(&tree->cursors[a.cursor], &tree->cursors[b.cursor]);
    return a.key < b.key;
}

PT_INLINE player player_of(const tournament *tree, size_t number) {
    const pt_sort_key *key = &tree->cursors[number].record.key;
    return (player){(whole_key)key->high << 64 | key->low, number};
}

/* Plays all matches below `node`, and returns the winner. The leaves are the nodes from `count` on. */
static player play(tournament *tree, size_t node) {
    if (node >= tree->count) return player_of(tree, node - tree->count);
    const player left = play(tree, 2 * node), right = play(tree, 2 * node + 1);
    const bool left_wins = beats(tree, left, right);
    tree->losers[node] = left_wins ? right : left;
    return left_wins ? left : right;
}

/* Without branches: who wins cannot be predicted. */
PT_INLINE size_t replay(tournament *tree, size_t number) {
    player winner = player_of(tree, number), *losers = tree->losers;
    for (size_t node = (number + tree->count) / 2; node; node /= 2) {
        const player rival = losers[node];
        const whole_key lost = -(whole_key)beats(tree, rival, winner);
        const player swap = {(rival.key ^ winner.key) & lost, (rival.cursor ^ winner.cursor) & (size_t)lost};
        losers[node] = (player){rival.key ^ swap.key, rival.cursor ^ swap.cursor};
        winner = (player){winner.key ^ swap.key, winner.cursor ^ swap.cursor};
    }
    return winner.cursor;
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
    size_t winner = play(tree, 1).cursor;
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

pontis_error *pt_merge_runs(const pt_sorted_run *runs, size_t count, size_t bucket, bool unique,
                            pontis_error *(*visit)(void *context, const pt_record *record), void *context) {
    if (!count) return NULL;
    tournament tree = {.cursors = calloc(count, sizeof(cursor)), .losers = calloc(count, sizeof(player))};
    const bool allocated = tree.cursors && tree.losers;
    pontis_error *err = allocated ? NULL : pt_out_of_memory();
    for (; allocated && !err && tree.count < count; tree.count++) {
        const pt_sorted_run *run = &runs[tree.count];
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
