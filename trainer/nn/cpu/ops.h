/* The CPU's ops. Each has a struct of what its backward pass needs, which the tape keeps, and a forward and a
 * backward kernel over tiles of rows (tiles.h). slice.c is the shortest example. A "slope" is a derivative
 * that the forward pass computes along the way, and keeps for the backward pass. */
#pragma once

#include "trainer/nn/backend.h"
#include "trainer/nn/cpu/gradients.h"

pt_neighbors_op pt_cpu_aggregate, pt_cpu_maximum;
pt_attend_op pt_cpu_attend;
pt_linear_op pt_cpu_linear;
pt_grouped_product_op pt_cpu_grouped_product;
pt_unary_op pt_cpu_block_diagonal, pt_cpu_rms_norm;
pt_concatenate_op pt_cpu_concatenate;
pt_slice_op pt_cpu_slice;
pt_dropout_op pt_cpu_dropout;
pt_loss_op pt_cpu_loss;
pt_entrywise_product_op pt_cpu_entrywise_product;
pt_cubed_norms_op pt_cpu_cubed_norms;
pt_pair_scores_op pt_cpu_pair_scores;
pt_contrast_op pt_cpu_contrast;
