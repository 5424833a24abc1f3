/* Files of edges whose first line says what kind of graph they hold. */
#include "tools/partition/importers/importers.h"
#include "tools/partition/sources/stream_layer.h"
#include "tools/partition/tables/cell_numbers.h"

pontis_error *pt_make_undirected(pt_partition_settings *settings, const pt_feed *file, bool two_types) {
    const char *fault = NULL;
    if (two_types)
        fault = "its rows and columns must be of one node type";
    else if (settings->build.reverse)
        fault = "leave out --reverse";
    else if (!settings->build.undirected &&
             (file->among_others || settings->edges.count > 1 || settings->triples.count ||
              settings->euler.count || settings->ogb))
        fault = "the other edges would be too: give --undirected if they are, or list this file's edges both "
                "ways";
    settings->build.undirected = true;
    return fault
               ? PT_ERROR(PT_EMISMATCH, "%s is declared symmetric, and so undirected: %s", file->name, fault)
               : NULL;
}

/* KONECT's rows have two ends, then perhaps a weight, then perhaps a time. */
static pontis_error *find_konect_columns(pt_reader *reader, pt_table_plan *plan) {
    static const char *const lists[] = {"src,dst", "src,dst,weight", "src,dst,weight,time"};
    pt_string_view line = {"", 0};
    pontis_error *err = NULL;
    while (!err && line.text && (!line.length || line.text[0] == '%')) err = pt_reader_line(reader, &line);
    if (err || !line.text) return err;
    size_t cells = 0;
    pt_scanner tokens = pt_scan(line);
    for (pt_string_view token; pt_tokens_next(&tokens, &token);) cells++;
    plan->columns = lists[PT_MIN(PT_MAX(cells, 2) - 2, PT_COUNT(lists) - 1)];
    plan->delimiter = ' ';
    return NULL;
}

static pontis_error *follow(pt_table_set *set, const pt_feed *feed, pt_reader *reader, pt_table_plan *plan) {
    pt_string_view line = {0}, words[3] = {0};
    const char *start = pt_reader_unread(reader).text;
    pontis_error *err = pt_reader_unread(reader).length && (*start == '%' || *start == '#')
                            ? pt_reader_line(reader, &line)
                            : NULL;
    if (err || !line.length) return err;
    pt_scanner tokens = {line.text + 1, line.text + line.length};
    size_t count = 0;
    while (count < PT_COUNT(words) && pt_tokens_next(&tokens, &words[count])) count++;
    const bool is_snap = line.text[0] == '#' && pt_string_view_is(words[0], "undirected") &&
                         (pt_string_view_is(words[1], "graph") || pt_string_view_is(words[1], "graph:"));
    const bool bipartite = pt_string_view_is(words[0], "bip"),
               symmetric = is_snap || pt_string_view_is(words[0], "sym");
    const bool is_konect =
        line.text[0] == '%' && count == 2 && (bipartite || symmetric || pt_string_view_is(words[0], "asym"));
    if (!is_snap && !is_konect) return NULL;
    if (pt_string_view_is(words[1], "dynamic"))
        return PT_ERROR(PT_EUNSUPPORTED,
                        "%s is one of KONECT's dynamic graphs, whose rows also remove edges: list only the "
                        "edges that remain, without its first line",
                        feed->name);
    const char **types = plan->end_types;
    if (bipartite && !types[0]) {
        types[0] = "row";
        types[1] = "column";
    }
    const bool two_types = types[0] && strcmp(types[0], types[1]) != 0;
    if (bipartite && !two_types)
        return PT_ERROR(PT_EMISMATCH, "%s is declared bipartite, so its ends must be of two node types",
                        feed->name);
    err = symmetric ? pt_make_undirected(set->settings, feed, two_types) : NULL;
    if (!err && (symmetric || bipartite))
        err = pt_builder_note(set->builder, "%s: %s, as its first line declares", feed->name,
                              symmetric ? "undirected" : "two node types");
    return err || !is_konect ? err : find_konect_columns(reader, plan);
}

pontis_error *pt_read_declaration(pt_table_set *set, const pt_feed *feed, pt_table_plan *plan) {
    pt_reader reader;
    pontis_error *err = pt_reader_open_text(feed, set->settings->encoding, &reader);
    if (!err) err = follow(set, feed, &reader, plan);
    pt_reader_close(&reader);
    return err;
}
