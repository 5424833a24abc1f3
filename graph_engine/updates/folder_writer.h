/* Changes a folder log. Whoever does holds the lock of its last segment. That file may have a name in the
 * folders of several builds, which is how they share one log. So a new segment is begun only while it has one
 * name: the other folders would not get it. */
#pragma once

#include "graph_engine/updates/update_log.h"

/* As pt_update_log_append(). Without `may_begin`, a log that has no file is an error. */
pontis_error *pt_folder_log_append(const pt_update_log_settings *settings, bool may_begin,
                                   pt_string_view record, double timeout, uint64_t *version);
/* Gives a log that has no file an empty one. It does nothing for a log that is no folder. */
pontis_error *pt_folder_log_begin(const pt_update_log_settings *settings);
