/* --split_types: node types that stand for splits, as in Euler. Zeroed is none. */
#pragma once

#include <stdatomic.h>

#include "graph_engine/build/names.h"
#include "graph_engine/format/schema.h"

typedef struct {
    pt_names names;
    struct pt_split_type {
        pt_split split;
        atomic_bool seen;
    } * types;
    pt_arena memory;
} pt_split_types;

/* Reads "train=0,valid=1,test=2", or NULL. */
pontis_error *pt_split_types_parse(const char *text, pt_split_types *out);
/* PT_NO_SPLIT for a type that stays one. Threads: any. */
pt_split pt_split_types_find(const pt_split_types *types, pt_string_view name);
pontis_error *pt_split_types_check_use(const pt_split_types *types);
void pt_split_types_free(pt_split_types *types);
