/* What both ends of pontis_ps.proto share. */
#pragma once

#include "common/base/base.h"
#include "trainer/ps/pontis_ps.pb-c.h"

#define PT_PS_PROTOCOL 1
#define PT_PS_PATH "/pontis.ps.Variables/"
#define PT_MAX_PS_MESSAGE ((size_t)1 << 30)

/* A run, as one of its workers or servers knows it. */
typedef struct {
    uint64_t id;
    uint64_t index, incarnation; /* of this process, among those of its role */
    uint64_t ps_num, worker_num, accumulate_steps, batches_per_epoch, end_batch;
    bool sync;
} pt_ps_run;
