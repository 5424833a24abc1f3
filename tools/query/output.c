#include "tools/query/output.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "tools/query/table.h"

pt_json_writer *pt_record_begin(pt_records *records) {
    pt_json_begin_object(&records->json, NULL);
    return &records->json;
}

static pontis_error *print_page(pt_records *records) {
    if (!records->held) return NULL;
    if (records->pages_printed++) putchar('\n');
    pontis_error *err = NULL;
    if (records->layout == PT_LAYOUT_TABLE) err = pt_table_print(records->page, records->held);
    for (size_t i = 0; i < records->held; i++) {
        if (!err && records->layout == PT_LAYOUT_SUMMARY) err = pt_summary_print(records->page[i]);
        yajl_tree_free(records->page[i]);
    }
    records->held = 0;
    return err;
}

/* A parsed string would end at a NUL, so each becomes U+2400, the symbol for one. */
static void make_nuls_visible(char *json) {
    for (char *escape = strchr(json, '\\'); escape; escape = strchr(escape + 2, '\\'))
        if (!strncmp(escape + 1, "u0000", 5)) escape[2] = '2', escape[3] = '4';
}

static pontis_error *hold(pt_records *records) {
    make_nuls_visible(records->line.data);
    pontis_error *err = pt_json_parse(records->line.data, records->line.size, &records->page[records->held]);
    if (!err && ++records->held == PT_RECORDS_PER_PAGE) err = print_page(records);
    return err;
}

pontis_error *pt_record_end(pt_records *records) {
    pt_json_end_object(&records->json);
    records->line.size = 0;
    pontis_error *err = pt_json_finish(&records->json, &records->line);
    if (err) return err;
    if (records->layout != PT_LAYOUT_JSON)
        err = hold(records);
    else
        fwrite(records->line.data, 1, records->line.size, stdout);
    return !err && ferror(stdout) ? PT_OS_ERROR(errno, "write the output") : err;
}

pontis_error *pt_records_finish(pt_records *records) {
    pt_buffer_free(&records->line);
    return print_page(records);
}
