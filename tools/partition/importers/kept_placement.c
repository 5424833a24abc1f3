#include "tools/partition/importers/kept_placement.h"

/* Beyond an even share of the new nodes, a partition takes a twentieth of the mean partition's nodes, or this
 * many. Otherwise a hub would draw them all to its own. */
#define SLACK_DIVISOR 20
#define LEAST_SLACK 8

bool pt_has_hashed_placement(const pt_manifest *manifest, const pt_partition *partitions) {
    for (size_t p = 0; p < manifest->partition_count; p++) {
        const pt_partition *part = &partitions[p];
        for (uint64_t i = 0; i < part->directory_size; i++)
            if (pt_index_at(part->directory_handles, i) - part->adjacency.first_node >= part->adjacency.nodes)
                return false;
    }
    return true;
}

/* Boyer and Moore's majority vote. `lead` is 0 until the first vote, and then one more than the margin. */
typedef struct {
    uint32_t partition, lead;
} ballot;

static void vote(ballot *box, uint32_t partition) {
    if (box->lead <= 1)
        *box = (ballot){partition, 2};
    else if (box->partition != partition)
        box->lead--;
    else if (box->lead < UINT32_MAX)
        box->lead++;
}

/* Each added edge between a new node and an old one is a vote for the old one's partition. */
static void count_votes(pt_snapshot at, ballot *ballots) {
    const pt_changes *changes = at.changes;
    const uint64_t built = changes->manifest->built[PT_NODES];
    for (uint64_t source = 0, limit = pt_snapshot_node_limit(at); source < limit; source++) {
        const pt_location node = pt_changes_locate(changes, PT_NODES, source);
        const pt_row_changes *row = pt_changes_row(node.partition, node.index * changes->rows_per_node);
        for (const pt_added_edge *edge = NULL; (edge = pt_next_added_edge(at, row, NULL, edge));) {
            const uint64_t target = edge->head.key, older = PT_MIN(source, target),
                           newer = PT_MAX(source, target);
            if (older < built && newer >= built)
                vote(&ballots[newer - built], pt_manifest_partition(changes->manifest, PT_NODES, older));
        }
    }
}

pontis_error *pt_place_added_nodes(pt_snapshot at, uint32_t **out) {
    const pt_manifest *manifest = at.changes->manifest;
    const size_t partitions = manifest->partition_count;
    const uint64_t built = manifest->built[PT_NODES], added = pt_snapshot_node_limit(at) - built;
    const uint64_t room = added / partitions + PT_MAX(built / partitions / SLACK_DIVISOR, LEAST_SLACK);
    uint32_t *places = *out = calloc(added + 1, sizeof *places);
    ballot *ballots = calloc(added + 1, sizeof *ballots);
    uint64_t *joined = calloc(partitions, sizeof *joined);
    pontis_error *err = places && ballots && joined ? NULL : pt_out_of_memory();
    if (!err) count_votes(at, ballots);
    for (uint64_t i = 0; !err && i < added; i++) {
        const pt_id id = pt_added_node_id(&manifest->schema, pt_changes_added_node(at.changes, built + i));
        const bool joins = ballots[i].lead && joined[ballots[i].partition] < room;
        places[i] = joins ? ballots[i].partition : pt_directory_partition(pt_id_hash(id), partitions);
        joined[places[i]] += !pt_snapshot_node_removal(at, built + i);
    }
    free(ballots);
    free(joined);
    return err;
}
