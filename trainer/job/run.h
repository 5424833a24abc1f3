/* MODEL_DIR/job.json: the run that the chief has begun, and how it ended. Every process of a run starts from
 * the latest checkpoint, so rewinding a job is beginning another run. So is each epoch of --follow_updates.
 */
#pragma once

#include "trainer/job/role.h"
#include "trainer/tasks/graph_id.h"
#include "trainer/variables/table_store.h"

#define PT_RUN_FILE "job.json"
#define PT_MAX_MEMBERS (PT_MAX_WORKERS + PT_SLICES + 1)

typedef enum { PT_RUNNING, PT_SUCCEEDED, PT_FAILED, PT_RUN_STATUSES } pt_run_status;

/* Lines of NAME=VALUE. */
typedef struct {
    char text[4096];
} pt_shared_options;

/* What the chief's options say. A restarted chief carries a run on only if they still say the same. */
typedef struct {
    uint64_t worker_num, ps_num, ps_replicas;
    bool evaluator, sync;
    uint64_t accumulate_steps, epochs, max_steps;
    pt_optimizer optimizer;
    pt_shared_options options; /* for the other trainers to take */
} pt_run_shape;

typedef struct {
    uint64_t id; /* rises from run to run; 0 if there is none */
    pt_run_status status;
    char message[1000]; /* why it failed */
    uint64_t written_at;
    pt_run_shape shape;
    pt_graph_id graph; /* zero in a file of format 1 */
    uint64_t batches_per_epoch, end_batch;
    uint64_t pause_batch; /* where this run ends. If that is before `end_batch`, another follows */
    uint64_t members[PT_MAX_MEMBERS]; /* incarnations, or 0: the workers, the servers, the evaluator */
} pt_run;

static inline size_t pt_run_member_count(const pt_run_shape *shape) {
    return shape->worker_num + shape->ps_num + shape->evaluator;
}

bool pt_run_shapes_agree(const pt_run_shape *a, const pt_run_shape *b);
/* Without a file, the id is 0. */
pontis_error *pt_run_read(const char *path, pt_run *out);
/* For the chief, which holds the folder's lease. */
pontis_error *pt_run_write(const char *path, const pt_run *run);
/* Changes the run, and says whether it is to be written. */
typedef bool pt_run_amendment(void *context, pt_run *run);
/* For any other member. Reads the file into `run` and writes it back amended, but never over what the chief
 * has written in between. */
pontis_error *pt_run_amend(const char *path, uint64_t incarnation, pt_run *run, pt_run_amendment *amend,
                           void *context);
/* For such a member once it has been replaced: it writes no more files in the folder, such as its logs. */
void pt_run_fence_out(const char *path);
