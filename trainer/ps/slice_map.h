/* Which parameter server has each group of slices. Group g lives on server g, its home, and with replicas on
 * the next one too. Its view names the primary and the backup, and is stamped with an epoch.
 *
 * The views are ZooKeeper's note of the role. A server changes one by a claim in its own entry, which the
 * note takes only if its epoch is higher. So of two servers that claim the next epoch, one wins, and both
 * find out. Threads: any. */
#pragma once

#include "common/net/address.h"
#include "common/net/registry/registry.h"

typedef struct pt_slice_map pt_slice_map;

typedef struct {
    uint64_t epoch; /* 0 if the group has no view yet */
    uint64_t side;  /* of the primary: 0 at home, and 1 on the next server */
    uint64_t primary,
        backup; /* incarnations. The backup has every acknowledged write, and is 0 if none has */
} pt_view;

typedef struct {
    uint64_t run, ps_num, replicas;
    uint64_t index, incarnation; /* the highest ever seen, or 0 */
    char address[PT_ADDRESS_TEXT];
    bool is_present;
} pt_ps_server;

static inline size_t pt_server_of_group(size_t group, uint64_t side, size_t ps_num) {
    return (group + side) % ps_num;
}

/* It does not wait. The credentials outlive it. Close *out even after a failure. */
pontis_error *pt_slice_map_open(const char *zk_addr, const char *zk_path, const pt_credentials *credentials,
                                pt_slice_map **out);
void pt_slice_map_close(pt_slice_map *map);
/* Waits for ZooKeeper's first answer. */
pontis_error *pt_slice_map_await(pt_slice_map *map, double timeout);

/* None of these four waits. */
pt_view pt_slice_map_view(pt_slice_map *map, uint64_t run, size_t group);
pt_ps_server pt_slice_map_server(pt_slice_map *map, size_t index);
/* For how long a server has not been listed, or 0. For one that never was, that is since this one first
 * joined. */
double pt_slice_map_absence(pt_slice_map *map, size_t index);
/* Whether every process that had the group's rows has been replaced. */
bool pt_slice_map_is_lost(pt_slice_map *map, uint64_t run, size_t group);

/* For a server: lists it in a run, with no claims, and waits until the map is up to date. */
pontis_error *pt_slice_map_join(pt_slice_map *map, const pt_ps_server *self, double timeout);
/* It does not wait, and stands until it is replaced. An epoch of 0 withdraws it. */
pontis_error *pt_slice_map_claim(pt_slice_map *map, size_t group, pt_view view);
