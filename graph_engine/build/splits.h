/* Assigns nodes or edges to train, valid and test by a pt_split_rule, in bounded memory.
 *
 * Each has a position: its time, or else its random key, which is a seeded hash of its ids. A first pass over
 * the staged records adds every position, which fixes the two cuts. A second pass asks on which side of them
 * each record lies. Equal positions get the same split. */
#pragma once

#include "graph_engine/build/context.h"

/* A pass over one bucket of staged records, as the visitor gets it. */
typedef struct {
    void *stage; /* the caller's */
    size_t lane;
    bool assigning;  /* false in the first pass, which there is only with a rule */
    bool had_splits; /* the visitor sets it if the rule replaces a split of the input */

    /* About the records with the present key. */
    pt_sort_key key;
    bool has_added; /* a position */
    pt_buffer kept; /* the visitor's */

    struct pt_split_cuts *cuts;
    uint64_t added;
} pt_split_pass;

/* Runs the passes, and frees *staged. */
pontis_error *pt_split_staged(const pt_build_context *build, pt_entity entity, pt_sorter **staged,
                              pontis_error *(*visit)(void *pass, const pt_record *record), void *stage);

/* The visitor calls this first, for each record. */
PT_INLINE void pt_split_pass_enter(pt_split_pass *pass, pt_sort_key key) {
    if (key.high == pass->key.high && key.low == pass->key.low) return;
    pass->key = key;
    pass->kept.size = 0;
    pass->has_added = false;
}

/* For the first pass, and for the second. */
pontis_error *pt_split_pass_add(pt_split_pass *pass, int64_t time, uint64_t random_key);
pt_split pt_split_pass_assign(const pt_split_pass *pass, int64_t time, uint64_t random_key);
