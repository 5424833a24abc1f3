/* A set of many graphs is stored as one. Each of them is a node of a type of its own, which has its label and
 * its split, and an edge to each of its members. No other edge touches that node. */
#pragma once

#include <stdbool.h>
#include <string.h>

#define PT_GRAPH_TYPE "graph"
#define PT_MEMBERSHIP_TYPE "contains"

/* Of an edge type; --reverse adds the second. */
static inline bool pt_is_membership(const char *type) {
    return !strcmp(type, PT_MEMBERSHIP_TYPE) || !strcmp(type, "rev_" PT_MEMBERSHIP_TYPE);
}
