#include "tools/partition/sources/graph_languages.h"

#include <fnmatch.h>
#include <string.h>

#define BY_NETWORKX(name, reader)                                                                            \
    name ": save its edges as CSV, for --undirected if they are so, as with python -c \"import networkx as " \
         "nx; "                                                                                              \
         "nx.to_pandas_edgelist(nx." reader "('IN')).to_csv('edges.csv', index=False)\""
#define BY_RDFLIB(name)                                                                                      \
    name ": save it as CSV for --triples, as with python -c \"import csv, rdflib; "                          \
         "csv.writer(open('triples.csv', 'w')).writerows([('src', 'type', 'dst'), "                          \
         "*rdflib.Graph().parse('IN')])\""

const char *pt_graph_language(pt_string_view line) {
    static const struct {
        const char *patterns[6], *advice;
    } languages[] = {
        {{"<\\?xml *", "<graphml[ >]*", "<gexf[ >]*"},
         BY_NETWORKX("XML, such as GraphML or GEXF (read_gexf)", "read_graphml")},
        {{"graph", "graph \\[*", "graph\\[*", "Creator \"*"}, BY_NETWORKX("GML", "read_gml")},
        {{"digraph*{*", "graph*{", "graph*{ *", "strict *graph*{*"}, BY_NETWORKX("DOT", "nx_pydot.read_dot")},
        {{"\\*[Vv]ertices *", "\\*[Nn]etwork *"}, BY_NETWORKX("Pajek's format", "read_pajek")},
        {{"<*>[ \t]<*>[ \t]*[ \t>\"].", "_:*[ \t]<*>[ \t]*[ \t>\"]."}, BY_RDFLIB("N-Triples")},
        {{"@prefix *", "@base *", "PREFIX *<*>"}, BY_RDFLIB("Turtle")},
        {{"{", "\\[", "{\"*\":*", "\\[{*"},
         "JSON: give Euler's to --euler, and save any other as CSV, as with python -c \"import pandas; "
         "pandas.read_json('IN').to_csv('out.csv', index=False)\", adding lines=True for one object a line"},
        {{"*_id*,*_labels*,*_start*,*_end*,*_type*"},
         "an export of Neo4j's APOC, with nodes and edges in one table: export it again with {bulkImport: "
         "true}, and give those files to --nodes and --edges"},
    };
    char text[4096] = {0};
    while (line.length && strchr(" \t\r", line.text[line.length - 1])) line.length--;
    memcpy(text, line.text, PT_MIN(line.length, sizeof text - 1));
    for (size_t i = 0; i < PT_COUNT(languages); i++)
        for (const char *const *pattern = languages[i].patterns; *pattern; pattern++)
            if (!fnmatch(*pattern, text, 0)) return languages[i].advice;
    return NULL;
}
