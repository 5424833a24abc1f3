#include "trainer/report.h"

#include <math.h>

#include "common/json.h"
#include "common/log.h"
#include "graph_engine/format/schema.h"

static void warn_of_unlabelled(const pt_tally *tally, pontis_split split) {
    if (tally->examples < tally->seeds)
        pt_log(PT_LOG_WARNING, "%s of the %s nodes have no label, and were left out",
               pt_count_text(tally->seeds - tally->examples).text, pt_split_names[split]);
}

pontis_error *pt_report_score(pt_report *report, pt_trainer *trainer) {
    report->trainer = trainer;
    if (report->training) warn_of_unlabelled(&report->training->recent, PONTIS_SPLIT_TRAIN);
    for (pontis_split split = PONTIS_SPLIT_VALID; split <= PONTIS_SPLIT_TEST; split++) {
        pt_tally *tally = &report->scores[split];
        pontis_error *err = pt_trainer_score(trainer, split, UINT64_MAX, tally);
        if (err) return err;
        warn_of_unlabelled(tally, split);
        if (tally->examples)
            pt_log(PT_LOG_INFO, "%s %s %.4f, by the model of epoch %" PRIu64, pt_split_names[split],
                   trainer->objective.metric, pt_tally_score(tally), report->best_epoch);
        else
            pt_log(PT_LOG_WARNING, "no labelled node is in the %s split, so it has no score",
                   pt_split_names[split]);
    }
    return NULL;
}

/* Reads "test_accuracy". */
static pt_short_text key(pontis_split split, const char *quantity) {
    pt_short_text name;
    snprintf(name.text, sizeof name.text, "%s_%s", pt_split_names[split], quantity);
    return name;
}

pontis_error *pt_report_json(const pt_report *report, pt_buffer *out) {
    const pt_trainer *trainer = report->trainer;
    pt_json_writer json = {0};
    pt_json_begin_object(&json, NULL);
    pt_json_string(&json, "model", trainer->settings->model);
    pt_json_hex(&json, "graph_fingerprint", pontis_graph_fingerprint(trainer->graph));
    for (pontis_split split = PONTIS_SPLIT_TEST; split >= PONTIS_SPLIT_VALID; split--) {
        const pt_tally *tally = &report->scores[split];
        if (!tally->examples) continue;
        pt_json_double(&json, key(split, trainer->objective.metric).text, pt_tally_score(tally));
        pt_json_float(&json, key(split, "loss").text, (float)pt_tally_loss(tally));
        pt_json_u64(&json, key(split, "examples").text, tally->examples);
    }
    pt_json_u64(&json, "best_epoch", report->best_epoch);
    if (report->training) {
        pt_json_u64(&json, "epochs", report->training->epochs);
        pt_json_u64(&json, "steps", report->training->steps);
        pt_json_float(&json, "train_loss", (float)pt_tally_loss(&report->training->recent));
        pt_json_double(&json, "train_seconds", round(report->training->seconds * 1e6) / 1e6);
    }
    pt_json_end_object(&json);
    return pt_json_finish(&json, out);
}
