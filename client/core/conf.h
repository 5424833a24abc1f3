/* The options that open a graph. Programs put `options` among their tables, so that all share them. */
#pragma once

#include <pontis/pontis.h>

#include "common/net/security/credentials.h"
#include "graph_engine/updates/follower.h"

struct pontis_conf {
    pt_options options;
    const char *data_dir, *zk_addr, *zk_path, *servers;
    const char *fingerprint; /* 16 hex digits; NULL for any build */
    uint64_t graph_version;  /* if it is given */
    pt_update_settings updates;
    bool mmap, host_shard;
    uint64_t shard_idx, shard_num; /* these four go with host_shard */
    const char *listen, *advertise;
    size_t threads; /* 0: one per CPU */
    double connect_timeout, load_timeout, call_timeout, hedge_after;
    size_t chunk_bytes, feature_cache;
    pt_security security;
};

/* For a conf on the stack. Release it with pt_options_free(&conf->options), as pt_program_main() does. */
void pt_conf_init(pontis_conf *conf);
/* Makes `copy` the same, with texts of its own. Release it likewise, even after a failure. */
pontis_error *pt_conf_copy(const pontis_conf *conf, pontis_conf *copy);
/* Refuses NULL, and options that do not go together. */
pontis_error *pt_conf_check(const pontis_conf *conf);
