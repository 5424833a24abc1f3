/* One operation of WebHDFS: at the name node that is active, and then where that sends us. */
#pragma once

#include "common/io/object_store/driver.h"
#include "common/json/json.h"

/* `operation` is such as "OPEN&offset=5". Set the request's method, and its body, or a target that the reply
 * must fill. Any reply but a success is an error with the service's message. */
pontis_error *pt_webhdfs_send(pt_object_store_call *call, const char *path, const char *operation,
                              pt_http_request request);
/* The same, for an answer in JSON. Release *out with yajl_tree_free(). */
pontis_error *pt_webhdfs_ask(pt_object_store_call *call, const char *method, const char *path,
                             const char *operation, yajl_val *out);
