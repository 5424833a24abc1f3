/* The text of --fanouts and --eval_fanouts, as far as the trainer must read it. The client checks it. */
#pragma once

#include "common/base/arena.h"
#include "common/cli/options.h"

/* One for each entry of the fan-outs. */
size_t pt_fanout_hops(const char *fanouts);
/* Whether any count is "all". An edge type's name, such as "calls", is none. */
bool pt_fanouts_have_all(const char *fanouts);
/* Splits fan-outs into their entries, which keep their edge types. Each "all" becomes `most`, and with
 * `take_all` so does every other count but 0. */
pontis_error *pt_fanouts_split(const char *fanouts, const char *most, bool take_all, pt_arena *memory,
                               pt_text_list *out);
/* "all,all" and so on, up to the most hops that can be sampled. */
const char *pt_all_fanouts(size_t hops);
