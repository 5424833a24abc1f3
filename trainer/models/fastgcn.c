/* FastGCN (Chen, Ma and Xiao, 2018): a GCN that trains on so many draws for each whole layer, and is scored
 * on all neighbours. As in LADIES (Zou et al., 2019), the draws are among the neighbours of the layer above.
 */
#include "trainer/models/architecture.h"

static pontis_error *plan(const pt_settings *settings, bool training, pt_named_value sampling[static 4]) {
    if (settings->weighted || settings->replace || settings->temporal)
        return PT_ERROR(
            PT_EINVAL,
            "fastgcn draws nodes by importance: it cannot go with --weighted, --replace or --temporal");
    sampling[1] = (pt_named_value){"layerwise", training ? "true" : NULL};
    return pt_gcn_plan(settings, training, sampling);
}

static const pt_named_value defaults[] = {{"fanouts", "1024,2048"}, {0}};

const pt_architecture pt_fastgcn = {
    .layer = pt_gcn_layer, .plan = plan, .options = "residual", .defaults = defaults, .scores_on_all = true};
