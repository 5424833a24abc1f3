/* Protobuf messages to and from gRPC's buffers, and errors to and from its status codes. For rpc/ only. */
#pragma once

#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
#if __has_include(<grpc/credentials.h>)
#include <grpc/credentials.h>
#endif

#include "common/net/rpc/inbox.h"

/* A client pings a silent server this often while a call is open, and gives up this long after. */
#define PT_RPC_PING_MS 5000

/* A header with the size of the request, a trailer with the limit that it is over, and gRPC's own trailer for
 * "come back later". */
#define PT_RPC_REQUEST_BYTES "pontis-request-bytes"
#define PT_RPC_REQUEST_LIMIT "pontis-max-request-bytes"
#define PT_RPC_PUSHBACK "grpc-retry-pushback-ms"

/* Starts gRPC once for the process. */
void pt_rpc_start_library(void);
grpc_arg pt_rpc_argument(const char *name, int value);
gpr_timespec pt_rpc_after(double seconds);
/* NULL if the key is absent. */
const grpc_slice *pt_rpc_find_metadata(const grpc_metadata_array *metadata, const char *key);
/* 0 if the key is absent, or its value is no number. */
uint64_t pt_rpc_find_number(const grpc_metadata_array *metadata, const char *key);

/* `owners` may be NULL, and is else as for pt_rpc_answer_from(). */
pontis_error *pt_rpc_pack(const ProtobufCMessage *message, pt_buffer *const *owners, grpc_byte_buffer **out);
pontis_error *pt_rpc_unpack(grpc_byte_buffer *bytes, const ProtobufCMessageDescriptor *kind,
                            pt_rpc_inbox *inbox, const ProtobufCMessage **out);

grpc_status_code pt_rpc_status_of(pt_code code);
pt_code pt_rpc_code_of(grpc_status_code status);
