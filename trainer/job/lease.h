/* One process's hold on a folder, or on a place in it, which works where locks do not: across machines, and
 * on object stores.
 *
 * The holder rewrites a small file every second. A newcomer that sees it change is refused, and one that sees
 * it stand still takes it over. A holder that finds it gone, or another's, has lost the folder: from then on
 * pt_check_stop() fails. */
#pragma once

#include "common/base/error.h"

typedef struct pt_lease pt_lease;

/* `folder` is kept, and `name` is the file's path within it. `holder` is a number of this process's own.
 * `predecessor` is that of one which it is known to replace, and so need not wait for, or 0. With `fences`,
 * no earlier holder can change a file in the folder from now on, nor can this one once it has lost or
 * released the lease: see common/io/fence.h. Release *out even after a failure. */
pontis_error *pt_lease_take(const char *folder, const char *name, uint64_t holder, uint64_t predecessor,
                            bool fences, pt_lease **out);
/* Fails unless it is still held. Without a fence, it is for just before a file is changed. */
pontis_error *pt_lease_check(const pt_lease *lease);
void pt_lease_release(pt_lease *lease);
