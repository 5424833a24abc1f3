/* Encodes the sources and the candidates of held-out edges a chunk at a time, so that ranking them takes
 * memory that does not grow with the graph. */
#pragma once

#include "trainer/tasks/context.h"
#include "trainer/tasks/pairs.h"

typedef struct {
    pt_context *context;
    pt_batch batch; /* of pairs, for scoring */
    size_t chunk;   /* the room in the next two */
    uint64_t *nodes;
    int64_t *cutoffs;  /* they count only with --temporal */
    const float *rows; /* of the nodes that were encoded last */
} pt_link_encoder;

/* Free it even after a failure. */
pontis_error *pt_link_encoder_init(pt_link_encoder *encoder, pt_context *context, pontis_split split);
void pt_link_encoder_free(pt_link_encoder *encoder);

/* Encodes the first `count` of its nodes. */
pontis_error *pt_link_encode(pt_link_encoder *encoder, size_t count);
/* Encodes `count` nodes of the pair's target type from `first` on, as of its time, and in rising order. */
pontis_error *pt_link_encode_candidates(pt_link_encoder *encoder, const pt_pair *pair, uint64_t first,
                                        size_t count);
/* Reads into the batch's `read` what the pairs' sources are linked to in these splits, by the first pair's
 * edge type. It lowers *count if that is too much. */
pontis_error *pt_link_fetch_known(pt_link_encoder *encoder, const pt_pair *pairs, size_t *count,
                                  const char *splits);

/* How many sources' rows may be kept while the candidates go by. */
size_t pt_link_sources_at_once(const pt_model *model);
/* Whether a split may encode so many nodes unasked: about a minute's work on a few cores, or an epoch's. */
bool pt_link_can_afford(const pt_model *model, double encodings);
