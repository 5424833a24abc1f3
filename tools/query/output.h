/* Where records go. A command writes each record once, as a JSON object; this prints it as a line of JSON, or
 * lays it out for people. */
#pragma once

#include "common/json/json.h"

typedef enum {
    PT_LAYOUT_JSON,    /* a line a record */
    PT_LAYOUT_TABLE,   /* a row a record, under the names of their members */
    PT_LAYOUT_SUMMARY, /* a line a member, and a table for each list of objects */
} pt_layout;

#define PT_RECORDS_PER_PAGE 1000

/* Set `layout` and leave the rest zero. */
typedef struct {
    pt_layout layout;
    pt_json_writer json;
    pt_buffer line;
    yajl_val page[PT_RECORDS_PER_PAGE]; /* held back until their columns' widths are known */
    size_t held, pages_printed;
} pt_records;

/* Gives the writer for the new record's members. */
pt_json_writer *pt_record_begin(pt_records *records);
pontis_error *pt_record_end(pt_records *records) PT_MUST_USE;
/* Prints what was held back, and frees everything. */
pontis_error *pt_records_finish(pt_records *records) PT_MUST_USE;
