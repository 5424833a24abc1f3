/* Files of edges whose first line says what kind of graph they hold. */
#include "tools/partition/importers/importers.h"

bool pt_has_two_end_types(pt_table_plan *plan, bool is_bipartite) {
    const char **types = plan->end_types;
    if (is_bipartite && !types[0]) {
        types[0] = "row";
        types[1] = "column";
    }
    return types[0] && strcmp(types[0], types[1]) != 0;
}

pontis_error *pt_make_undirected(pt_partition_settings *settings, const pt_input_file *file, bool two_types) {
    const char *fault = NULL;
    if (two_types)
        fault = "its rows and columns must be of one node type";
    else if (settings->build.reverse)
        fault = "leave out --reverse";
    else if (!settings->build.undirected &&
             (file->among_others || settings->edges.count + settings->described_edges > 1 ||
              settings->triples.count || settings->euler.count || settings->ogb || settings->numpy))
        fault = "the other edges would be too: give --undirected if they are, or list this file's edges both "
                "ways";
    settings->build.undirected = true;
    return fault
               ? PT_ERROR(PT_EMISMATCH, "%s is declared symmetric, and so undirected: %s", file->name, fault)
               : NULL;
}

/* KONECT's rows have two ends, then perhaps a weight, then perhaps a time. */
static pontis_error *find_konect_columns(pt_stream *stream, pt_table_plan *plan) {
    static const char *const lists[] = {"src,dst", "src,dst,weight", "src,dst,weight,time"};
    pt_string_view line = {"", 0};
    pontis_error *err = NULL;
    while (!err && line.text && (!line.length || line.text[0] == '%')) err = pt_stream_line(stream, &line);
    if (err || !line.text) return err;
    size_t cells = 0;
    pt_scanner tokens = pt_scan(line);
    for (pt_string_view token; pt_tokens_next(&tokens, &token);) cells++;
    plan->columns = lists[PT_MIN(PT_MAX(cells, 2) - 2, PT_COUNT(lists) - 1)];
    plan->delimiter = ' ';
    return NULL;
}

static pontis_error *apply_declaration(pt_table_set *set, const pt_input_file *file, pt_stream *stream,
                                       pt_table_plan *plan) {
    pt_string_view line = {0}, words[3] = {0};
    const char *start = pt_stream_unread(stream).text;
    pontis_error *err = pt_stream_unread(stream).length && (*start == '%' || *start == '#')
                            ? pt_stream_line(stream, &line)
                            : NULL;
    if (err || !line.length) return err;
    pt_scanner tokens = {line.text + 1, line.text + line.length};
    size_t count = 0;
    while (count < PT_COUNT(words) && pt_tokens_next(&tokens, &words[count])) count++;
    const bool is_snap = line.text[0] == '#' && pt_string_view_is(words[0], "undirected") &&
                         PT_IS_ONE_OF(words[1], "graph", "graph:");
    const bool bipartite = pt_string_view_is(words[0], "bip"),
               symmetric = is_snap || pt_string_view_is(words[0], "sym");
    const bool is_konect =
        line.text[0] == '%' && count == 2 && (bipartite || symmetric || pt_string_view_is(words[0], "asym"));
    if (!is_snap && !is_konect) return NULL;
    if (pt_string_view_is(words[1], "dynamic"))
        return PT_ERROR(PT_EUNSUPPORTED,
                        "%s is one of KONECT's dynamic graphs, whose rows also remove edges: list only the "
                        "edges that remain, without its first line",
                        file->name);
    const bool two_types = pt_has_two_end_types(plan, bipartite);
    if (bipartite && !two_types)
        return PT_ERROR(PT_EMISMATCH, "%s is declared bipartite, so its ends must be of two node types",
                        file->name);
    err = symmetric ? pt_make_undirected(set->settings, file, two_types) : NULL;
    if (!err && (symmetric || bipartite))
        err = pt_builder_note(set->builder, "%s: %s, as its first line declares", file->name,
                              symmetric ? "undirected" : "two node types");
    return err || !is_konect ? err : find_konect_columns(stream, plan);
}

pontis_error *pt_read_declaration(pt_table_set *set, const pt_input_file *file, pt_table_plan *plan) {
    pt_stream *stream = NULL;
    pontis_error *err = pt_stream_open_text(file, set->settings->encoding, &stream);
    if (!err) err = apply_declaration(set, file, stream, plan);
    pt_stream_close(stream);
    return err;
}
