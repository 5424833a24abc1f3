/* Unary gRPC calls, several at once: start them on a queue, and take them off it as they end. */
#pragma once

#include "common/net/rpc/fields.h"
#include "common/net/rpc/inbox.h"
#include "common/net/security/credentials.h"

typedef struct pt_rpc_channel pt_rpc_channel;
typedef struct pt_rpc_queue pt_rpc_queue;
typedef struct pt_rpc_call pt_rpc_call;

/* Connects on first use, giving each try `connect_seconds`. It does not inherit the back-off of an earlier
 * channel to the same address. Threads: any number may call through it. Close it with no call open. */
pt_rpc_channel *pt_rpc_channel_open(const char *address, const pt_credentials *credentials,
                                    size_t largest_reply, double connect_seconds);
/* gRPC 1.51 leaks the connection of a channel that is closed while a frozen server has yet to greet it. */
void pt_rpc_channel_close(pt_rpc_channel *channel);
bool pt_rpc_channel_is_connected(pt_rpc_channel *channel);
/* For the failure of a server that has never answered: adds how TLS may be the cause, if it may. */
pontis_error *pt_rpc_suspect_tls(pontis_error *err, const pt_credentials *credentials);

pt_rpc_queue *pt_rpc_queue_new(void);
/* No call may start after this; a thread that waits on the queue wakes once the open ones have ended. */
void pt_rpc_queue_shut(pt_rpc_queue *queue);
/* All of its calls have been taken off, or abandoned. */
void pt_rpc_queue_free(pt_rpc_queue *queue);
/* The tag of a call that has ended, or NULL if none does in that time, and now and then sooner. */
void *pt_rpc_queue_next(pt_rpc_queue *queue, double seconds);

/* The method and request are copied. The call ends within `timeout` seconds, however the server behaves. */
pontis_error *pt_rpc_call_start(pt_rpc_queue *queue, pt_rpc_channel *channel, const char *method,
                                const ProtobufCMessage *request, double timeout, void *tag,
                                pt_rpc_call **out);
/* The same, but it waits for a connection, where the other fails with the channel's last try. */
pontis_error *pt_rpc_call_start_when_connected(pt_rpc_queue *queue, pt_rpc_channel *channel,
                                               const char *method, const ProtobufCMessage *request,
                                               double timeout, void *tag, pt_rpc_call **out);

/* Fields of a request that are packed once, however often it is sent. `owners` are as for
 * pt_rpc_answer_from(). Each call holds on to what it sends, so they may be freed while one is open. */
typedef struct grpc_byte_buffer pt_rpc_packed;
pontis_error *pt_rpc_packed_new(const ProtobufCMessage *fields, pt_buffer *const *owners,
                                pt_rpc_packed **out);
void pt_rpc_packed_free(pt_rpc_packed *packed);
/* Like pt_rpc_call_start(), for a request that has these fields too. They may be NULL. */
pontis_error *pt_rpc_call_start_with(pt_rpc_queue *queue, pt_rpc_channel *channel, const char *method,
                                     const ProtobufCMessage *request, const pt_rpc_packed *more,
                                     double timeout, void *tag, pt_rpc_call **out);

/* Makes it end soon. It must still be taken off the queue and finished. */
void pt_rpc_call_cancel(pt_rpc_call *call);
/* Cancels it, and leaves the rest to its queue: one whose request is stuck in a full socket can take seconds
 * to end. For the thread that waits on the queue. */
void pt_rpc_call_abandon(pt_rpc_queue *queue, pt_rpc_call *call);
/* Frees a call that has ended, and gives its reply or its error. */
pontis_error *pt_rpc_call_finish(pt_rpc_call *call, const ProtobufCMessageDescriptor *kind,
                                 pt_rpc_inbox *inbox, const ProtobufCMessage **reply);
/* The same, but the reply is not unpacked. Free it even after a failure. */
pontis_error *pt_rpc_call_finish_in_place(pt_rpc_call *call, pt_rpc_fields *reply);
/* Before finishing a call that has ended: the server's limit, if it refused the request for its size, or
 * 0. */
size_t pt_rpc_call_exceeded_limit(const pt_rpc_call *call);
