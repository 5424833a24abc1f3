/* Each line of an input is a record for a small undirected graph that has every kind of column. Any may be
 * rejected, but each version's counts must agree with its nodes and edges, and stay as they were. */
#include <xxhash.h>

#include "graph_engine/updates/apply.h"
#include "tests/fuzz/import.h"

#define PARTITIONS 2
#define MAX_VERSIONS 16

static const char nodes[] = "id,type,weight,split,label,x:dense,count:int64,tags:categories,seen:ids,"
                            "scores:floats,note:bytes\n"
                            "0,a,1,train,c0,0 1,2033,p q,1 2,0.5,n0\n"
                            "1,a,2,test,c1,1 2,2031,q,3,1 2,n1\n"
                            "2,b,0,,,2 3,,,,,\n"
                            "named,b,1,valid,c0,3 4,2032,r,4,3,n3\n";
static const char edges[] = "src,dst,type,weight,time,split,note:bytes\n"
                            "0,1,s,1,1,train,e0\n0,1,s,2,2,train,e1\n0,2,t,1,3,train,\n2,2,s,1,,train,e3\n"
                            "1,named,t,3,5,valid,e4\n2,named,s,1,6,test,e5\n";

static pt_manifest *manifest;
static pt_partition partitions[PARTITIONS];

static void unload_graph(void) {
    for (size_t p = 0; p < PARTITIONS; p++) pt_partition_unload(&partitions[p]);
    pt_manifest_free(manifest);
}

static void load_graph(void) {
    pt_partition_settings import = pt_fuzz_settings();
    const char *tables[] = {pt_fuzz_file("nodes.csv", nodes, strlen(nodes)),
                            pt_fuzz_file("edges.csv", edges, strlen(edges))};
    import.nodes = (pt_text_list){&tables[PT_NODES], 1};
    import.edges = (pt_text_list){&tables[PT_EDGES], 1};
    import.build.num_partitions = PARTITIONS;
    import.build.undirected = true;
    pt_fuzz_import(&import);
    pt_fuzz_must(pt_manifest_load(import.build.output, &manifest));
    for (uint32_t p = 0; p < PARTITIONS; p++)
        pt_fuzz_must(pt_partition_load(import.build.output, manifest, p, false, &partitions[p]));
    if (atexit(unload_graph)) abort();
}

static void apply(pt_changes *changes, pt_stamp stamp, pt_string_view record) {
    pt_update_batch batch = {0};
    pt_update_plan plan = {0};
    pontis_error *refusal = pt_update_batch_read(&manifest->schema, record, &batch);
    if (!refusal) refusal = pt_update_plan_make((pt_snapshot){changes, stamp - 1}, partitions, &batch, &plan);
    /* Any other error would stop every server that follows the log. */
    pt_fuzz_must(refusal ? pt_error_ignore(refusal, PT_EDATA)
                         : pt_changes_apply(changes, stamp, &batch, &plan, SIZE_MAX));
    pt_update_plan_free(&plan);
    pt_update_batch_free(&batch);
}

static uint64_t count_of(pt_snapshot at, pt_entity entity) {
    uint64_t count = 0;
    for (uint32_t p = 0; p < PARTITIONS; p++)
        for (uint32_t type = 0; type < manifest->schema.type_count[entity]; type++)
            for (pt_split split = 0; split < PT_SPLITS; split++)
                count += pt_snapshot_count(at, entity, p, type, split);
    return count;
}

static uint64_t hash_cells(pt_snapshot at, pt_entity entity, uint32_t type, uint64_t handle, uint64_t hash) {
    for (size_t c = 0; c < manifest->schema.column_count; c++) {
        const pt_column *column = &manifest->schema.columns[c];
        uint64_t count = 0;
        const void *values =
            column->entity == entity && column->type == type ? pt_snapshot_cell(at, c, handle, &count) : NULL;
        if (values) hash = XXH3_64bits_withSeed(values, count * pt_column_value_size(column), hash);
    }
    return XXH3_64bits_withSeed(&handle, sizeof handle, hash);
}

/* Gives a hash of the version. */
static uint64_t check_version(pt_snapshot at) {
    uint64_t hash = 0, node_count = 0, edge_count = 0, degrees = 0, train_edges = 0;
    for (uint64_t node = 0; node < pt_snapshot_node_limit(at); node++) {
        if (pt_snapshot_node_removal(at, node)) continue;
        const pt_location place = pt_changes_locate(at.changes, PT_NODES, node);
        node_count++;
        degrees += pt_snapshot_degree(at, place.partition, place.index);
        hash = hash_cells(at, PT_NODES, pt_snapshot_node(at, node).type, node, hash);
    }
    for (uint32_t p = 0; p < PARTITIONS; p++) {
        const uint64_t end = manifest->partitions[p].count[PT_EDGES] + at.changes->partitions[p].gained_edges;
        for (uint64_t index = 0, source = 0; index < end; index++) {
            pt_edge edge;
            if (!pt_snapshot_edge(at, pt_changes_handle(at.changes, PT_EDGES, p, index), &source, &edge))
                continue;
            if (pt_snapshot_node_removal(at, source) || pt_snapshot_node_removal(at, edge.target)) abort();
            edge_count++;
            train_edges += edge.split == PT_TRAIN;
            hash = hash_cells(at, PT_EDGES, edge.type, edge.handle, hash);
        }
    }
    if (node_count != count_of(at, PT_NODES) || edge_count != count_of(at, PT_EDGES) ||
        degrees != train_edges)
        abort();
    return hash;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!manifest) load_graph();
    pt_changes *changes = NULL;
    pt_fuzz_must(pt_changes_new(manifest, partitions, &changes));
    uint64_t hashes[MAX_VERSIONS] = {check_version((pt_snapshot){changes, 0})};
    pt_stamp versions = 1;
    for (size_t at = 0; at < size && versions < MAX_VERSIONS; versions++) {
        const uint8_t *end = memchr(data + at, '\n', size - at);
        const size_t length = end ? (size_t)(end - data) - at : size - at;
        apply(changes, versions, (pt_string_view){(const char *)data + at, length});
        hashes[versions] = check_version((pt_snapshot){changes, versions});
        at += length + 1;
    }
    for (pt_stamp stamp = 0; stamp < versions; stamp++)
        if (check_version((pt_snapshot){changes, stamp}) != hashes[stamp]) abort();
    pt_changes_free(changes);
    return 0;
}
