/* A table of predictions, as text between tabs or as Parquet. Each row opens with texts that say what it is
 * about, its keys. Then come the labels that the model chose, and its probabilities or values. */
#pragma once

#include "common/arrow/parquet_writer.h"
#include "trainer/tasks/task.h"

/* Set the first five members and leave the rest zero. It must not move while it is open. */
typedef struct {
    const pt_objective *objective;
    pt_text_list keys; /* their names */
    bool is_parquet;
    pt_parquet_sink *sink;
    void *context;

    const char **names;  /* of the model's outputs */
    const char **labels; /* these three are for one row */
    pt_parquet_cell *cells;
    pt_buffer line;
    pt_parquet_writer parquet;
    pt_arena memory;
} pt_prediction_table;

/* Writes the header. Close it even after a failure. */
pontis_error *pt_prediction_table_open(pt_prediction_table *table);
/* A key may be NULL, and so may `values`: their cells are then empty. */
pontis_error *pt_prediction_table_add(pt_prediction_table *table, const char *const *keys,
                                      const float *values);
/* Appends such a row's line to `text` instead. Threads: any. */
pontis_error *pt_prediction_table_print(const pt_prediction_table *table, const char *const *keys,
                                        const float *values, pt_buffer *text);
/* After this the sink has had the whole table. */
pontis_error *pt_prediction_table_finish(pt_prediction_table *table);
void pt_prediction_table_close(pt_prediction_table *table);

/* As in scoring: the class whose chance weighs most, or all labels whose chance outweighs that of their
 * absence. Gives the first of them from `from` on, or else the number of outputs. */
size_t pt_next_label(const pt_objective *objective, const float *chances, size_t from);
