/* One process's part in a job with parameter servers: joining a run, noticing when that is over, and ending
 * it. It has no thread of its own: every wait and every step polls it. */
#pragma once

#include "common/io/file.h"
#include "trainer/job/peers.h"
#include "trainer/ps/ps_client.h"

typedef enum {
    PT_JOB_GOES_ON,
    PT_JOB_SUCCEEDED,
    PT_JOB_FAILED,
    PT_JOB_RESTARTS, /* the run is over, and another follows */
    PT_JOB_REPLACED, /* a later incarnation has this process's place */
} pt_job_state;

typedef struct {
    const pt_job_place *place;
    pt_peers peers;
    pt_slice_map *slice_map; /* NULL in an evaluator */
    pt_path path;
    pt_run run;  /* the one joined */
    pt_run seen; /* in the file, lately */
    pt_job_state state;
    bool has_pushed; /* until then, the fault of a worker that is not needed is only its own */
    bool has_left;   /* `run` is over for this process, which is not yet in another */
    bool is_stuck;   /* after a stop signal: the others keep it waiting too long for a last checkpoint */
    bool has_gathered;
    bool waits_for_ranks; /* in the steps of --collective, where it would never hear of a next run */
    double next_read_at, stop_seen;
} pt_job;

/* After a stop signal, how long a process waits for others that have had none. */
#define PT_STOP_GRACE 3.0

/* Fails if a process that is alive has this one's place. */
pontis_error *pt_job_open(const pt_job_place *place, const char *zk_addr, const char *zk_path,
                          const pt_security *security, const char *model_dir, const char *address,
                          pt_job **out);
/* For all but the chief. Waits for a run that admits this process, other than the one that it has left. */
pontis_error *pt_job_join(pt_job *job);
/* The run that has been joined, in the terms of trainer/ps. */
pt_ps_run pt_job_ps_run(const pt_job *job);
/* For a worker that has joined a run, which starts from `step`. */
pontis_error *pt_job_open_ps_client(pt_job *job, uint64_t step, pt_ps_client **out);

/* For the chief. Whether the file has a run under way, of any shape, which is then in `seen`. */
pontis_error *pt_job_look(pt_job *job, bool *under_way);
/* Waits until the processes of this shape are there. It waits for optional ones only the first time, and up
 * to peer_timeout. */
pontis_error *pt_job_gather(pt_job *job, const pt_run_shape *shape);
/* Whether a run has lost any rows, and if so with which server. */
bool pt_job_has_lost_rows(pt_job *job, const pt_run *run, size_t *server);
/* Writes `run` to the file and joins it. */
pontis_error *pt_job_publish(pt_job *job, const pt_run *run);

/* Fails once this process should stop what it is doing; `state` then says why, or is still
 * PT_JOB_GOES_ON if this process is the first to find a fault. */
pontis_error *pt_job_poll(pt_job *job);
/* The same for a server that is in no run, and only holds its place. */
pontis_error *pt_job_keep_place(pt_job *job);
/* How many of the processes that the run needs have had a stop signal, and are still there. */
size_t pt_job_count_stopping(pt_job *job);
/* pt_job_poll() after a short sleep. */
pontis_error *pt_job_pause(pt_job *job);
/* Polls until the run is over. */
pontis_error *pt_job_await_end(pt_job *job);
/* After a failure: whether it only means that the next run is due. If so it is freed. */
bool pt_job_restarts(pt_job *job, pontis_error **err);

/* Takes how this process's work ended, and gives how the process should. The chief's success, and a fault
 * that the job cannot survive, are written to job.json for the others. Frees the job. */
pontis_error *pt_job_close(pt_job *job, pontis_error *outcome);
