#include "client/queries/shard_pass.h"

#include "client/queries/population.h"
#include "client/queries/result.h"
#include "sampler/permutation.h"

enum { PLACE_STREAM, MEMBER_STREAM };

typedef struct {
    pt_population members;
    uint64_t places;                         /* in its batches */
    uint64_t surplus_before, lacking_before; /* members without a place, and the reverse, in earlier shards */
} shard;

static uint32_t shard_of(const pt_manifest *manifest, const pt_population *all, const pt_range *range,
                         size_t count) {
    const uint32_t partition = all->counts_by_partition
                                   ? pt_rank_partition(range->first)
                                   : pt_partition_of(&manifest->maps[all->entity], range->first);
    return (uint32_t)(partition % count);
}

static pontis_error *divide_members(const pt_manifest *manifest, const pt_population *all, pt_arena *memory,
                                    shard *shards, size_t count) {
    pt_range *ranges = pt_arena_alloc(memory, all->range_count, sizeof *ranges);
    if (!ranges) return pt_out_of_memory();
    for (const pt_range *range = all->ranges; range < all->ranges + all->range_count; range++)
        shards[shard_of(manifest, all, range, count)].members.range_count++;
    for (size_t s = 0; s < count; s++) {
        shards[s].members.ranges = ranges;
        ranges += shards[s].members.range_count;
        shards[s].members.range_count = 0;
    }
    for (const pt_range *range = all->ranges; range < all->ranges + all->range_count; range++) {
        pt_population *members = &shards[shard_of(manifest, all, range, count)].members;
        members->ranges[members->range_count++] = *range;
    }
    for (size_t s = 0; s < count; s++) pt_population_total(&shards[s].members);
    return NULL;
}

static void divide_places(pt_shard_turns turns, uint64_t length, shard *shards) {
    const uint64_t round = turns.shards * turns.batch_size, rest = length % round;
    uint64_t surplus = 0, lacking = 0;
    for (size_t s = 0; s < turns.shards; s++) {
        const uint64_t start = (s + turns.shards - turns.first_shard) % turns.shards * turns.batch_size;
        shard *one = &shards[s];
        one->places =
            length / round * turns.batch_size + PT_MIN(rest - PT_MIN(start, rest), turns.batch_size);
        one->surplus_before = surplus;
        one->lacking_before = lacking;
        surplus += one->members.count - PT_MIN(one->places, one->members.count);
        lacking += one->places - PT_MIN(one->places, one->members.count);
    }
}

/* A shard's places, once shuffled, take its members in their shuffled order, and then the others' surplus. */
static uint64_t rank_at(const shard *shards, size_t count, size_t own, uint64_t place, uint64_t seed) {
    const shard *from = &shards[own];
    uint64_t index = pt_permute(pt_subkey(pt_subkey(seed, PLACE_STREAM), own), from->places, place);
    if (index >= from->members.count) {
        const uint64_t spare = from->lacking_before + index - from->members.count;
        for (from = shards; count > 1; count -= count / 2)
            from += from[count / 2].surplus_before <= spare ? count / 2 : 0;
        index = from->places + spare - from->surplus_before;
    }
    const uint64_t key = pt_subkey(pt_subkey(seed, MEMBER_STREAM), (uint64_t)(from - shards));
    return pt_population_rank(&from->members, pt_permute(key, from->members.count, index));
}

pontis_error *pt_shard_pass_read(pontis_graph *graph, pontis_entity entity, pt_shard_turns turns,
                                 uint64_t first, uint64_t seed, const pontis_options *options,
                                 pontis_result *result) {
    if (!turns.shards || !turns.batch_size)
        return PT_ERROR(PT_EINVAL, "a pass by shard needs shards and batches");
    pt_population all = {0};
    pontis_error *err = pt_result_begin(result, graph, NULL, NULL, NULL);
    if (!err) err = pt_population_select(graph, (pt_entity)entity, options, &result->memory, &all);
    if (err) return pt_result_end(result, err);
    const uint64_t batch = first / turns.batch_size,
                   count = PT_MIN(turns.batch_size, all.count - PT_MIN(first, all.count));
    shard *shards = pt_arena_alloc(&result->memory, turns.shards, sizeof *shards);
    uint64_t *ranks = pt_arena_alloc(&result->memory, count, sizeof *ranks);
    err = shards && ranks ? divide_members(graph->manifest, &all, &result->memory, shards, turns.shards)
                          : pt_out_of_memory();
    if (err) return pt_result_end(result, err);
    divide_places(turns, all.count, shards);
    for (size_t i = 0; i < count; i++)
        ranks[i] = rank_at(shards, turns.shards, (turns.first_shard + batch) % turns.shards,
                           batch / turns.shards * turns.batch_size + i, seed);
    return pt_result_end(result,
                         pt_population_describe(graph, &result->router, &all, ranks, count, &result->reply));
}
