/* One signed request to the bucket of a call's URL. */
#pragma once

#include "common/io/object_store/driver.h"

/* Set the request's method, body, target and at most two headers, from the first on. `query` is encoded and
 * in the order of its names, as signing needs. Any reply but a success is an error with the service's
 * message. */
pontis_error *pt_s3_send(pt_object_store_call *call, const char *key, const char *query,
                         pt_http_request request);
/* Whether the call's last reply was this error. */
bool pt_s3_said(const pt_object_store_call *call, const char *code);

pontis_error *pt_s3_write(pt_object_store_call *call, const char *data, size_t bytes);
pontis_error *pt_s3_abandon_write(pt_object_store_call *call);
