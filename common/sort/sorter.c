#include "common/sort/sorter.h"

#include "common/base/packed.h"
#include "common/base/stop.h"

#define MAX_RECORD ((size_t)1 << 30)
#define MAX_LANE ((size_t)1 << 30)
#define SMALLEST_FAN_IN 8
#define PREFETCH_DISTANCE 16
#define RECORDS_BETWEEN_STOP_CHECKS 4096
#define MAX_DIGIT_BITS 11U
#define FEW_WORDS 24
#define FIELDS 3 /* the bucket, then the two words of the key */

/* A record in a run is a packed pair, a size, and that many bytes. The pair is the key, less the bucket's
 * last one: the rise of the high word, and then the low word, or its rise if the high one stayed. The size is
 * a byte; from LONG_RECORD on it is that and a uint32. */
#define LONG_RECORD UINT8_MAX
#define MAX_RECORD_HEADER (PT_MAX_PACKED + 1 + sizeof(uint32_t))

typedef struct {
    pt_spool records;
    uint64_t *starts; /* of each bucket, and the end of the last */
    pt_sort_key last; /* while it is written */
} sorted_run;

/* A record in a lane. A few bytes lie in `at` itself, which saves a random read; for more, `at` is where
 * their uint32 size, and then they, lie in the lane. */
typedef struct {
    pt_sort_key key;
    uint32_t bucket : 29;
    uint32_t size_here : 3; /* more than sizeof at, if they are elsewhere */
    uint32_t at;
} sort_entry;

static inline int compare_bytes(const char *a, size_t a_size, const char *b, size_t b_size) {
    const int order = a_size && b_size ? memcmp(a, b, PT_MIN(a_size, b_size)) : 0;
    return order ? order : (a_size > b_size) - (a_size < b_size);
}

PT_INLINE pt_record record_of(const sort_entry *entry, const char *lane) {
    uint32_t size = entry->size_here;
    if (size <= sizeof entry->at)
        return (pt_record){.key = entry->key, .data = (const char *)&entry->at, .size = size};
    memcpy(&size, lane + entry->at, sizeof size);
    return (pt_record){.key = entry->key, .data = lane + entry->at + sizeof size, .size = size};
}

/* A lane is sorted without moving its entries. The bits in which their buckets and keys really differ are
 * packed, as many as fit, above each entry's number in one word, and those words are radix sorted. Entries
 * that tie are packed again, now by the bits that did not fit. */
typedef struct {
    const char *lane;
    const sort_entry *entries;
    unsigned number_bits;
    uint64_t number_mask;
} sorting;

/* Neighbouring bits of a field. */
typedef struct {
    unsigned field, shift, width;
} bit_range;

static unsigned bit_length(uint64_t value) {
    return value ? 64U - (unsigned)__builtin_clzll(value) : 0;
}

static void insertion_sort(uint64_t *words, size_t count) {
    for (size_t i = 1; i < count; i++) {
        const uint64_t moving = words[i];
        size_t at = i;
        for (; at && moving < words[at - 1]; at--) words[at] = words[at - 1];
        words[at] = moving;
    }
}

/* Most significant digit first. The words differ, but only in their lowest `bits`. Bins of a few words are
 * left unsorted. Each level takes at least 5 bits, which bounds the depth. */
static void sort_words(uint64_t *words, uint64_t *spare, size_t count, unsigned bits) {
    const unsigned digit_bits = PT_MIN(PT_MIN(bit_length(count), MAX_DIGIT_BITS), bits),
                   shift = bits - digit_bits;
    const size_t bins = (size_t)1 << digit_bits;
    uint32_t ends[(1U << MAX_DIGIT_BITS) + 1];
    memset(ends, 0, (bins + 1) * sizeof *ends);
    for (size_t i = 0; i < count; i++) ends[(words[i] >> shift & (bins - 1)) + 1]++;
    for (size_t bin = 1; bin < bins; bin++) ends[bin] += ends[bin - 1];
    for (size_t i = 0; i < count; i++) spare[ends[words[i] >> shift & (bins - 1)]++] = words[i];
    memcpy(words, spare, count * sizeof *words);
    for (size_t bin = 0, begin = 0; bin < bins; begin = ends[bin++])
        if (ends[bin] - begin > FEW_WORDS) sort_words(words + begin, spare, ends[bin] - begin, shift);
}

PT_INLINE void read_fields(const sorting *job, uint64_t word, uint64_t fields[FIELDS]) {
    const sort_entry *entry = &job->entries[word & job->number_mask];
    fields[0] = entry->bucket;
    fields[1] = entry->key.high;
    fields[2] = entry->key.low;
}

/* Lists the bits that vary, highest first, until `room` of them are listed. Returns how many ranges. */
static size_t find_ranges(const sorting *job, const uint64_t *words, size_t count, unsigned room,
                          bit_range *ranges) {
    uint64_t first[FIELDS], fields[FIELDS], varying[FIELDS] = {0};
    read_fields(job, words[0], first);
    for (size_t i = 1; i < count; i++) {
        read_fields(job, words[i], fields);
        for (size_t field = 0; field < FIELDS; field++) varying[field] |= fields[field] ^ first[field];
    }
    size_t listed = 0;
    for (unsigned field = 0; field < FIELDS; field++)
        for (uint64_t rest = varying[field]; rest && room; listed++) {
            const unsigned top = bit_length(rest), ones = 64 - bit_length(~(rest << (64 - top)));
            const unsigned width = PT_MIN(PT_MIN(ones, room), 63); /* a shift by 64 is undefined */
            ranges[listed] = (bit_range){.field = field, .shift = top - width, .width = width};
            rest &= (UINT64_C(1) << (top - width)) - 1;
            room -= width;
        }
    return listed;
}

/* Returns how many bits it put above the numbers. */
static unsigned pack_keys(const sorting *job, uint64_t *words, size_t count) {
    bit_range ranges[64];
    const size_t range_count = find_ranges(job, words, count, 64 - job->number_bits, ranges);
    for (size_t i = 0; i < count; i++) {
        uint64_t fields[FIELDS], key = 0;
        read_fields(job, words[i], fields);
        for (const bit_range *range = ranges; range < ranges + range_count; range++)
            key = key << range->width |
                  (fields[range->field] >> range->shift & ((UINT64_C(1) << range->width) - 1));
        words[i] = key << job->number_bits | (words[i] & job->number_mask);
    }
    unsigned bits = 0;
    for (size_t r = 0; r < range_count; r++) bits += ranges[r].width;
    return bits;
}

static int by_bytes(const void *left, const void *right, void *context) {
    const sorting *job = context;
    const pt_record a = record_of(&job->entries[*(const uint64_t *)left & job->number_mask], job->lane);
    const pt_record b = record_of(&job->entries[*(const uint64_t *)right & job->number_mask], job->lane);
    return compare_bytes(a.data, a.size, b.data, b.size);
}

static void sort_entries(const sorting *job, uint64_t *words, uint64_t *spare, size_t count) {
    const unsigned bits = pack_keys(job, words, count);
    if (!bits) {
        qsort_r(words, count, sizeof *words, by_bytes, (void *)job);
        return;
    }
    if (count > FEW_WORDS) sort_words(words, spare, count, bits + job->number_bits);
    insertion_sort(words, count); /* no word is more than FEW_WORDS from its place */
    for (size_t begin = 0, end = 1; begin < count; begin = end++) {
        while (end < count && (words[end] ^ words[begin]) <= job->number_mask) end++;
        if (end - begin > 1) sort_entries(job, words + begin, spare, end - begin);
    }
}

/* `lane` begins with `count` entries. Gives their numbers, ordered by bucket, key and bytes, in `order`,
 * which has room for twice as many. */
static void order_lane(const char *lane, size_t count, uint64_t *order) {
    const unsigned number_bits = bit_length(count);
    const sorting job = {.lane = lane,
                         .entries = (const void *)lane,
                         .number_bits = number_bits,
                         .number_mask = (UINT64_C(1) << number_bits) - 1};
    for (size_t i = 0; i < count; i++) order[i] = i;
    if (count) sort_entries(&job, order, order + count, count);
    for (size_t i = 0; i < count; i++) order[i] &= job.number_mask;
}

/* Runs are merged through a tournament tree, in which each inner node keeps the loser of its match. */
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
    pontis_error *err = pt_spool_peek(&from->reader, MAX_RECORD_HEADER, &header);
    if (err) return err;
    uint64_t rise = 0, low = 0;
    const char *at = pt_unpack_pair(header, &rise, &low);
    uint32_t size = (uint8_t)*at++;
    if (size == LONG_RECORD) {
        memcpy(&size, at, sizeof size);
        at += sizeof size;
    }
    const size_t header_size = (size_t)(at - header);
    err = pt_spool_take(&from->reader, header_size + size, &header);
    *record = (pt_record){.key = {record->key.high + rise, low + (record->key.low & -(uint64_t)!rise)},
                          .data = header + header_size,
                          .size = size};
    return err;
}

PT_INLINE bool same_key(pt_sort_key a, pt_sort_key b) {
    return !((a.high ^ b.high) | (a.low ^ b.low));
}

static bool wins_tie(const cursor *a, const cursor *b) {
    if (a->ended || b->ended) return b->ended;
    return compare_bytes(a->record.data, a->record.size, b->record.data, b->record.size) < 0;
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
              !compare_bytes(last->data, last->size, record->data, record->size);
    tree->last_key = record->key;
    last->size = 0;
    return pt_buffer_append(last, record->data, record->size);
}

static pontis_error *drain(tournament *tree, bool unique, pt_record_visitor *visit, void *context) {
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

static pontis_error *merge_runs(const sorted_run *runs, size_t count, size_t bucket, bool unique,
                                pt_record_visitor *visit, void *context) {
    if (!count) return NULL;
    tournament tree = {.cursors = calloc(count, sizeof(cursor)), .losers = calloc(count, sizeof(player))};
    const bool allocated = tree.cursors && tree.losers;
    pontis_error *err = allocated ? NULL : pt_out_of_memory();
    for (; allocated && !err && tree.count < count; tree.count++) {
        const sorted_run *run = &runs[tree.count];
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

/* Entries fill `memory` from the front and their bytes from the back. Sorting needs two words an entry
 * between them. */
typedef struct {
    char *memory;
    size_t capacity, count, data_start;
    char apart[PT_CACHE_LINE];
} sort_lane;

struct pt_sorter {
    pt_sorter_settings settings;
    pthread_mutex_t lock;
    pt_buffer runs;
    sort_lane lanes[];
};

pontis_error *pt_sorter_new(pt_sorter_settings settings, pt_sorter **out) {
    *out = calloc(1, sizeof **out + settings.lanes * sizeof(sort_lane));
    if (!*out) return pt_out_of_memory();
    **out = (pt_sorter){.settings = settings, .lock = PTHREAD_MUTEX_INITIALIZER};
    return NULL;
}

static size_t run_count(const pt_sorter *sorter) {
    return sorter->runs.size / sizeof(sorted_run);
}

static void free_run(sorted_run *run) {
    pt_spool_free(&run->records);
    free(run->starts);
}

void pt_sorter_free(pt_sorter *sorter) {
    if (!sorter) return;
    for (size_t i = 0; i < sorter->settings.lanes; i++) free(sorter->lanes[i].memory);
    for (size_t i = 0; i < run_count(sorter); i++) free_run((sorted_run *)sorter->runs.data + i);
    pt_buffer_free(&sorter->runs);
    free(sorter);
}

static sorted_run empty_run(const pt_sorter *sorter) {
    return (sorted_run){.records.scratch = sorter->settings.scratch,
                        .starts = calloc(sorter->settings.buckets + 1, sizeof(uint64_t))};
}

PT_INLINE pontis_error *append_record(sorted_run *run, const pt_record *record) {
    const uint32_t size = (uint32_t)record->size;
    const uint64_t rise = record->key.high - run->last.high;
    char spare[MAX_RECORD_HEADER], *header = pt_spool_room(&run->records, sizeof spare, spare);
    char *at = pt_pack_pair(header, rise, record->key.low - (rise ? 0 : run->last.low));
    run->last = record->key;
    *at++ = (char)PT_MIN(size, LONG_RECORD);
    if (size == sizeof(uint32_t)) { /* a weight: common enough to spare it a call */
        memcpy(at, record->data, sizeof(uint32_t));
        return pt_spool_commit(&run->records, header, at + size);
    }
    memcpy(at, &size, sizeof size);
    pontis_error *err = pt_spool_commit(&run->records, header, size < LONG_RECORD ? at : at + sizeof size);
    return err || !size ? err : pt_spool_append(&run->records, record->data, size);
}

static void end_bucket(sorted_run *run, size_t bucket) {
    run->starts[bucket + 1] = pt_spool_size(&run->records);
    run->last = (pt_sort_key){0};
}

/* Takes the run, whose making ended in `err`. */
static pontis_error *keep_run(pt_sorter *sorter, sorted_run *run, pontis_error *err) {
    pthread_mutex_lock(&sorter->lock);
    if (!err) err = pt_buffer_append(&sorter->runs, run, sizeof *run);
    pthread_mutex_unlock(&sorter->lock);
    if (err) free_run(run);
    return err;
}

static pontis_error *spool_lane(pt_sorter *sorter, sort_lane *lane) {
    const size_t count = lane->count;
    if (!count) return NULL;
    sorted_run run = empty_run(sorter);
    if (!run.starts) return pt_out_of_memory();
    sort_entry *entries = (void *)lane->memory;
    uint64_t *order = (void *)(entries + count);
    order_lane(lane->memory, count, order);
    pontis_error *err = NULL;
    for (size_t bucket = 0, i = 0; !err && bucket < sorter->settings.buckets; bucket++) {
        for (; !err && i < count && entries[order[i]].bucket == bucket; i++) {
            const sort_entry *later = &entries[order[PT_MIN(i + 2 * PREFETCH_DISTANCE, count - 1)]];
            const sort_entry *soon = &entries[order[PT_MIN(i + PREFETCH_DISTANCE, count - 1)]];
            __builtin_prefetch(later);
            __builtin_prefetch(&later->at);
            if (soon->size_here > sizeof soon->at) __builtin_prefetch(lane->memory + soon->at);
            const pt_record record = record_of(&entries[order[i]], lane->memory);
            err = append_record(&run, &record);
        }
        end_bucket(&run, bucket);
    }
    if (!err) err = pt_spool_seal(&run.records);
    lane->count = 0;
    lane->data_start = lane->capacity;
    return keep_run(sorter, &run, err);
}

static size_t room_for(size_t entries, size_t bytes) {
    return entries * (sizeof(sort_entry) + 2 * sizeof(uint64_t)) + sizeof(uint32_t) + bytes;
}

static pontis_error *empty_lane(pt_sorter *sorter, sort_lane *lane, size_t size) {
    if (size > MAX_RECORD) return PT_ERROR(PT_ELIMIT, "a record of %zu bytes is too large to sort", size);
    pontis_error *err = spool_lane(sorter, lane);
    if (err || room_for(1, size) <= lane->capacity) return err;
    const size_t capacity = PT_MAX(PT_MIN(sorter->settings.lane_bytes, MAX_LANE), room_for(1, size));
    char *memory = pt_bulk_alloc(capacity);
    if (!memory) return pt_out_of_memory();
    free(lane->memory);
    *lane = (sort_lane){.memory = memory, .capacity = capacity, .data_start = capacity};
    return NULL;
}

pontis_error *pt_sorter_add(pt_sorter *sorter, size_t lane, size_t bucket, pt_sort_key key, size_t size,
                            char **data) {
    sort_lane *into = &sorter->lanes[lane];
    if (room_for(into->count + 1, size) > into->data_start) {
        pontis_error *err = empty_lane(sorter, into, size);
        if (err) return err;
    }
    sort_entry *entry = (sort_entry *)(void *)into->memory + into->count++;
    const uint32_t short_size = (uint32_t)size, size_here = PT_MIN(short_size, sizeof entry->at + 1);
    *entry = (sort_entry){.key = key, .bucket = (uint32_t)bucket, .size_here = size_here};
    *data = (char *)&entry->at;
    if (size <= sizeof entry->at) return NULL;
    into->data_start -= sizeof short_size + size;
    entry->at = (uint32_t)into->data_start;
    memcpy(into->memory + entry->at, &short_size, sizeof short_size);
    *data = into->memory + entry->at + sizeof short_size;
    return NULL;
}

static pontis_error *finish_lane(void *context, size_t index, size_t thread) {
    (void)thread;
    pt_sorter *sorter = context;
    pontis_error *err = spool_lane(sorter, &sorter->lanes[index]);
    free(sorter->lanes[index].memory);
    sorter->lanes[index] = (sort_lane){0};
    return err;
}

static pontis_error *append_merged(void *run, const pt_record *record) {
    return append_record(run, record);
}

static pontis_error *merge_oldest(pt_sorter *sorter, size_t count) {
    sorted_run merged = empty_run(sorter), *runs = sorter->runs.data;
    if (!merged.starts) return pt_out_of_memory();
    pontis_error *err = NULL;
    for (size_t bucket = 0; !err && bucket < sorter->settings.buckets; bucket++) {
        err = merge_runs(runs, count, bucket, sorter->settings.unique, append_merged, &merged);
        end_bucket(&merged, bucket);
    }
    if (!err) err = pt_spool_seal(&merged.records);
    for (size_t i = 0; i < count; i++) free_run(&runs[i]);
    sorter->runs.size -= count * sizeof *runs;
    memmove(runs, runs + count, sorter->runs.size);
    return keep_run(sorter, &merged, err);
}

pontis_error *pt_sorter_finish(pt_sorter *sorter, pt_pool *pool) {
    pontis_error *err = pt_try_each(pool, sorter->settings.lanes, finish_lane, sorter);
    /* A scan holds a window on every run. */
    const size_t fan_in = PT_MAX(sorter->settings.lane_bytes / PT_SPOOL_WINDOW, SMALLEST_FAN_IN);
    while (!err && run_count(sorter) > fan_in)
        err = merge_oldest(sorter, PT_MIN(fan_in, run_count(sorter) - fan_in + 1));
    return err;
}

pontis_error *pt_sorter_scan(const pt_sorter *sorter, size_t bucket, pt_record_visitor *visit,
                             void *context) {
    return merge_runs(sorter->runs.data, run_count(sorter), bucket, sorter->settings.unique, visit, context);
}
