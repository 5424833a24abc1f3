/* A graph server's entry in ZooKeeper: its address, shard and build, as JSON. */
#pragma once

#include "common/net/address.h"
#include "common/net/registry/registry.h"

#define PT_REGISTRY_ROLE "graph"

typedef struct {
    char address[PT_ADDRESS_TEXT];
    bool is_ready, has_failed;
    uint32_t shard_idx, shard_num;
    uint64_t fingerprint;
    int64_t built_at;
    uint64_t lineage, build_version; /* as in pt_update_origin */
} pt_registration;

pontis_error *pt_registration_write(const pt_registration *entry, char text[PT_MAX_ENTRY]);
pontis_error *pt_registration_parse(const char *text, pt_registration *out);
/* A server of the newest build that has one for every shard among these, or NULL. */
const pt_registration *pt_newest_complete_build(const pt_registration *servers, size_t count);
