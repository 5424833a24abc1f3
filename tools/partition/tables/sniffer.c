/* The steps are: pass the preamble, list the first lines, find the header or else the first row, name the
 * fields, and check for a second reading. Each step makes trial splits of a copy of those lines. */
#include "tools/partition/tables/sniffer.h"

#include <ctype.h>

#define MAX_TITLES 30
#define ROWS_SAMPLED 1000
#define NO_COINCIDENCE 20 /* so many rows do not fit a pattern by chance */

typedef struct {
    pt_table *table;
    pt_column_options *options;
    pt_file_option *listed; /* the --columns that holds, or NULL */
    const char *list;       /* of columns, from that or the plan */
    char delimiter;         /* if it is given */
    pt_tristate header, comments;
    uint64_t skip_rows;
    const pt_table *first_part; /* of a later part */
    pt_buffer preamble;  /* the lines below those skipped and above the rows; all but comments are empty */
    pt_buffer comment;   /* the last of them, less its marks */
    pt_buffer skipped;   /* the last line that --skip_rows took */
    pt_csv_chunk window; /* the first rows, which are never split in place */
    pt_csv_chunk row;    /* a copy, split from one line on; sniff() reserves its text */
    size_t line_count;   /* that are neither blank nor comments */
    pt_string_view lines[MAX_TITLES + 3]; /* an empty one follows the last */
    uint64_t line_numbers[MAX_TITLES + 2];
} sniffer;

static inline pt_string_view *row_cells(const sniffer *job) {
    return job->row.cells.data;
}

static pt_file_option *find_option(const sniffer *job, pt_file_option_kind option) {
    return pt_file_options_find(&job->table->options->files, option, &job->table->plan,
                                job->table->file->name);
}

static bool is_blank_line(pt_string_view line) {
    return !pt_trim_end(line, " \t\r,;\"").length;
}

/* Refuses a file that is no table, and otherwise gives its first row back to the stream. */
static pontis_error *start_at(const sniffer *job, pt_csv *csv, pt_string_view line) {
    pt_stream *stream = csv->stream;
    const pt_table_plan *plan = &job->table->plan; /* GML opens as a list of graphs may, with "graph" */
    const char *language =
        plan->generated || plan->lists_graphs || job->header ? NULL : pt_csv_other_format(line);
    if (language) return PT_ERROR(PT_EDATA, "%s is %s", stream->name, language);
    if (pt_string_view_has(line, '\0'))
        return PT_ERROR(PT_EDATA,
                        "%s is not UTF-8 text: line %" PRIu64
                        " has a NUL byte; name the file's encoding, as in --encoding utf-16",
                        stream->name, stream->line);
    csv->dialect.delimiter = job->delimiter ? job->delimiter : pt_csv_guess_delimiter(line);
    stream->taken = (size_t)(line.text - (const char *)stream->window.data);
    stream->line--;
    return NULL;
}

/* Passes what --skip_rows takes, blank lines, comments and Excel's "sep=". */
static pontis_error *pass_preamble(sniffer *job, pt_csv *csv) {
    pontis_error *err = NULL;
    for (pt_string_view line; !err && !(err = pt_stream_line(csv->stream, &line)) && line.text;) {
        if (csv->stream->line == job->skip_rows)
            err = pt_buffer_append(&job->skipped, line.text, line.length);
        if (csv->stream->line <= job->skip_rows) continue;
        pt_scanner text = pt_scan(line);
        if (PT_IS_ONE_OF(line, "sep=,", "sep=;", "sep=\t", "sep=|")) {
            if (!job->delimiter) job->delimiter = text.end[-1];
        } else if (line.length && pt_csv_is_comment(csv->dialect, text.at, text.end)) {
            while (pt_skip(&text, line.text[0]) || pt_skip(&text, ' ')) continue;
            job->comment.size = 0;
            err = pt_buffer_append(&job->comment, text.at, pt_scan_rest(text).length);
            if (!err && job->preamble.size < PT_CSV_CHUNK_BYTES)
                err = pt_buffer_append(&job->preamble, line.text, line.length);
        } else if (!is_blank_line(line)) {
            return start_at(job, csv, line);
        }
        if (!err && job->preamble.size < PT_MAX_LINE)
            err = pt_buffer_append(&job->preamble, &csv->dialect.newline, 1);
    }
    return err;
}

static void list_lines(sniffer *job) {
    const char *at = job->window.text.data, *end = at + job->window.text.size;
    job->lines[0].text = end; /* an importer's table may have no rows */
    for (uint64_t number = job->window.line; at < end && job->line_count < MAX_TITLES + 2; number++) {
        const char *line_end = memchr(at, job->window.dialect.newline, (size_t)(end - at));
        const pt_string_view line = {at, (size_t)(line_end - at)};
        if (!is_blank_line(line) && !pt_csv_is_comment(job->window.dialect, at, end)) {
            job->lines[job->line_count] = line;
            job->line_numbers[job->line_count++] = number;
        }
        at = line_end + 1;
    }
}

static char delimiter_of(const sniffer *job, size_t line) {
    return job->delimiter ? job->delimiter : pt_csv_guess_delimiter(job->lines[line]);
}

/* A row that cannot be split has no cells here: its fault comes again when the table is read. */
static size_t next_row(sniffer *job) {
    pontis_error *fault = pt_csv_next_row(&job->row);
    if (fault) job->row.cell_count = 0;
    pt_error_free(fault);
    return job->row.cell_count;
}

/* Splits the first row of a copy of the text into `row`. */
static void split_text(sniffer *job, pt_string_view text, char delimiter) {
    pt_csv_chunk *row = &job->row;
    row->dialect = job->window.dialect;
    row->dialect.delimiter = delimiter;
    row->at = 0;
    row->text.size = text.length + 1;
    if (text.length) memcpy(row->text.data, text.text, text.length);
    ((char *)row->text.data)[text.length] = row->dialect.newline;
    next_row(job);
}

/* Likewise of the window, from that line on. */
static void split_from(sniffer *job, size_t line, char delimiter) {
    const char *from = job->lines[line].text, *end = (char *)job->window.text.data + job->window.text.size;
    split_text(job, (pt_string_view){from, (size_t)(end - from)}, delimiter);
}

static bool has_number_at(const sniffer *job, size_t field) {
    return field < job->row.cell_count && pt_is_number(row_cells(job)[field]);
}

/* Among the first `cells` of the row. */
static size_t count_numbers(const sniffer *job, size_t cells) {
    size_t numbers = 0;
    for (size_t i = 0; i < PT_MIN(cells, job->row.cell_count); i++) numbers += has_number_at(job, i);
    return numbers;
}

/* Takes the row that was split last for the header, "#" and all. It is one if the fields then have ids. */
static pontis_error *try_header(sniffer *job) {
    pt_string_view *names = row_cells(job);
    pt_fields *fields = &job->table->fields;
    pontis_error *err = pt_fields_name(fields, job->options, names, job->row.cell_count);
    if (!err && !fields->has_ids && job->row.cell_count && pt_csv_is_marked(names[0])) {
        names[0] = (pt_string_view){names[0].text + 1, names[0].length - 1};
        err = pt_fields_name(fields, job->options, names, job->row.cell_count);
    }
    for (size_t f = 0; !err && fields->has_ids && f < job->row.cell_count; f++)
        err = pt_require_text(names[f], "the column name");
    return err;
}

/* A title does not have the header's shape, or else it stands apart. Other rows might be data, and are never
 * dropped on a guess. */
static pontis_error *check_titles(sniffer *job, size_t header, char delimiter) {
    const size_t columns = job->table->fields.count;
    const pt_place scope = pt_table_scope(job->table);
    const bool stands_apart = header && job->line_numbers[header] > job->line_numbers[header - 1] + 1;
    for (size_t line = 0; line < header; line++) {
        split_text(job, job->lines[line], delimiter);
        size_t filled = 0;
        for (size_t i = 0; i < job->row.cell_count; i++) filled += row_cells(job)[i].length > 0;
        const bool opens_with_number = count_numbers(job, 1);
        const bool fits = job->row.cell_count == columns && (2 * filled > columns || opens_with_number);
        const bool may_be_row = columns > 1 || opens_with_number || header > 1;
        if (fits && may_be_row && !pt_csv_is_marked(job->lines[line]) && (!stands_apart || opens_with_number))
            return PT_ERROR(
                PT_EDATA,
                "a header among the rows: if the lines above it are titles, add --skip_rows %s%" PRIu64
                ", and if it is a row, --header %sno",
                scope.text, job->line_numbers[header] - 1, scope.text);
    }
    return NULL;
}

static bool ends_empty(const sniffer *job) {
    return job->row.cell_count && !row_cells(job)[job->row.cell_count - 1].length;
}

/* Some programs end each row with a delimiter but not the header, or the other way round. The first rows
 * decide for all, so that one with a cell too many or too few is still a bad one. */
static pontis_error *fit_header_to_rows(sniffer *job, size_t line, char delimiter) {
    split_from(job, line, delimiter);
    const size_t columns = job->row.cell_count;
    bool widens = true, narrows = job->table->fields.at[job->table->fields.count - 1].must_be_empty;
    size_t rows = 0;
    for (; rows < ROWS_SAMPLED && (widens || narrows) && next_row(job); rows++) {
        widens &= job->row.cell_count == columns + 1 && ends_empty(job);
        narrows &= job->row.cell_count + 1 == columns;
    }
    if (!rows || !(widens || narrows)) return NULL;
    split_from(job, line, delimiter); /* the rows have left room for one more cell */
    if (widens) row_cells(job)[columns] = (pt_string_view){"", 0};
    job->row.cell_count = widens ? columns + 1 : columns - 1;
    return try_header(job);
}

/* Leaves *line at the count if there is none. */
static pontis_error *find_header(sniffer *job, size_t *line) {
    for (*line = 0; *line < PT_MIN(job->line_count, MAX_TITLES + 1); ++*line) {
        const char delimiter = delimiter_of(job, *line);
        split_from(job, *line, delimiter);
        pontis_error *err = try_header(job);
        bool complete = job->table->fields.has_ids;
        /* "Edges from here to there" is a title, if the next row has another shape. */
        if (!err && complete && delimiter == ' ' && *line + 1 < job->line_count) {
            complete = next_row(job) == job->table->fields.count || delimiter_of(job, *line + 1) == ' ';
            /* And so is "Node attributes", above a header with as many words. */
            complete &= !job->row.cell_count || !(pt_string_view_is(row_cells(job)[0], "id") ||
                                                  pt_string_view_is(row_cells(job)[0], "src"));
        }
        if (!err && complete) err = check_titles(job, *line, delimiter);
        if (!err && complete) err = fit_header_to_rows(job, *line, delimiter);
        if (err || complete) return err;
    }
    *line = job->line_count;
    return NULL;
}

static bool has_letter(pt_string_view text) {
    while (text.length && !isalpha((unsigned char)text.text[text.length - 1])) text.length--;
    return text.length > 0;
}

/* Without a header, titles are told by standing above numbers, or by a # or %, and by their other shape. */
static size_t find_first_row(sniffer *job) {
    size_t unmarked = 0;
    while (job->comments != PT_NO && unmarked + 1 < job->line_count && pt_csv_is_marked(job->lines[unmarked]))
        unmarked++;
    if (pt_is_open_ended(job->list)) return unmarked; /* any line has the shape of such a row */
    size_t row = unmarked;
    for (; row < job->line_count; row++) {
        split_text(job, job->lines[row], delimiter_of(job, row));
        if (count_numbers(job, 2) == 2) break;
    }
    const bool above_numbers = row < job->line_count;
    if (!above_numbers) row = unmarked;
    const char delimiter = delimiter_of(job, row);
    split_from(job, row, delimiter);
    const size_t columns = job->row.cell_count;
    for (size_t first = 0; first < row; first++) {
        const pt_string_view line = job->lines[first];
        split_text(job, line, delimiter);
        const bool is_note =
            above_numbers && job->comments != PT_NO && pt_csv_is_marked(line) && !count_numbers(job, columns);
        if (!is_note && (job->row.cell_count == columns || job->row.cell_count == 0 ||
                         (pt_csv_is_marked(line) ? job->comments == PT_NO : !has_letter(line))))
            return first;
    }
    return row;
}

static bool has_two_cells(const sniffer *job) {
    return job->row.cell_count == 2 || (job->row.cell_count == 3 && ends_empty(job));
}

/* Two columns are src and dst, unless the first row seems to be a header that we do not understand. */
static bool is_plain_edge_list(sniffer *job, pt_string_view below) {
    if (job->table->plan.entity != PT_EDGES || !has_two_cells(job)) return false;
    if (job->header == PT_NO || count_numbers(job, 2)) return true;
    const pt_string_view *cells = row_cells(job);
    if (job->header == PT_AUTO && (pt_string_view_is(cells[0], "src") || pt_string_view_is(cells[1], "dst") ||
                                   pt_resemble_headings(cells[0], cells[1], below)))
        return false;
    next_row(job);
    return job->header == PT_YES || !has_two_cells(job) || count_numbers(job, 2) != 2;
}

/* A header in a comment, as SNAP writes it: "# FromNodeId ToNodeId". */
static pontis_error *try_comment(sniffer *job, size_t columns) {
    const pt_string_view comment = {job->comment.data, job->comment.size};
    job->table->fields.has_ids = false;
    if (!comment.length || job->list || job->table->has_header) return NULL;
    split_text(job, comment, pt_csv_guess_delimiter(comment));
    pontis_error *err = job->row.cell_count == columns ? try_header(job) : NULL;
    if (job->table->fields.has_ids) job->preamble.size = 0; /* so they are comments */
    return err;
}

/* Among the rows below the first, which may be a header that has no name for an index. */
static bool is_ragged(sniffer *job) {
    const size_t columns = next_row(job);
    size_t rows = 0, others = 0;
    for (; rows < ROWS_SAMPLED && next_row(job); rows++) others += job->row.cell_count != columns;
    return others * 4 > rows;
}

static pontis_error *refuse_first_row(sniffer *job, size_t line) {
    pt_table *table = job->table;
    const bool edges = table->plan.entity == PT_EDGES;
    const pt_place scope = pt_table_scope(table);
    for (size_t i = 0; i < table->options->files.choice_count; i++) {
        const pt_file_option *other = &table->options->files.choices[i];
        if (other->option == PT_COLUMNS && other->number == table->plan.entity && !other->used)
            return PT_ERROR(PT_EDATA,
                            "this row does not name the ids, and --columns %s does not match this table: "
                            "if it has no header, give its own list, as --columns %s=LIST",
                            other->given, table->file->name);
    }
    split_from(job, line, table->dialect.delimiter);
    const pt_shown first_cell = pt_show(job->row.cell_count ? row_cells(job)[0] : job->lines[line]);
    pontis_error *err = try_header(job);
    if (!err) err = pt_fields_refuse_two_ids(&table->fields);
    if (err) return err;
    if (is_ragged(job))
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
        edges ? "src,dst,weight (or ,src,dst if the first is a data frame's index)" : "id,label",
        edges && !table->plan.end_types[0]
            ? ". Then, if both ends are one kind of node, give the file as --edges FILE; if they are "
              "numbered apart, as users and items are, as --edges user:rates:item=FILE"
            : "");
}

/* As networkx's write_edgelist() ends a row: {} or {'weight': 3}. */
static bool ends_with_attributes(const sniffer *job) {
    if (job->table->plan.entity != PT_EDGES || job->row.cell_count < 3) return false;
    const pt_string_view first = row_cells(job)[2], last = row_cells(job)[job->row.cell_count - 1];
    return first.length > 1 && first.text[0] == '{' && (first.text[1] == '}' || first.text[1] == '\'') &&
           last.length && last.text[last.length - 1] == '}';
}

/* A row such as 1,a;b has two readings. Take one that fits the columns, and in which a leading number is the
 * whole of its id. */
static void fit_delimiter(sniffer *job, size_t line) {
    pt_table *table = job->table;
    /* A node without neighbours shows no delimiter. */
    for (size_t next = line; table->fields.open_ended && next < job->line_count; next++) {
        table->dialect.delimiter = delimiter_of(job, next);
        if (memchr(job->lines[next].text, table->dialect.delimiter, job->lines[next].length)) break;
    }
    if (job->delimiter || table->dialect.delimiter == '\t' || table->fields.open_ended) return;
    const char delimiters[] = {table->dialect.delimiter, ',', ';', '|'};
    for (size_t i = 0, best = 0; i < PT_COUNT(delimiters); i++) {
        split_from(job, line, delimiters[i]);
        if (job->row.cell_count != table->fields.count) continue;
        const size_t score = 1 + (table->fields.at[0].role <= PT_ROLE_DST && count_numbers(job, 1));
        if (score > best) table->dialect.delimiter = delimiters[i];
        best = PT_MAX(best, score);
    }
}

/* As Python prints a tuple or a list. */
static bool is_bracketed_pair(const sniffer *job) {
    const pt_string_view *cells = row_cells(job);
    if (!has_two_cells(job) || !cells[0].length || !cells[1].length) return false;
    const char opening = cells[0].text[0], closing = opening == '(' ? ')' : ']';
    return (opening == '(' || opening == '[') && !memchr(cells[0].text, closing, cells[0].length) &&
           cells[1].text[cells[1].length - 1] == closing;
}

static pontis_error *name_without_header(sniffer *job, size_t line) {
    pt_table *table = job->table;
    split_from(job, line, table->dialect.delimiter);
    table->has_attributes = !table->plan.triples && ends_with_attributes(job) &&
                            (!job->list || !strcmp(job->list, "src,dst,weight"));
    if (table->has_attributes && !job->list) {
        const bool has_weights = memmem(job->window.text.data, job->window.text.size, "{'", 2);
        return pt_fields_parse(&table->fields, job->options, has_weights ? "src,dst,weight" : "src,dst");
    }
    if (job->list) {
        if (job->listed) job->listed->used = true;
        pontis_error *err = pt_fields_parse(&table->fields, job->options, job->list);
        if (!err && !table->fields.has_ids)
            err = PT_ERROR(PT_EINVAL, "--column leaves the columns %s without ids", job->list);
        if (!err && !table->has_attributes) fit_delimiter(job, line);
        return err;
    }
    const size_t columns = job->row.cell_count;
    if (job->header == PT_AUTO && is_bracketed_pair(job))
        return PT_ERROR(PT_EDATA,
                        "the row is in brackets: remove them, or add --header %sno if they belong to the ids",
                        pt_table_scope(table).text);
    const bool is_plain = is_plain_edge_list(job, job->lines[line + 1]);
    pontis_error *err = try_comment(job, columns);
    if (err || table->fields.has_ids) return err;
    const bool lists_nodes = columns == 1 && table->plan.entity == PT_NODES &&
                             (job->header != PT_AUTO || pt_is_digit(job->lines[line].text[0]));
    const char *list = lists_nodes ? "id" : columns == 2 ? "src,dst" : "src,dst,";
    if (is_plain || lists_nodes) return pt_fields_parse(&table->fields, &(pt_column_options){0}, list);
    return refuse_first_row(job, line);
}

/* How some ids are written: the sorts of character that any has and that any lacks, and their lengths. */
typedef struct {
    unsigned present, absent;
    size_t shortest, longest;
} id_shape;

/* Returns whether the id has a shape that those before it had not. */
static bool add_shape(id_shape *shape, pt_string_view id) {
    unsigned sorts = 0;
    for (size_t i = 0; i < id.length; i++) {
        const int c = (unsigned char)id.text[i];
        sorts |= islower(c) ? 1U : isupper(c) ? 2U : isdigit(c) ? 4U : c == '_' ? 8U : 16U;
    }
    const bool is_new = sorts & ~shape->present || ~sorts & ~shape->absent || id.length < shape->shortest ||
                        id.length > shape->longest;
    *shape = (id_shape){.present = shape->present | sorts,
                        .absent = shape->absent | ~sorts,
                        .shortest = shape->longest ? PT_MIN(shape->shortest, id.length) : id.length,
                        .longest = PT_MAX(shape->longest, id.length)};
    return is_new;
}

/* What the rows below the first line show. */
typedef struct {
    size_t rows;
    bool opens_with_text, has_text_ids;
    size_t numbers[2]; /* among the ids at each end */
    bool is_ragged;    /* some differ in length from the first line */
    size_t width;      /* that all have, or 0 */
    id_shape shapes[2];
    uint64_t highest_id;
    uint64_t imbalance; /* 0 if each edge is listed both ways */
} sample;

static bool read_count(const sniffer *job, size_t field, uint64_t *count) {
    return field < job->row.cell_count &&
           pt_parse_u64(row_cells(job)[field].text, row_cells(job)[field].length, count);
}

/* Goes on from the row that was split last. */
static sample sample_rows(sniffer *job) {
    sample seen = {0};
    const size_t width = job->row.cell_count;
    job->row.columns = job->table->fields.open_ended ? PT_CSV_ANY_COLUMNS : job->table->fields.count;
    for (; seen.rows < ROWS_SAMPLED && next_row(job); seen.rows++) {
        seen.opens_with_text |= row_cells(job)[0].length && !has_number_at(job, 0);
        seen.is_ragged |= job->row.cell_count != width;
        const bool is_alike = !seen.rows || seen.width == job->row.cell_count;
        seen.width = is_alike && !ends_empty(job) ? job->row.cell_count : 0;
        uint64_t ids[2] = {0};
        for (size_t end = 0; end < 2; end++) {
            const size_t field = pt_table_id_field(job->table, end);
            if (field < job->row.cell_count) add_shape(&seen.shapes[end], row_cells(job)[field]);
            const bool is_number = read_count(job, field, &ids[end]);
            seen.has_text_ids |= !is_number;
            seen.numbers[end] += has_number_at(job, field);
            if (is_number) seen.highest_id = PT_MAX(seen.highest_id, ids[end]);
        }
        /* Each term changes its sign when the ends are swapped. */
        seen.imbalance += ids[0] * ids[1] * (ids[0] - ids[1]) + ids[0] - ids[1];
    }
    job->row.columns = 0;
    return seen;
}

static pontis_error *refuse_first_line(const pt_table *table, const char *what) {
    const pt_place scope = pt_table_scope(table);
    return PT_ERROR(PT_EDATA, "this may be a row, or %s: say which with --header %syes or --header %sno",
                    what, scope.text, scope.text);
}

/* pandas heads the columns of a frame that has no names with 0,1,2 on the file's first line, after an empty
 * cell if it writes the index too. It takes any delimiter, and the rows below may be any, so nothing in them
 * shows that the line is an edge. */
static bool numbers_the_columns(const sniffer *job) {
    const size_t first = job->row.cell_count && !row_cells(job)[0].length;
    bool matches = job->table->first_line == 1 && job->row.cell_count > first + 1;
    uint64_t number = 0;
    for (size_t i = first; matches && i < job->row.cell_count; i++)
        matches = read_count(job, i, &number) && number == i - first;
    return matches;
}

/* "4 3" or "4 4 3" may count the nodes and the edges, in either order. A pass then counts the rows. */
static void note_counts(sniffer *job, sample below) {
    uint64_t counts[2] = {0};
    if (!read_count(job, 0, &counts[0]) || !read_count(job, job->row.cell_count - 1, &counts[1])) return;
    job->table->may_list_both_ways = !below.imbalance || below.rows >= NO_COINCIDENCE;
    for (size_t i = 0; i < 2; i++) {
        const bool nodes_fit = counts[!i] >= PT_MAX(below.highest_id, 2) && counts[!i] / 2 <= counts[i];
        if (counts[i] > 1 && (nodes_fit || counts[i] >= NO_COINCIDENCE))
            job->table->counted_rows[i] = counts[i];
    }
}

/* Whether the ids of the first line are written unlike all below. With few rows it must be clearer. */
static bool stands_out(const sniffer *job, sample below) {
    size_t odd = 0, even = 0;
    for (size_t end = 0; end < (job->table->plan.entity == PT_EDGES ? 2 : 1); end++) {
        even += below.shapes[end].shortest == below.shapes[end].longest;
        odd += add_shape(&below.shapes[end], row_cells(job)[pt_table_id_field(job->table, end)]);
    }
    const size_t rows = odd < 2 ? 10 * NO_COINCIDENCE : even < 2 ? NO_COINCIDENCE / 2 : 3;
    return odd && below.rows >= rows && !job->first_part;
}

static pontis_error *check_unnamed(sniffer *job, size_t line, sample below) {
    const pt_table *table = job->table;
    const pt_place scope = pt_table_scope(table);
    const size_t ids[] = {pt_table_id_field(table, 0), pt_table_id_field(table, 1)};
    if (!job->header && !job->skip_rows && table->plan.entity == PT_EDGES) note_counts(job, below);
    if (job->header == PT_NO) return NULL;
    const bool fits = job->row.cell_count == table->fields.count;
    if (!table->has_header && !table->fields.open_ended && !table->has_attributes && below.rows > 1 &&
        below.width == job->row.cell_count + 1 && (fits || numbers_the_columns(job)))
        return PT_ERROR(
            PT_EDATA,
            "all rows below have one cell more. If this line is no row, add --skip_rows %s%" PRIu64
            " and list all their columns with --columns. Leave the first without a name if it is a "
            "data frame's index, as in --columns %s,%s",
            scope.text, table->first_line, scope.text, table->plan.entity == PT_EDGES ? "src,dst" : "id");
    /* A frame's rows have one length, unless some are damaged. */
    const bool is_open = table->fields.open_ended, skips = table->settings->build.skip_bad_rows;
    const bool may_be_frame = below.rows && (below.is_ragged ? fits && !is_open && skips : fits || is_open);
    if (numbers_the_columns(job) && may_be_frame && !table->has_header)
        return refuse_first_line(table, "pandas' numbers for the columns");
    if (numbers_the_columns(job) || !fits) return NULL;
    if (table->has_header && *scope.text && !find_option(job, PT_HEADER)->table.text &&
        has_number_at(job, ids[0]))
        return refuse_first_line(table, "a header, as in the other tables");
    if (table->has_header || count_numbers(job, table->fields.count)) return NULL;
    const pt_string_view *cells = row_cells(job);
    const bool by_words = table->plan.entity == PT_EDGES
                              ? pt_resemble_headings(cells[ids[0]], cells[ids[1]], job->lines[line + 1])
                              : pt_resembles_heading(cells[ids[0]]);
    if (by_words || stands_out(job, below) || job->header == PT_YES ||
        (next_row(job) && has_number_at(job, ids[0])))
        return refuse_first_line(table, "a header");
    return NULL;
}

/* One table's title may be where another has its first row. */
static pontis_error *check_skipped(sniffer *job, sample below) {
    const pt_table *table = job->table;
    if (!job->skip_rows || find_option(job, PT_SKIP_ROWS)->table.text || !*pt_table_scope(table).text)
        return NULL;
    split_text(job, (pt_string_view){job->skipped.data, job->skipped.size}, table->dialect.delimiter);
    if (job->row.cell_count != table->fields.count ||
        !(below.has_text_ids || has_number_at(job, pt_table_id_field(table, 0))))
        return NULL;
    return PT_ERROR(PT_EDATA,
                    "--skip_rows holds for all tables, and here the line above may be a row: name each table "
                    "that it is for, as in --skip_rows FILE=%" PRIu64,
                    job->skip_rows);
}

/* Refuses what may be misread in the first lines, and notes in the table what only a whole pass can tell.
 * `is_named` says that the line names the ids. */
static pontis_error *check_first_line(sniffer *job, size_t line, bool is_named) {
    pt_table *table = job->table;
    split_from(job, line, table->dialect.delimiter);
    sample below = sample_rows(job);
    split_from(job, line, table->dialect.delimiter);
    const bool opens_with_text =
        below.opens_with_text || (table->has_header ? !below.rows : !has_number_at(job, 0));
    table->comments_may_be_rows = job->comments == PT_AUTO && opens_with_text;
    for (size_t end = 0; !table->has_header && end < 2; end++)
        below.numbers[end] += has_number_at(job, pt_table_id_field(table, end));
    pt_table_note_numbers(table, below.rows + !table->has_header, below.numbers);
    pontis_error *err = is_named ? NULL : check_unnamed(job, line, below);
    return err || table->has_header ? err : check_skipped(job, below);
}

/* Refuses comments above the table that may be rows. */
static pontis_error *check_comments(sniffer *job, size_t line) {
    const pt_table *table = job->table;
    if (table->has_header || !table->comments_may_be_rows) return NULL;
    if (table->fields.open_ended && line) return pt_table_refuse_comment(table, job->line_numbers[0]);
    pt_csv_chunk above = {.dialect = table->dialect,
                          .text = job->preamble,
                          .line = job->skip_rows + 1,
                          .columns = table->fields.open_ended ? PT_CSV_ANY_COLUMNS : table->fields.count};
    pontis_error *err = pt_csv_next_row(&above);
    pt_buffer_free(&above.cells);
    return err || !above.ambiguous_line ? err : pt_table_refuse_comment(table, above.ambiguous_line);
}

/* The fields stay in the memory of the first part. */
static void share_fields(pt_table *table, const pt_table *first_part) {
    pt_arena_free(&table->fields.memory);
    table->plan = first_part->plan;
    table->fields = first_part->fields;
    table->fields.plan = &table->plan;
    table->fields.memory = (pt_arena){0};
    table->has_attributes = first_part->has_attributes;
    table->dialect.delimiter = first_part->dialect.delimiter;
}

static void hash_first_row(sniffer *job, size_t line) {
    uint64_t *hash = &job->table->first_row_hash;
    split_from(job, line, job->table->dialect.delimiter);
    for (size_t i = 0; i < job->row.cell_count; i++)
        *hash = XXH3_64bits_withSeed(row_cells(job)[i].text, row_cells(job)[i].length, *hash);
}

/* Though an option names the columns, the header in the row still says what kinds the ids are. */
static pontis_error *keep_id_headings(sniffer *job) {
    pt_table *table = job->table;
    for (size_t f = 0; f < PT_MIN(table->fields.count, job->row.cell_count); f++) {
        const pt_string_view cell = row_cells(job)[f];
        if (table->fields.at[f].role > PT_ROLE_DST) continue;
        table->fields.at[f].replaced_heading = pt_arena_text(&table->fields.memory, cell.text, cell.length);
        if (!table->fields.at[f].replaced_heading) return pt_out_of_memory();
    }
    return NULL;
}

/* A later part has the columns of the first, unless a comment above it names its own. */
static pontis_error *name_later_part(sniffer *job, const pt_table *first_part, size_t line) {
    pt_table *table = job->table;
    pontis_error *err = try_comment(job, first_part->fields.count);
    if (err || table->fields.has_ids) return err ? err : pt_fields_accept(&table->fields, job->options);
    share_fields(table, first_part);
    const pt_file_option *header_option = find_option(job, PT_HEADER);
    if (header_option && pt_string_view_is(header_option->table, table->file->name)) return NULL;
    if (table->has_header) hash_first_row(job, line);
    table->has_header &= table->first_row_hash == first_part->first_row_hash;
    return NULL;
}

static pontis_error *find_fields(sniffer *job, size_t *line) {
    pt_table *table = job->table;
    const bool renames = job->header == PT_YES && job->listed;
    *line = job->line_count;
    pontis_error *err = job->header == PT_NO || renames ? NULL : find_header(job, line);
    if (err) return err;
    const bool is_named = *line < job->line_count;
    if (!is_named) *line = job->header == PT_AUTO && !job->first_part ? find_first_row(job) : 0;
    table->has_header = is_named || job->header == PT_YES;
    table->first_line = job->line_numbers[*line];
    table->dialect.delimiter = delimiter_of(job, *line);
    const bool has_own_list = job->listed && job->listed->table.text && !job->listed->used;
    if (!is_named && job->first_part && !has_own_list) {
        err = name_later_part(job, job->first_part, *line);
    } else {
        if (!is_named) err = name_without_header(job, *line);
        if (!err) err = pt_fields_accept(&table->fields, job->options);
        if (!err && table->has_header) hash_first_row(job, *line);
        if (!err && table->has_header && !is_named) err = keep_id_headings(job);
    }
    return err || table->plan.generated ? err : check_first_line(job, *line, is_named);
}

/* Spreadsheets put semicolons between cells where the comma is the decimal mark. */
static pt_decimal find_decimal(sniffer *job, size_t line) {
    const pt_decimal given = job->table->plan.generated ? PT_DECIMAL_POINT : job->table->settings->decimal;
    if (given || job->table->dialect.delimiter != ';') return given;
    split_from(job, line, ';');
    for (size_t rows = 0; rows < ROWS_SAMPLED && job->row.cell_count; rows++, next_row(job))
        for (size_t i = 0; i < job->row.cell_count; i++)
            if (pt_is_decimal_comma(row_cells(job)[i])) return PT_DECIMAL_LIKELY_COMMA;
    return PT_DECIMAL_EITHER;
}

static pontis_error *sniff(sniffer *job) {
    pt_table *table = job->table;
    size_t line = 0;
    table->dialect = job->window.dialect;
    list_lines(job);
    if (!job->line_count && !table->plan.generated) return NULL;
    const size_t longest = PT_MAX(job->window.text.size, PT_MAX(job->comment.size, job->skipped.size));
    pontis_error *err = pt_buffer_reserve(&job->row.text, longest + 1, 1);
    if (!err) err = find_fields(job, &line);
    const uint64_t number = job->line_numbers[line < job->line_count ? line : 0];
    if (err) return pt_error_prefix(err, "%s, line %" PRIu64, table->file->name, number);
    err = check_comments(job, line);
    return err ? err : pt_table_add_source(table, table->file->name, "line", find_decimal(job, line));
}

/* Without one it is PT_AUTO, or no rows. */
static uint64_t take_choice(sniffer *job, pt_file_option_kind option) {
    pt_file_option *choice = find_option(job, option);
    if (choice) choice->used = true;
    return choice ? choice->number : 0;
}

pontis_error *pt_sniff_table(pt_table *table, const pt_table *first_part) {
    sniffer job = {.table = table,
                   .options = &table->options->columns,
                   .first_part = first_part,
                   .delimiter = table->plan.generated ? '\t' : table->plan.delimiter};
    job.listed = find_option(&job, PT_COLUMNS);
    job.list = job.listed ? job.listed->value : table->plan.columns;
    job.header = job.delimiter ? PT_NO : (pt_tristate)take_choice(&job, PT_HEADER);
    job.comments = (pt_tristate)take_choice(&job, PT_COMMENTS);
    job.skip_rows = take_choice(&job, PT_SKIP_ROWS);
    if (!job.delimiter) job.delimiter = pt_delimiters[table->settings->delimiter].mark;
    pt_csv csv;
    pontis_error *err = pt_table_open_file(table, &csv);
    csv.dialect.no_comments = job.comments == PT_NO;
    if (!err) err = pass_preamble(&job, &csv);
    if (!err) err = pt_csv_next_chunk(&csv, &job.window);
    if (!err) err = sniff(&job);
    pt_buffer_free(&job.preamble);
    pt_buffer_free(&job.comment);
    pt_buffer_free(&job.skipped);
    pt_csv_chunk_free(&job.window);
    pt_csv_chunk_free(&job.row);
    pt_stream_close(csv.stream);
    return err;
}
