/* What the user is told about the input: where a record stands, which rows were skipped, and what was
 * inferred. Rows are skipped on any thread, and are listed in the order of the input all the same. builder.h
 * describes the functions that it passes on. */
#pragma once

#include "graph_engine/build/records.h"

typedef struct pt_input_log pt_input_log;

pontis_error *pt_input_log_open(bool skip_bad_rows, pt_scratch *scratch, size_t sort_bytes,
                                pt_input_log **out);
/* Lists the skipped rows first, since they may be why the build failed. */
void pt_input_log_close(pt_input_log *log);

pontis_error *pt_input_log_add_source(pt_input_log *log, pt_source source, pt_origin *first);
const pt_source *pt_input_log_source(const pt_input_log *log, pt_origin origin);
/* With the column of the record's id number `end`, unless that is PT_WHOLE_ROW. */
#define PT_WHOLE_ROW SIZE_MAX
pt_place pt_input_log_place(const pt_input_log *log, pt_origin origin, size_t end);
pontis_error *pt_input_log_note(pt_input_log *log, const char *line);
pt_text_list pt_input_log_notes(const pt_input_log *log);
pontis_error *pt_input_log_bad_row(pt_input_log *log, pt_origin origin, pontis_error *err) PT_MUST_USE;
/* Logs the rows that were skipped since the last call, and adds them to *count. */
pontis_error *pt_input_log_list_skipped(pt_input_log *log, uint64_t *count);
