/* Pontis's own programs as members of a cluster. */
#pragma once

#include <limits.h>

#include "common/cli/options.h"
#include "tools/cluster/supervisor.h"

#define PT_CLUSTER_ZK_PATH "/pontis"

typedef struct {
    const char *data_dir;
    size_t shards, replicas, threads;
    bool mmap;

    const char *zk_addr;
    char program_folder[PATH_MAX];
    pt_supervisor supervisor;
} pt_cluster;

/* The other programs are beside this one, so that all are of one version. */
pontis_error *pt_cluster_find_programs(pt_cluster *cluster);
/* The program, and how it reaches the private ZooKeeper. */
void pt_cluster_begin_command(const pt_cluster *cluster, const char *program, pt_arguments *command);
/* Adds a trainer with the user's options, and leaves it to be started. */
pontis_error *pt_cluster_add_trainer(pt_cluster *cluster, pt_stage stage, const char *name,
                                     pt_text_list options, pt_member **out);
/* Neither waits. */
pontis_error *pt_cluster_start_servers(pt_cluster *cluster);
pontis_error *pt_cluster_start_trainer(pt_cluster *cluster, pt_text_list options, pt_member **out);
