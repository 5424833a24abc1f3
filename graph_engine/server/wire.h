/* Requests and replies as the messages of pontis.proto. A message points into what it was made from, and the
 * other way round; `memory` holds the rest. */
#pragma once

#include "graph_engine/queries/query.h"
#include "graph_engine/server/pontis.pb-c.h"

#define PT_PROTOCOL 1
#define PT_SERVICE_PATH "/pontis.Graph/"
#define PT_MAX_PAGE ((size_t)32 << 20)

/* Sets everything but what the caller expects of the server, and the paging. */
pontis_error *pt_request_to_wire(const pt_request *request, pt_arena *memory, Pontis__Request *message);
/* Checks that the arrays agree in length; pt_request_check() does the rest. */
pontis_error *pt_request_from_wire(const Pontis__Request *message, const pt_query *query, pt_arena *memory,
                                   pt_request *request);

/* The page that starts `skip` items into the first row and has at most `most` items. */
pontis_error *pt_reply_to_wire(const pt_reply *reply, uint64_t skip, uint64_t most, pt_arena *memory,
                               Pontis__Reply *message);
/* Checks a page that answers up to `rows_asked` rows, and appends it to a reply that has room for them.
 * *skip is the items that the unfinished row has, before and after. */
pontis_error *pt_reply_from_wire(const Pontis__Reply *message, const pt_manifest *manifest, size_t rows_asked,
                                 uint64_t *skip, pt_reply *reply);
