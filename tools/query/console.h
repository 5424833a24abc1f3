/* graph_query without a command: the same commands, a line at a time, on a graph that stays open. */
#pragma once

#include <pontis/pontis.h>
#include <stdbool.h>

/* On a terminal it has editing, history and completion, and a mistake only costs its line. Otherwise it reads
 * a script, and fails at the end if any line did. */
pontis_error *pt_console_run(const pontis_conf *conf, pontis_graph *graph, bool json);
