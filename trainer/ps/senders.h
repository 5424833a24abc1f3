/* What a group remembers of each client that writes to it: its latest write with the reply, so that a repeat
 * does nothing, and its latest push, by which the groups agree on a cut (pt_ps_client_call_at_cut()). Zeroed
 * is empty. */
#pragma once

#include "trainer/ps/machine.h"

typedef struct {
    pt_buffer list; /* by number */
    /* The primary's own: the cut for which pushes are held back. */
    uint64_t cut;
    double held_until;
} pt_senders;

void pt_senders_free(pt_senders *senders);
/* Answers a write that has been done before, and says so. One that is older than that is refused. */
pontis_error *pt_senders_answer_repeat(const pt_senders *senders, pt_ps_call *call, bool *is_repeat);
/* After a write. */
pontis_error *pt_senders_note(pt_senders *senders, const pt_ps_call *call, bool is_push);

/* The method Cut. */
pontis_error *pt_senders_begin_cut(pt_senders *senders, pt_ps_call *call);
/* Whether a push must wait for the cut under way. */
bool pt_senders_holds_back(const pt_senders *senders, const Pontis__Ps__Request *push);
/* For a call that names a cut. True if the group has just the pushes of its marks, which ends the cut.
 * Otherwise the reply says why not. */
bool pt_senders_reach_cut(pt_senders *senders, pt_ps_call *call, pontis_error **err);

void pt_senders_summarize(const pt_senders *senders, pt_buffer *summary, pontis_error **err);
void pt_senders_restore(pt_senders *senders, pt_string_view *summary, pontis_error **err);
