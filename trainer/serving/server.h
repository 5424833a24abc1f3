/* graph_predictor as a server: the threads that take requests from HTTP and answer them. */
#pragma once

#include "common/net/http/http_server.h"
#include "trainer/serving/served_model.h"

extern const pt_option pt_serving_options[]; /* for a pt_serving_settings */

/* Serves until a stop signal, and then finishes the requests under way. Once it is ready it prints
 * "serving HOST:PORT". */
pontis_error *pt_serve(const pontis_conf *conf, const pt_serving_settings *settings,
                       const pt_http_settings *http);
