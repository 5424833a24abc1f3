/* Requests and replies as the messages of pontis.proto. A message points into what it was made from, and the
 * other way round; a pt_wire_memory holds the rest. */
#pragma once

#include "common/net/rpc/fields.h"
#include "graph_engine/queries/query.h"
#include "graph_engine/server/pontis.pb-c.h"

#define PT_PROTOCOL 2
#define PT_NARROW_PROTOCOL 2 /* the first that has narrow arrays */
#define PT_SERVICE_PATH "/pontis.Graph/"
#define PT_LACKING_FIELD 20 /* of a Reply */
#define PT_MAX_PAGE ((size_t)32 << 20)

/* For one request and its reply. Zeroed is empty. */
typedef struct {
    pt_arena parts;
    pt_buffer arguments[PT_ARGS], excluded; /* narrow for a client, and wide again for a server */
    pt_buffer position_runs;                /* wide */
    pt_buffer counts, narrow_counts, narrow[PT_ARRAYS];
} pt_wire_memory;

/* Ends a use. The buffers stay for the next, unless they take more than `max_kept` bytes. */
void pt_wire_memory_trim(pt_wire_memory *memory, size_t max_kept);

/* Sets everything but what the caller expects of the server, and the paging. */
pontis_error *pt_request_to_wire(const pt_request *request, pt_wire_memory *memory, Pontis__Request *message);
/* What the narrow arrays of a request take once they are wide. */
size_t pt_request_widened_bytes(const Pontis__Request *message);
/* Checks that the arrays agree in length; pt_request_check() does the rest. */
pontis_error *pt_request_from_wire(const Pontis__Request *message, const pt_query *query,
                                   pt_wire_memory *memory, pt_request *request);

typedef struct {
    uint64_t skip, most; /* it starts `skip` items into the first row, and has at most `most` */
    bool is_narrow;
} pt_page_cut;

pontis_error *pt_reply_to_wire(const pt_reply *reply, const pt_manifest *manifest, pt_page_cut cut,
                               pt_wire_memory *memory, Pontis__Reply *message);

/* Checks a narrow page that answers up to `rows_asked` rows, and appends it to a reply that has room for
 * them. *skip is the items that the unfinished row has, before and after. If it is `for_sink`, the reply does
 * not keep the values: pt_page_pour() must follow. */
pontis_error *pt_reply_from_wire(const pt_rpc_fields *page, const pt_manifest *manifest, size_t rows_asked,
                                 bool for_sink, uint64_t *skip, pt_reply *reply);

/* Takes rows of values of one width, in their order. An address has no alignment and does not last, and is
 * NULL if the row's status is not PT_ROW_OK. */
typedef struct {
    pontis_error *(*take)(void *context, const void *const *rows, size_t count);
    void *context;
} pt_page_sink;

/* Gives a sink the rows that a page has completed, which are the reply's from `first` on. With no page, they
 * are in the reply. */
pontis_error *pt_page_pour(const pt_rpc_fields *page, size_t first, pt_reply *reply, pt_page_sink sink);
