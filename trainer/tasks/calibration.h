/* Fitting the shifts that turn a weighted model's outputs into true probabilities. */
#pragma once

#include "trainer/tasks/context.h"

/* Fits the objective's shifts, if it has any, and their scale to the context's variables. */
pontis_error *pt_calibrate(pt_model *model, pt_context *context);
