/* What the kernels of every back end must agree on. It compiles as C and as CUDA. */
#pragma once

#include "sampler/random.h"

#define PT_MAX_TERMS 4
#define PT_NO_ROW UINT32_MAX

typedef enum { PT_A_B, PT_AT_B, PT_A_BT } pt_transposition; /* of a product: a b, a' b or a b' */
typedef enum { PT_IDENTITY, PT_RELU, PT_ELU } pt_activation;
typedef enum { PT_SOFTMAX_LOSS, PT_SIGMOID_LOSS, PT_SQUARED_LOSS } pt_loss_kind;

#define PT_PRECISION_NAMES "float32|tf32|bfloat16"
typedef enum { PT_FLOAT32, PT_TF32, PT_BFLOAT16 } pt_precision; /* of the factors of products */

#define PT_ATTENTION_LEAK 0.2F
#define PT_RMS_FLOOR 1e-6F    /* is added to the mean square */
#define PT_LEAST_SQUARE 1e-6F /* of a distance, since one of 0 has no slope */
#define PT_LEFT_OUT (-1e30F)  /* a score that no loss sees */

/* Inverted dropout. The mask is a hash of key, row and column, so it is computed twice and never stored. */
typedef struct {
    uint64_t key;
    uint32_t threshold; /* a hash below it drops the value */
    float scale;
} pt_dropout_mask;

/* 32 bits wide, which vector units multiply and pt_mix() is not. The constants are MurmurHash3's. */
PT_INLINE float pt_dropout_factor(uint64_t row_key, uint32_t col, uint32_t threshold, float scale) {
    uint32_t hash = (uint32_t)row_key + col * 0x9e3779b9U;
    hash = (hash ^ hash >> 16) * 0x85ebca6bU;
    hash = (hash ^ hash >> 13 ^ (uint32_t)(row_key >> 32)) * 0xc2b2ae35U;
    return hash < threshold ? 0 : scale;
}

/* Whether attention's dropout keeps a place in an array [edges, heads]. */
PT_INLINE bool pt_attention_keeps(uint64_t key, size_t place, double dropout) {
    return dropout == 0 || pt_unit(pt_subkey(key, place)) >= dropout;
}
