/* What a parameter server keeps of one group of slices, as a state machine: a job's variables, or users'
 * tables. The same writes in the same order must give the same state, since that is all that a backup gets.
 *
 * A row's next value may depend on the write and on that row, and on no other. So a new follower can take the
 * writes while the rows are still being copied to it: each copy replaces whatever it has made of that row. */
#pragma once

#include <pthread.h>

#include "common/base/row_map.h"
#include "common/base/text.h"
#include "common/net/rpc/routes.h"
#include "trainer/ps/protocol.h"

#define PT_PS_BUFFERS 16

/* Lasts until the reply is packed. */
typedef struct {
    const Pontis__Ps__Request *request;
    pt_rpc_exchange *exchange; /* its parts are the request's rows */
    Pontis__Ps__Reply reply;
    size_t max_reply_bytes;
    size_t room; /* the bytes that the rows may still grow by. A follower has no limit, since it must obey */
    pt_arena memory;
    pt_buffer
        buffers[PT_PS_BUFFERS]; /* for any use. A reply's large arrays are sent from them with no copy */
} pt_ps_call;

void pt_ps_call_free(pt_ps_call *call);

typedef enum {
    PT_PS_READ,  /* beside other reads */
    PT_PS_LOCAL, /* alone, and it changes nothing that a backup needs */
    PT_PS_WRITE, /* on both replicas, and once however often it is repeated */
    PT_PS_PUSH,  /* the same, and a client sends one to every group. A cut lies between these */
    PT_PS_OWN,   /* a write that the primary itself makes */
} pt_ps_method_kind;

typedef pontis_error *pt_ps_step(void *state, pt_ps_call *call);

typedef struct {
    const char *name;
    pt_ps_method_kind kind;
    /* Of a write, and it may be NULL. It changes nothing: it refuses, answers not_yet, or prepares `call`. */
    pt_ps_step *check;
    pt_ps_step *run; /* that of a write fails only for lack of memory */
} pt_ps_method;

typedef struct {
    size_t index, count;
    pthread_rwlock_t *lock; /* which every call holds, for a state's own threads */
} pt_ps_group;

typedef struct {
    void *context;
    const pt_ps_method *methods; /* the last has no name */
    bool starts_afresh;          /* a group whose rows are lost is opened again. Otherwise it waits */

    /* The state that a group begins with. Each of these two leaves *state to be closed, even after a failure.
     */
    pontis_error *(*open)(void *context, pt_ps_group group, void **state);
    /* A follower's: that of the summary, with every table empty. */
    pontis_error *(*restore)(void *context, pt_ps_group group, pt_string_view summary, void **state);
    /* Appends all but the rows. */
    pontis_error *(*summarize)(void *state, pt_buffer *summary);
    /* Without the lock. */
    void (*close)(void *state);

    /* Before each call of a client's. It may be NULL. */
    pontis_error *(*admit)(const void *state, const Pontis__Ps__Request *request);
    /* The rows of the table with the lowest number from *table on, which it sets; or NULL. No number is used
     * twice. */
    pt_row_map *(*find_table)(void *state, uint64_t *table);
} pt_ps_machine;

/* For a check: refuses `new_bytes` of rows past the server's limit. The call waits instead if only a
 * snapshot's copies are in the way, which with this write would take `snapshot_bytes`. */
pontis_error *pt_ps_check_room(pt_ps_call *call, size_t new_bytes, size_t snapshot_bytes);
/* For a read: refuses a reply of more than max_reply_bytes. */
pontis_error *pt_ps_check_reply_size(pt_ps_call *call, size_t bytes);

/* A summary is a series of pieces, each with its length. Both ends are the same program. Each of these does
 * nothing if *err is set, and else leaves its failure there. */
void pt_summary_put(pt_buffer *summary, const void *data, size_t bytes, pontis_error **err);
void pt_summary_take(pt_string_view *summary, void *data, size_t bytes, pontis_error **err);
/* A piece of any number of items, which it appends. */
void pt_summary_take_items(pt_string_view *summary, size_t item_size, pt_buffer *items, pontis_error **err);
