/* dump: all nodes or edges, or each node's partition, as CSV that graph_partition reads back. The header
 * gives each feature's kind, so that nothing has to be guessed again. It goes a page at a time. */

#include <ctype.h>

#include "client/core/graph.h"
#include "client/core/options.h"
#include "client/queries/overlaps.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "graph_engine/format/schema.h"
#include "tools/query/commands.h"

#define PAGE_VALUES ((size_t)1 << 22)
#define MAX_PAGE_ROWS 16384

/* The columns of one name in all types. */
typedef struct {
    size_t first_feature;
    size_t *feature_of_type;
    bool quotes_names; /* its lists are written as ["New York","x"] */
    pontis_result *values;
} column;

typedef struct {
    pt_command_context *cmd;
    bool of_edges, has_splits, has_weights, has_times;
    size_t column_count, page_rows;
    column *columns;
    pt_buffer cell;
} dump;

static void put_cell(const char *separator, const char *text, size_t length) {
    bool needs_quotes = length && (strchr(" #%", text[0]) || text[length - 1] == ' ');
    for (size_t i = 0; i < length; i++)
        needs_quotes |= (unsigned char)text[i] < ' ' || strchr(",\";|", text[i]);
    fputs(separator, stdout);
    if (needs_quotes) putchar('"');
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '"') putchar_unlocked('"');
        putchar_unlocked(text[i]);
    }
    if (needs_quotes) putchar('"');
}

static void put_text(const char *separator, const char *text) {
    put_cell(separator, text, strlen(text));
}

static pontis_error *append_value(const pontis_graph *graph, size_t feature, const void *values, size_t i,
                                  pt_buffer *cell) {
    const pontis_feature_kind kind = pontis_feature_storage(graph, feature);
    const char *space = cell->size ? " " : "";
    if (kind == PONTIS_DENSE || kind == PONTIS_FLOAT_LIST)
        return pt_buffer_printf(cell, "%s%s", space, pt_float_text(((const float *)values)[i]).text);
    if (kind == PONTIS_INT64) return pt_buffer_printf(cell, "%" PRId64, ((const int64_t *)values)[i]);
    const uint64_t number =
        kind == PONTIS_CATEGORY ? ((const uint32_t *)values)[i] : ((const uint64_t *)values)[i];
    const char *class_name = pontis_feature_class_name(graph, feature, number);
    return class_name ? pt_buffer_printf(cell, "%s%s", space, class_name)
                      : pt_buffer_printf(cell, "%s%" PRIu64, space, number);
}

/* In JSON, with no escapes but those that the importer reads. */
static pontis_error *append_quoted(const char *name, pt_buffer *cell) {
    pontis_error *err = pt_buffer_printf(cell, "%c\"", cell->size ? ',' : '[');
    for (const unsigned char *at = (const unsigned char *)name; !err && *at; at++)
        err = *at < ' '                   ? pt_buffer_printf(cell, "\\u%04x", *at)
              : *at == '"' || *at == '\\' ? pt_buffer_printf(cell, "\\%c", *at)
                                          : pt_buffer_append(cell, at, 1);
    return err ? err : pt_buffer_printf(cell, "\"");
}

static pontis_error *put_value(dump *d, const column *c, uint32_t type, size_t row) {
    const pontis_graph *graph = d->cmd->graph;
    const uint64_t *offsets = pontis_result_offsets(c->values);
    const void *values = pontis_result_values(c->values);
    pontis_error *err = NULL;
    d->cell.size = 0;
    if (pontis_result_status(c->values)[row] == PONTIS_ROW_MISSING) {
        putchar(',');
    } else if (pontis_feature_storage(graph, c->first_feature) == PONTIS_BYTES) {
        put_cell(",", (const char *)values + offsets[row], offsets[row + 1] - offsets[row]);
    } else {
        const size_t feature = c->feature_of_type[type];
        for (size_t i = offsets[row]; !err && i < offsets[row + 1]; i++)
            err =
                c->quotes_names
                    ? append_quoted(pontis_feature_class_name(graph, feature, ((const uint64_t *)values)[i]),
                                    &d->cell)
                    : append_value(graph, feature, values, i, &d->cell);
        if (!err && c->quotes_names && d->cell.size) err = pt_buffer_printf(&d->cell, "]");
        if (!err) put_text(",", d->cell.size ? d->cell.data : "[]");
    }
    return err;
}

static pontis_error *put_row(dump *d, const pontis_result *described, size_t row) {
    const pt_command_context *cmd = d->cmd;
    const uint32_t type = pontis_result_types(described)[row];
    const uint8_t split = pontis_result_splits(described)[row];
    if (cmd->settings.without_reverses && pt_is_added_reverse(cmd->graph, type)) return NULL;
    put_text("", pt_command_name(cmd, row));
    if (d->of_edges) put_text(",", pt_command_name(cmd, pontis_result_rows(described) + row));
    put_text(",", pontis_type_name(cmd->graph, cmd->entity, type));
    if (d->has_splits) put_text(",", split == PONTIS_SPLIT_NONE ? "" : pt_split_names[split]);
    if (d->has_weights) put_text(",", pt_float_text(pontis_result_weights(described)[row]).text);
    if (d->has_times) putchar(',');
    if (d->has_times && pontis_result_times(described)[row] != PT_NO_TIME)
        printf("%" PRId64, pontis_result_times(described)[row]);
    pontis_error *err = NULL;
    for (size_t c = 0; !err && c < d->column_count; c++) err = put_value(d, &d->columns[c], type, row);
    putchar('\n');
    return err;
}

static pontis_error *put_page(dump *d, uint64_t first) {
    pt_command_context *cmd = d->cmd;
    pontis_graph *graph = cmd->graph;
    pontis_error *err =
        pontis_pass_read(graph, cmd->entity, first, d->page_rows, 0, cmd->options, cmd->answer);
    const size_t rows = pontis_result_rows(cmd->answer);
    const uint64_t *handles =
        d->of_edges ? pontis_result_edges(cmd->answer) : pontis_result_nodes(cmd->answer);
    if (!err)
        err = d->of_edges ? pt_command_fetch_end_names(cmd) : pt_command_fetch_names(cmd, handles, rows);
    if (!err && !d->of_edges) err = pontis_describe_nodes(graph, handles, rows, cmd->more);
    for (size_t c = 0; !err && c < d->column_count; c++)
        err = pontis_features(graph, cmd->entity, pontis_feature_name(graph, d->columns[c].first_feature),
                              handles, rows, d->columns[c].values);
    for (size_t row = 0; !err && row < rows; row++)
        err = put_row(d, d->of_edges ? cmd->answer : cmd->more, row);
    return !err && ferror(stdout) ? PT_OS_ERROR(errno, "write the output") : err;
}

/* Spaces will do between labels that are single words or numbers. */
static bool needs_quoted_names(const pontis_graph *graph, size_t feature) {
    if (pontis_feature_label_kind(graph, feature) != PONTIS_LABEL_SET)
        return pontis_feature_storage(graph, feature) == PONTIS_CATEGORIES;
    for (size_t number = 0; number < pontis_feature_class_count(graph, feature); number++)
        for (const char *at = pontis_feature_class_name(graph, feature, number); *at; at++)
            if (!isalnum((unsigned char)*at) && !strchr("_-.", *at)) return true;
    return false;
}

static pontis_error *list_columns(dump *d) {
    const pontis_graph *graph = d->cmd->graph;
    const pontis_entity entity = d->cmd->entity;
    d->columns = pt_arena_alloc(&d->cmd->memory, pontis_feature_count(graph), sizeof *d->columns);
    if (!d->columns) return pt_out_of_memory();
    size_t row_values = 1;
    for (size_t feature = 0; feature < pontis_feature_count(graph); feature++) {
        if (pontis_feature_entity(graph, feature) != entity) continue;
        column *c = d->columns, *end = c + d->column_count;
        while (c < end &&
               strcmp(pontis_feature_name(graph, c->first_feature), pontis_feature_name(graph, feature)) != 0)
            c++;
        if (c == end) {
            c->first_feature = feature;
            c->feature_of_type =
                pt_arena_alloc(&d->cmd->memory, pontis_type_count(graph, entity), sizeof(size_t));
            if (!c->feature_of_type) return pt_out_of_memory();
            pontis_error *err = pontis_result_new(&c->values);
            if (err) return err;
            d->column_count++;
        }
        c->feature_of_type[pontis_feature_type(graph, feature)] = feature;
        c->quotes_names |= needs_quoted_names(graph, feature);
        row_values += pontis_feature_width(graph, feature);
    }
    d->page_rows = PT_MIN(pt_ceil_div(PAGE_VALUES, row_values), MAX_PAGE_ROWS);
    return NULL;
}

static pontis_error *put_header(dump *d) {
    const pontis_graph *graph = d->cmd->graph;
    /* Or graph_update would take the times for seconds, as the import took its own. */
    const bool marks_times = graph->manifest->import.times_are_seconds;
    printf("%s,type%s%s%s%s", d->of_edges ? "src,dst" : "id", d->has_splits ? ",split" : "",
           d->has_weights ? ",weight" : "", d->has_times ? ",time" : "",
           d->has_times && marks_times ? ":int64" : "");
    pontis_error *err = NULL;
    for (size_t c = 0; !err && c < d->column_count; c++) {
        const size_t feature = d->columns[c].first_feature;
        const pontis_label_kind label_kind = pontis_feature_label_kind(graph, feature);
        const char *name = pontis_feature_name(graph, feature);
        const char *kind = label_kind ? pt_label_kind_names[label_kind]
                                      : pt_column_kind_names[pontis_feature_storage(graph, feature)];
        d->cell.size = 0;
        err = d->of_edges || marks_times || strcmp(name, PT_TIME_COLUMN) != 0
                  ? pt_buffer_printf(&d->cell, "%s:%s", name, kind)
                  : pt_buffer_printf(&d->cell, "%s", name);
        if (!err) put_text(",", d->cell.data);
    }
    putchar('\n');
    return err;
}

/* A table cannot say that two edges are one edge and its reverse. */
static void mention_reverses(const pt_command_context *cmd) {
    const uint32_t reverse = pontis_type_reverse(cmd->graph, 0);
    if (reverse == 0)
        pt_log(PT_LOG_INFO, "each edge is written in both directions; --undirected pairs them up again");
    else if (reverse != PONTIS_NO_TYPE && !cmd->settings.without_reverses)
        pt_log(PT_LOG_INFO,
               "the rev_ types are written too; to add them again by --reverse, dump --without_reverses");
}

static pontis_error *put_placement(pt_command_context *cmd, uint64_t length) {
    pontis_error *err = NULL;
    puts("id,partition");
    for (uint64_t first = 0; !err && first < length; first += MAX_PAGE_ROWS) {
        err = pontis_pass_read(cmd->graph, PONTIS_NODES, first, MAX_PAGE_ROWS, 0, cmd->options, cmd->answer);
        const uint64_t *nodes = pontis_result_nodes(cmd->answer);
        if (!err) err = pt_command_fetch_names(cmd, nodes, pontis_result_rows(cmd->answer));
        for (size_t row = 0; !err && row < pontis_result_rows(cmd->answer); row++) {
            put_text("", pt_command_name(cmd, row));
            printf(",%" PRIu32 "\n", pt_manifest_partition(cmd->graph->manifest, PT_NODES, nodes[row]));
        }
        if (!err && ferror(stdout)) err = PT_OS_ERROR(errno, "write the output");
    }
    return err;
}

pontis_error *pt_command_dump(pt_command_context *cmd) {
    const pontis_graph *graph = cmd->graph;
    const pontis_entity entity = cmd->entity;
    const bool of_edges = entity == PONTIS_EDGES;
    if (cmd->records.layout == PT_LAYOUT_JSON)
        return PT_ERROR(PT_EINVAL, "dump writes CSV: for JSON, use pass");
    if (!of_edges && cmd->settings.without_reverses)
        return PT_ERROR(PT_EINVAL, "--without_reverses is for dump edges");
    dump d = {.cmd = cmd,
              .of_edges = of_edges,
              .has_splits = pontis_graph_count(graph, entity, PONTIS_ANY_TYPE,
                                               of_edges ? PONTIS_SPLIT_TRAIN : PONTIS_SPLIT_NONE) <
                            pontis_graph_count(graph, entity, PONTIS_ANY_TYPE, PONTIS_SPLIT_ANY),
              .has_weights = pontis_graph_has_weights(graph, entity),
              .has_times = of_edges && pontis_graph_has_edge_times(graph)};
    uint64_t length = 0;
    pontis_error *err = pontis_options_set(cmd->options, "shuffle", "false");
    if (!err && of_edges && !cmd->options->edge_splits)
        err = pontis_options_set(cmd->options, "edge_splits", "train,valid,test");
    if (!err) err = pontis_pass_length(graph, entity, cmd->options, &length);
    if (!err && cmd->of_placement) return put_placement(cmd, length);
    if (!err) err = list_columns(&d);
    if (!err) err = put_header(&d);
    for (uint64_t first = 0; !err && first < length; first += d.page_rows) err = put_page(&d, first);
    if (!err && of_edges) mention_reverses(cmd);
    for (size_t c = 0; c < d.column_count; c++) pontis_result_free(d.columns[c].values);
    pt_buffer_free(&d.cell);
    return err;
}
