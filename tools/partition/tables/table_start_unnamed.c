/* A table whose first row does not name the ids: what stands for its header. */
#include <ctype.h>

#include "tools/partition/schema/cell.h"
#include "tools/partition/tables/table_start.h"

static bool has_two_cells(const pt_table_start *start) {
    return start->row.cell_count == 2 || (start->row.cell_count == 3 && !pt_start_cells(start)[2].length);
}

/* Two columns are src and dst, unless the first row seems to be a header that we do not understand. */
static bool is_plain_edge_list(pt_table_start *start, pt_string_view below) {
    if (start->table->plan.entity != PT_EDGES || !has_two_cells(start)) return false;
    if (start->header == PT_NO || pt_start_count_numbers(start, 2)) return true;
    const pt_string_view *cells = pt_start_cells(start);
    if (start->header == PT_AUTO &&
        (pt_string_view_is(cells[0], "src") || pt_string_view_is(cells[1], "dst") ||
         pt_resemble_headings(cells[0], cells[1], below)))
        return false;
    pt_start_next_row(start);
    return start->header == PT_YES || !has_two_cells(start) || pt_start_count_numbers(start, 2) != 2;
}

pontis_error *pt_start_try_comment(pt_table_start *start, size_t columns, bool *complete) {
    const pt_string_view comment = {start->comment.data, start->comment.size};
    pontis_error *err = pt_start_split_text(start, comment, pt_csv_guess_delimiter(comment));
    if (!err && start->row.cell_count == columns) err = pt_start_try_header(start, complete);
    if (*complete) start->preamble.size = 0; /* so they are comments */
    return err;
}

static bool is_ragged(pt_table_start *start) {
    const size_t columns = start->row.cell_count;
    size_t rows = 0, others = 0;
    for (; rows < PT_ROWS_SAMPLED && pt_start_next_row(start); rows++)
        others += start->row.cell_count != columns;
    return others * 4 > rows;
}

static pontis_error *refuse_first_row(pt_table_start *start, size_t line) {
    pt_table *table = start->table;
    const bool edges = table->plan.entity == PT_EDGES;
    const pt_place scope = pt_table_scope(table);
    pontis_error *err = pt_start_split_from(start, line, table->dialect.delimiter);
    const pt_string_view *cells = pt_start_cells(start);
    const pt_shown first_cell = pt_show(start->row.cell_count ? cells[0] : start->lines[line].text);
    bool complete = false;
    if (!err && edges && start->row.cell_count > 1) {
        err = pt_start_try_header(start, &complete);
        size_t ids = 0; /* of three, such as payment_id,payer_id,payee_id, any two may be the ends */
        for (size_t f = 0; !err && f < table->field_count; f++)
            ids += strcasestr(table->fields[f].heading, "id") != NULL;
        for (size_t f = 1; !err && ids < 3 && f < table->field_count; f++)
            if (pt_names_ids(table->fields[f - 1].heading) && pt_names_ids(table->fields[f].heading))
                err =
                    pt_table_refuse_two_kinds(table, table->fields[f - 1].heading, table->fields[f].heading);
    }
    if (err) return err;
    if (is_ragged(start))
        return PT_ERROR(PT_EDATA,
                        "this row does not name the ids, and the rows differ in length. If each is a node "
                        "and its %s, add --columns '%s%s'",
                        edges ? "neighbours" : "classes", scope.text, edges ? "src,dst*" : "id,label*");
    return PT_ERROR(
        PT_EDATA,
        "this row, which starts with %s, does not name the %s. If it is a header, say which is "
        "which, as in %s; if there is no header, list the columns, as in --columns %s%s%s",
        first_cell.text, edges ? "columns src and dst" : "column id",
        edges ? "--column NAME:src --column NAME:dst" : "--column NAME:id", scope.text,
        edges ? "src,dst,weight" : "id,label",
        edges && !table->plan.end_types[0]
            ? ". Then, if both ends are one kind of node, give the file as --edges FILE; if they are "
              "numbered apart, as users and items are, as --edges user:rates:item=FILE"
            : "");
}

/* As networkx's write_edgelist() ends a row: {} or {'weight': 3}. */
static bool ends_with_attributes(const pt_table_start *start) {
    if (start->table->plan.entity != PT_EDGES || start->row.cell_count < 3) return false;
    const pt_string_view first = pt_start_cells(start)[2],
                         last = pt_start_cells(start)[start->row.cell_count - 1];
    return first.length > 1 && first.text[0] == '{' && (first.text[1] == '}' || first.text[1] == '\'') &&
           last.length && last.text[last.length - 1] == '}';
}

/* A row such as 1,a;b has two readings. Take one that fits the columns, and in which a leading number is the
 * whole of its id. */
static pontis_error *fit_delimiter(pt_table_start *start, size_t line) {
    pt_table *table = start->table;
    /* A node without neighbours shows no delimiter. */
    for (size_t next = line; table->open_ended && next < start->line_count; next++) {
        table->dialect.delimiter = pt_start_delimiter(start, next);
        if (memchr(start->lines[next].text.text, table->dialect.delimiter, start->lines[next].text.length))
            break;
    }
    if (start->delimiter || table->dialect.delimiter == '\t' || table->open_ended) return NULL;
    const char delimiters[] = {table->dialect.delimiter, ',', ';', '|'};
    pontis_error *err = NULL;
    for (size_t i = 0, best = 0; !err && i < PT_COUNT(delimiters); i++) {
        err = pt_start_split_from(start, line, delimiters[i]);
        if (start->row.cell_count != table->field_count) continue;
        const size_t score = 1 + (table->fields[0].role <= PT_ROLE_DST && pt_start_count_numbers(start, 1));
        if (score > best) table->dialect.delimiter = delimiters[i];
        best = PT_MAX(best, score);
    }
    return err;
}

/* As Python prints a tuple or a list. */
static bool is_bracketed_pair(const pt_table_start *start) {
    const pt_string_view *cells = pt_start_cells(start);
    if (!has_two_cells(start) || !cells[0].length || !cells[1].length) return false;
    const char opening = cells[0].text[0], closing = opening == '(' ? ')' : ']';
    return (opening == '(' || opening == '[') && !memchr(cells[0].text, closing, cells[0].length) &&
           cells[1].text[cells[1].length - 1] == closing;
}

pontis_error *pt_start_name_without_header(pt_table_start *start, size_t line) {
    pt_table *table = start->table;
    bool complete = false;
    pontis_error *err = pt_start_split_from(start, line, table->dialect.delimiter);
    if (err) return err;
    table->has_attributes = !table->plan.triples && ends_with_attributes(start) &&
                            (!start->list || !strcmp(start->list, "src,dst,weight"));
    if (table->has_attributes && !start->list) {
        const bool has_weights = memmem(start->window.text.data, start->window.text.size, "{'", 2);
        return pt_table_list_fields(table, start->options, has_weights ? "src,dst,weight" : "src,dst",
                                    &complete);
    }
    if (start->list) {
        if (start->listed) start->listed->used = true;
        err = pt_table_list_fields(table, start->options, start->list, &complete);
        if (!err && !complete)
            err = PT_ERROR(PT_EINVAL, "--column leaves the columns %s without ids", start->list);
        return err || table->has_attributes ? err : fit_delimiter(start, line);
    }
    const size_t columns = start->row.cell_count;
    if (start->header == PT_AUTO && is_bracketed_pair(start))
        return PT_ERROR(PT_EDATA,
                        "the row is in brackets: remove them, or add --header %sno if they belong to the ids",
                        pt_table_scope(table).text);
    const bool is_plain = is_plain_edge_list(start, pt_start_line_below(start, line));
    if (start->comment.size && !table->has_header) err = pt_start_try_comment(start, columns, &complete);
    if (err || complete) return err;
    if (is_plain)
        return pt_table_list_fields(table, &(pt_column_options){0}, columns == 2 ? "src,dst" : "src,dst,",
                                    &complete);
    if (columns == 1 && table->plan.entity == PT_NODES &&
        (start->header != PT_AUTO || isdigit((unsigned char)start->lines[line].text.text[0])))
        return pt_table_list_fields(table, &(pt_column_options){0}, "id", &complete);
    return refuse_first_row(start, line);
}
