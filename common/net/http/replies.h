/* Replies as they go out: their headers, and how their statuses are counted. */
#pragma once

#include <microhttpd.h>

#include "common/net/http/call_queue.h"

extern const pt_protocol pt_http_protocol;

/* Its place among that protocol's codes. */
unsigned pt_http_code_of(unsigned status);
/* Hands the call's reply to libmicrohttpd, which can take one before the body or after it. */
bool pt_reply_send(const pt_queued_call *call, const char *allowed_methods, bool closes);
/* Writes the call's refusal while the body is still coming. The connection can carry nothing after it. */
bool pt_reply_interrupt(const pt_queued_call *call, const char *allowed_methods);
