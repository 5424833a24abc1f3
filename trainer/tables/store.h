/* A store of tables, and calls to all of its groups. In this process it has one group, which is called
 * without a message being packed. Threads: each takes a caller of its own from the store. */
#pragma once

#include "client/core/conf.h"
#include "trainer/ps/machine.h"
#include "trainer/ps/ps_client.h"
#include "trainer/tables/arrays.h"
#include "trainer/tables/config.h"

/* One group's part of a call. gRPC takes the buffers that are large. */
typedef struct {
    Pontis__Ps__TableCall table;
    pt_buffer keys, stamps, values, stored;
} pt_table_part;

typedef struct pt_table_caller pt_table_caller;

struct pontis_table_store {
    pid_t opener;
    pontis_conf conf;
    size_t groups;
    pt_credentials credentials;
    pt_slice_map *map; /* NULL in this process, */
    void *state;       /* where this is the group, */
    pthread_rwlock_t state_lock;
    pthread_mutex_t idle_lock;
    pt_table_caller *idle;
};

struct pt_table_caller {
    pontis_table_store *store;
    pt_table_caller *next_idle;
    pt_ps_client *client;
    pt_ps_call local;
    pt_buffer scratch[5];
    pt_table_part parts[];
};

/* Refuses NULL, and a store that came through fork(). */
pontis_error *pt_table_caller_take(pontis_table_store *store, pt_table_caller **out);
/* Accepts NULL, and passes `err` on. */
pontis_error *pt_table_caller_return(pt_table_caller *caller, pontis_error *err);

/* Gives each part these fields, and no rows. */
void pt_table_caller_begin(pt_table_caller *caller, Pontis__Ps__TableCall fields);
/* Calls the first `groups` with their parts. */
pontis_error *pt_table_caller_call(pt_table_caller *caller, const char *method, size_t groups);
/* Calls all, when they have had the same pushes. */
pontis_error *pt_table_caller_call_at_cut(pt_table_caller *caller, const char *method);

/* These three are for after a call that succeeded, and last until the next. */
const Pontis__Ps__Reply *pt_table_caller_reply(const pt_table_caller *caller, size_t group);
pontis_error *pt_table_caller_arrays(const pt_table_caller *caller, size_t group, pt_table_arrays *out);
pontis_error *pt_table_caller_state(const pt_table_caller *caller, size_t group, Pontis__Ps__TableState *out);

static inline Pontis__Ps__TableCall pt_table_call_for(const char *name, uint64_t generation) {
    Pontis__Ps__TableCall fields = PONTIS__PS__TABLE_CALL__INIT;
    fields.name = (char *)name;
    fields.generation = generation;
    return fields;
}

static inline uint32_t pt_table_group_of(const pontis_table_store *store, uint64_t key) {
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a store has at least one group */
    return pt_slice_of(key) % (uint32_t)store->groups;
}

/* Never 0. */
pontis_error *pt_table_random_id(uint64_t *out);
