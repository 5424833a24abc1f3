/* Makes the file of an export's index. */
#pragma once

#include "common/io/file.h"
#include "tools/query/embeddings.h"

/* The file appears whole or not at all. It fails at once if another process is making one in `folder`. */
pontis_error *pt_export_index_build(pt_command_context *cmd, const pt_embeddings *embeddings, pt_pool *pool,
                                    const char *folder, const char *path, uint64_t key);
