/* A distributed job as members of a cluster: parameter servers, workers and an evaluator. */
#pragma once

#include "tools/cluster/roles.h"

typedef struct {
    pt_options options; /* sets the next five */
    size_t ps, workers, max_restarts;
    bool evaluator, host_shard;

    pt_options peeked; /* sets the next five, from the trainer's options */
    const char *model_dir, *peer_timeout, *threads, *mode;

    pt_text_list trainer_options;
    char *record_path;   /* of the file that the chief writes when the run begins */
    uint64_t run_before; /* in it at the launch */
} pt_cluster_job;

void pt_cluster_job_init(pt_cluster_job *job);
/* If any of the job's options was given: checks them, and marks the supervisor as distributed. */
pontis_error *pt_cluster_job_plan(pt_cluster_job *job, pt_cluster *cluster, pt_text_list trainer_options);
/* Does not wait. */
pontis_error *pt_cluster_job_start(pt_cluster_job *job, pt_cluster *cluster, pt_member **chief);
void pt_cluster_job_free(pt_cluster_job *job);
