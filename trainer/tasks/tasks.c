#include "trainer/tasks/task.h"

static const pt_learning_task tasks[] = {
    {{"node", "Predict each node's class, or classes."}, pt_node_task},
    {{0}, NULL},
};

const pt_catalog pt_tasks = {"task", tasks, sizeof *tasks};

void pt_objective_free(pt_objective *objective) {
    pt_buffer_free(&objective->node_types);
    pt_arena_free(&objective->memory);
}

void pt_tally_add(pt_tally *sum, const pt_tally *part) {
    sum->seeds += part->seeds;
    sum->examples += part->examples;
    sum->loss += part->loss;
    sum->predicted += part->predicted;
    sum->actual += part->actual;
    sum->correct += part->correct;
}

double pt_tally_loss(const pt_tally *tally) {
    return tally->loss / (double)PT_MAX(tally->examples, 1);
}

double pt_tally_score(const pt_tally *tally) {
    return 2 * (double)tally->correct / (double)PT_MAX(tally->predicted + tally->actual, 1);
}
