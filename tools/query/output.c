#include "tools/query/output.h"

#include <wchar.h>

#include "common/base/arena.h"

#define GAP 2
#define WRAP_WIDTH 56
#define MAX_COLUMNS 32

typedef struct {
    size_t columns, rows;
    const char *names[MAX_COLUMNS];
    size_t widths[MAX_COLUMNS];
    const char **cells; /* each is lines, with newlines between */
    pt_arena memory;
} table;

/* In a terminal's columns. */
static size_t width_of(const char *text, size_t length) {
    size_t width = 0;
    mbstate_t state = {0};
    for (size_t at = 0; at < length;) {
        wchar_t character = 0;
        const size_t bytes = mbrtowc(&character, text + at, length - at, &state);
        const bool decoded = bytes && bytes <= length - at;
        width += decoded ? (size_t)PT_MAX(wcwidth(character), 0) : 1;
        at += decoded ? bytes : 1;
    }
    return width;
}

static bool needs_quotes(const char *text) {
    for (const char *c = text; *c; c++)
        if ((unsigned char)*c <= ' ' || *c == '"') return true;
    return !*text || !strcmp(text, "-") || !strcmp(text, "[]");
}

/* Null reads "-", and a text that could be taken for anything else is quoted. */
static pontis_error *append_scalar(pt_buffer *out, yajl_val value) {
    if (YAJL_IS_NUMBER(value)) return pt_buffer_printf(out, "%s", value->u.number.r);
    if (YAJL_IS_TRUE(value)) return pt_buffer_printf(out, "yes");
    if (YAJL_IS_FALSE(value)) return pt_buffer_printf(out, "no");
    if (!YAJL_IS_STRING(value)) return pt_buffer_printf(out, "-");
    if (!needs_quotes(value->u.string)) return pt_buffer_printf(out, "%s", value->u.string);
    pt_json_writer json = {0};
    pt_json_string(&json, NULL, value->u.string);
    pontis_error *err = pt_json_finish(&json, out);
    if (!err) ((char *)out->data)[--out->size] = '\0'; /* its newline */
    return err;
}

static pontis_error *append_list(pt_buffer *out, yajl_val list) {
    if (!list->u.array.len) return pt_buffer_printf(out, "[]");
    pontis_error *err = NULL;
    for (size_t i = 0, line = out->size; !err && i < list->u.array.len; i++) {
        const size_t space = out->size;
        if (i) err = pt_buffer_append(out, " ", 1);
        if (!err) err = append_scalar(out, list->u.array.values[i]);
        if (err || !i || width_of((char *)out->data + line, out->size - line) <= WRAP_WIDTH) continue;
        ((char *)out->data)[space] = '\n';
        line = space + 1;
    }
    return err;
}

static pontis_error *set_cell(table *grid, size_t row, size_t column, const char *text) {
    const char *cell = pt_arena_strdup(&grid->memory, text);
    if (!cell) return pt_out_of_memory();
    grid->cells[row * grid->columns + column] = cell;
    while (*cell) {
        const size_t length = strcspn(cell, "\n"), width = width_of(cell, length);
        grid->widths[column] = PT_MAX(grid->widths[column], width);
        cell += length + (cell[length] == '\n');
    }
    return NULL;
}

/* An absent value leaves the cell blank. */
static pontis_error *set_value(table *grid, size_t row, size_t column, yajl_val value) {
    if (!value) return set_cell(grid, row, column, "");
    pt_buffer text = {0};
    pontis_error *err = YAJL_IS_ARRAY(value) ? append_list(&text, value) : append_scalar(&text, value);
    if (!err) err = set_cell(grid, row, column, text.data);
    pt_buffer_free(&text);
    return err;
}

/* Prints the first line of each cell and drops it. True if there are more. */
static bool print_line(const table *grid, const char **cells) {
    bool more = false;
    size_t padding = 0; /* spaces are only printed before more text, so that none ends a line */
    for (size_t c = 0; c < grid->columns; c++) {
        const size_t length = strcspn(cells[c], "\n");
        if (length) {
            printf("%*s", (int)padding, "");
            fwrite(cells[c], 1, length, stdout);
            padding = 0;
        }
        padding += grid->widths[c] + GAP - width_of(cells[c], length);
        cells[c] += length + (cells[c][length] == '\n');
        more |= *cells[c] != '\0';
    }
    putchar('\n');
    return more;
}

/* Prints the table unless there was an error, frees it, and passes the error on. */
static pontis_error *finish(table *grid, pontis_error *err) {
    for (size_t row = 0; !err && row < grid->rows; row++)
        while (print_line(grid, grid->cells + row * grid->columns)) {
        }
    pt_arena_free(&grid->memory);
    return err;
}

static pontis_error *make_cells(table *grid, size_t max_rows) {
    grid->cells = pt_arena_alloc(&grid->memory, max_rows * grid->columns, sizeof *grid->cells);
    return grid->cells ? NULL : pt_out_of_memory();
}

static pontis_error *add_columns(table *grid, yajl_val object) {
    for (size_t member = 0; member < object->u.object.len; member++) {
        const char *name = object->u.object.keys[member];
        size_t at = 0;
        while (at < grid->columns && strcmp(grid->names[at], name) != 0) at++;
        if (at == MAX_COLUMNS) return PT_ERROR(PT_ELIMIT, "a table has at most %d columns", MAX_COLUMNS);
        if (at == grid->columns) grid->names[grid->columns++] = name;
    }
    return NULL;
}

/* A column for each member that any of the rows has. Long lists wrap inside their column. */
static pontis_error *print_table(const yajl_val *rows, size_t count) {
    table grid = {.rows = count + 1};
    pontis_error *err = NULL;
    for (size_t r = 0; !err && r < count; r++) err = add_columns(&grid, rows[r]);
    if (!err) err = make_cells(&grid, grid.rows);
    for (size_t c = 0; !err && c < grid.columns; c++) {
        err = set_cell(&grid, 0, c, grid.names[c]);
        for (size_t r = 0; !err && r < count; r++)
            err = set_value(&grid, r + 1, c, pt_json_find(rows[r], grid.names[c]));
    }
    return finish(&grid, err);
}

static bool lists_objects(yajl_val value) {
    return YAJL_IS_ARRAY(value) && value->u.array.len && YAJL_IS_OBJECT(value->u.array.values[0]);
}

static pontis_error *print_summary(yajl_val object) {
    const size_t count = object->u.object.len;
    const char **names = object->u.object.keys;
    const yajl_val *values = object->u.object.values;
    table grid = {.columns = 2};
    pontis_error *err = make_cells(&grid, count);
    for (size_t i = 0; !err && i < count; i++) {
        if (lists_objects(values[i])) continue;
        err = set_cell(&grid, grid.rows, 0, names[i]);
        if (!err) err = set_value(&grid, grid.rows++, 1, values[i]);
    }
    err = finish(&grid, err);
    for (size_t i = 0; !err && i < count; i++) {
        if (!lists_objects(values[i])) continue;
        printf("\n%s:\n", names[i]);
        err = print_table(values[i]->u.array.values, values[i]->u.array.len);
    }
    return err;
}

pt_json_writer *pt_record_begin(pt_records *records) {
    pt_json_begin_object(&records->json, NULL);
    return &records->json;
}

static pontis_error *print_page(pt_records *records) {
    if (!records->held) return NULL;
    if (records->pages_printed++) putchar('\n');
    pontis_error *err = NULL;
    if (records->layout == PT_LAYOUT_TABLE) err = print_table(records->page, records->held);
    for (size_t i = 0; i < records->held; i++) {
        if (!err && records->layout == PT_LAYOUT_SUMMARY) err = print_summary(records->page[i]);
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

static pontis_error *add_to_page(pt_records *records) {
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
        err = add_to_page(records);
    else
        fwrite(records->line.data, 1, records->line.size, stdout);
    return !err && ferror(stdout) ? PT_OS_ERROR(errno, "write the output") : err;
}

pontis_error *pt_records_finish(pt_records *records) {
    pt_buffer_free(&records->line);
    return print_page(records);
}
