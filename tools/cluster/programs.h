/* Pontis's own programs as the supervisor's children: graph servers, and then predictors, a lone trainer or a
 * distributed job of parameter servers, workers and an evaluator. Starting one does not wait for it. */
#pragma once

#include <limits.h>

#include "common/cli/options.h"
#include "graph_engine/updates/follower.h"
#include "tools/cluster/supervisor.h"

#define PT_CLUSTER_ZK_PATH "/pontis"

typedef struct {
    const char *data_dir;
    size_t shards, replicas, threads, predictors;
    bool mmap;
    pt_update_settings updates;

    const char *zk_addr;
    char program_folder[PATH_MAX];
    pt_supervisor supervisor;
} pt_cluster;

/* The other programs are beside this one, so that all are of one version. */
pontis_error *pt_cluster_find_programs(pt_cluster *cluster);
pontis_error *pt_cluster_start_servers(pt_cluster *cluster);
pontis_error *pt_cluster_start_predictors(pt_cluster *cluster, pt_text_list options);

typedef struct {
    pt_options options; /* sets the next six */
    size_t ps, ps_replicas, workers, max_restarts;
    bool evaluator, host_shard;

    pt_options peeked; /* sets the next four, from the trainer's options */
    const char *model_dir, *peer_timeout, *threads, *mode;

    pt_text_list trainer_options;
    uint64_t run_before; /* in job.json at the launch */
} pt_cluster_job;

void pt_cluster_job_init(pt_cluster_job *job);
/* With predictors, or if any of the job's options was given: checks them, and marks the supervisor as
 * distributed. */
pontis_error *pt_cluster_job_plan(pt_cluster_job *job, pt_cluster *cluster, pt_text_list trainer_options);
pontis_error *pt_cluster_job_start(pt_cluster_job *job, pt_cluster *cluster, pt_child **chief);
/* Whether the plan is only parameter servers, which then serve tables. */
bool pt_cluster_job_is_tables(const pt_cluster_job *job);
pontis_error *pt_cluster_job_start_ps(const pt_cluster_job *job, pt_cluster *cluster);
