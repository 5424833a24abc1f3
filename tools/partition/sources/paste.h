/* A table whose row N is line N of each of several files, with tabs between, as paste(1) makes it. A file
 * with another count of lines is refused, since its values would land on the wrong rows. */
#pragma once

#include "tools/partition/sources/stream.h"

#define PT_MAX_PASTED 16

typedef struct {
    uint64_t rows;          /* that each file must have */
    const char *counted_in; /* the file that says so */
    bool of_edges;          /* the first file has "src,dst"; otherwise each row opens with its number */
    uint64_t first_number;
    /* Unless it is NULL, a file of each graph's count of rows. A row then opens with the number of its graph,
     * and its own number starts again in each. */
    const pt_input_file *graph_sizes;
    size_t file_count;
    pt_input_file files[PT_MAX_PASTED];
    bool has_cells[PT_MAX_PASTED]; /* each of the file's values between commas is a cell of its own */
} pt_paste;

/* Both are kept. */
pt_input_file pt_paste_file(const char *name, const pt_paste *paste);
/* NULL for any other input, or none. */
const pt_paste *pt_paste_of(const pt_input_file *file);

typedef struct {
    uint64_t lines; /* to the last that is not blank */
    size_t width;   /* the values on the first */
    bool is_whole;  /* it has nothing but digits between its commas */
} pt_file_shape;

/* Reads all of a file that is to be pasted. */
pontis_error *pt_paste_measure(const char *path, pt_file_shape *out);
/* Of a file with a count on each line. */
pontis_error *pt_paste_add_up(const pt_input_file *file, uint64_t *sum);

/* Nodes that are merely counted take no room in the input, so a wrong count could fill the disk with them.
 * `mentions` is the most that the input can name. */
static inline bool pt_node_count_is_plausible(uint64_t nodes, uint64_t mentions) {
    static const uint64_t nodes_per_mention = 64, plausible_anyway = 1 << 24;
    return nodes <= plausible_anyway || pt_ceil_div(nodes - plausible_anyway, nodes_per_mention) <= mentions;
}
