/* Tables of many graphs become one graph, as graph_sets.h describes it: the column "graph" of the nodes turns
 * into a table of edges.
 *
 * Every node must be in one graph that is listed, every graph must have a node, and no edge may leave its
 * graph. Those checks are joins in the builder's scratch, so that memory stays bounded. */
#include "common/base/stop.h"
#include "graph_engine/format/graph_sets.h"
#include "tools/partition/importers/importers.h"

/* What a stored row says, with its key and its text. The last kind has a store of its own. */
enum {
    LISTS_GRAPH = PT_JOIN_ROLES, /* the graph */
    NAMES_GRAPH,                 /* likewise, from a node's row */
    PLACES_NODE,                 /* the node, and its graph */
    NAMES_END,                   /* the node, and the edge */
    PLACES_END,                  /* the edge, and the graph of an end */
};

typedef struct {
    pt_table_set *set;
    pt_row_store *mentions, *ends;
    pt_table *membership;
    bool has_local_ids;       /* the edges say which graph they are in, so they cannot leave it */
    const pt_table *table;    /* that is being read, */
    const pt_field *of_graph; /* and its field */
} graph_set;

static pontis_error *store(pt_row_store *into, size_t lane, pt_origin origin, uint32_t role,
                           pt_string_view key, pt_string_view text) {
    const pt_stored_cell cells[] = {{.text = key}, {.column = 1, .text = text}};
    return key.text && text.text ? pt_row_store_add_by_id(into, lane, origin, role, cells, PT_COUNT(cells))
                                 : pt_out_of_memory();
}

static pt_string_view cell_of(pt_stored_row row, size_t column) {
    pt_stored_cell cell = {0};
    for (size_t i = 0; i <= column; i++) pt_stored_row_next(&row, &cell);
    return cell.text;
}

/* "node:7". It has no text if memory has run out. */
static pt_string_view typed_id(pt_table_row *row, const char *type, pt_string_view id) {
    const char *text = pt_arena_printf(row->texts, "%s:%.*s", type, (int)id.length, id.text);
    return (pt_string_view){text, text ? strlen(text) : 0};
}

static pontis_error *note_node(void *context, size_t lane, pt_table_row *row) {
    const graph_set *job = context;
    const pt_table *table = job->table;
    pt_string_view id, graph;
    pontis_error *err = pt_row_id_text(table, row, pt_table_id_field(table, 0), &id);
    if (err) return err;
    const pt_string_view node = typed_id(row, table->plan.type, id);
    if (table->plan.lists_graphs) return store(job->mentions, lane, row->origin, LISTS_GRAPH, node, node);
    const size_t field = (size_t)(job->of_graph - table->fields.at);
    if ((err = pt_row_id_text(table, row, field, &graph))) return err;
    if (job->has_local_ids && pt_string_view_has(graph, '/')) {
        row->field = field;
        return PT_ERROR(PT_EDATA, "%s has a /, which is to part it from the ids of its nodes",
                        pt_show(graph).text);
    }
    graph = typed_id(row, PT_GRAPH_TYPE, graph);
    err = store(job->mentions, lane, row->origin, NAMES_GRAPH, graph, pt_string_view_of(""));
    return err ? err : store(job->mentions, lane, row->origin, PLACES_NODE, node, graph);
}

static pontis_error *note_edge(void *context, size_t lane, pt_table_row *row) {
    const graph_set *job = context;
    const pt_table *table = job->table;
    const size_t type = table->fields.of_role[PT_ROLE_TYPE];
    pt_string_view ends[2];
    pontis_error *err = type == PT_NO_FIELD ? NULL : pt_row_spell(row, type);
    if (!err && type != PT_NO_FIELD &&
        PT_IS_ONE_OF(row->cells[type], PT_MEMBERSHIP_TYPE, "rev_" PT_MEMBERSHIP_TYPE)) {
        row->field = type;
        return PT_ERROR(PT_EDATA, "that type is for the edges from each graph to its nodes: rename it");
    }
    if (err || job->has_local_ids) return err;
    for (size_t end = 0; end < 2; end++) {
        if ((err = pt_row_id_text(table, row, pt_table_id_field(table, end), &ends[end]))) return err;
        ends[end] = typed_id(row, table->plan.end_types[end], ends[end]);
        if (!ends[end].text) return pt_out_of_memory();
    }
    const char *edge = pt_arena_printf(row->texts, "%zu %s%s", ends[0].length, ends[0].text, ends[1].text);
    for (size_t end = 0; !err && end < 2; end++)
        err = store(job->mentions, lane, row->origin, NAMES_END, ends[end],
                    (pt_string_view){edge, edge ? strlen(edge) : 0});
    return err;
}

static const pt_stored_row *first_with(const pt_stored_row *rows, size_t count, uint32_t role) {
    for (size_t i = 0; i < count; i++)
        if (rows[i].role == role) return &rows[i];
    return NULL;
}

static pontis_error *at_row(const graph_set *job, const pt_stored_row *row, pontis_error *err) {
    return pt_error_prefix(err, "%s", pt_builder_place(job->set->builder, row->origin).text);
}

/* An end that no table lists is left for the import to refuse. */
static pontis_error *join_mentions(const graph_set *job, const pt_stored_row *rows, size_t count) {
    const pt_string_view key = cell_of(*rows, 0);
    const pt_stored_row *listed = first_with(rows, count, LISTS_GRAPH),
                        *named = first_with(rows, count, NAMES_GRAPH),
                        *placed = first_with(rows, count, PLACES_NODE);
    if (listed && !named)
        return at_row(job, listed, PT_ERROR(PT_EDATA, "no node is in %s", pt_show(key).text));
    if (named && !listed)
        return at_row(job, named, PT_ERROR(PT_EDATA, "no table of graphs has %s", pt_show(key).text));
    if (!placed) return NULL;
    const pt_string_view graph = cell_of(*placed, 1);
    const pt_stored_cell ends[] = {{.text = graph}, {.column = 1, .text = key}};
    pontis_error *err = pt_row_store_add(job->membership->store, 0, placed->origin, ends, PT_COUNT(ends));
    for (const pt_stored_row *row = rows; !err && row < rows + count; row++)
        if (row->role == NAMES_END)
            err = store(job->ends, 0, row->origin, PLACES_END, cell_of(*row, 1), graph);
        else if (!pt_same_text(cell_of(*row, 1), graph))
            err = at_row(job, row,
                         PT_ERROR(PT_EDATA,
                                  "%s is in both %s and %s: if ids start again in each graph, give the "
                                  "edges a column of graphs too",
                                  pt_show(key).text, pt_show(graph).text, pt_show(cell_of(*row, 1)).text));
    return err;
}

static pontis_error *join_ends(const graph_set *job, const pt_stored_row *rows, size_t count) {
    for (size_t i = 1; i < count; i++)
        if (!pt_same_text(cell_of(rows[i], 1), cell_of(*rows, 1)))
            return at_row(job, rows,
                          PT_ERROR(PT_EDATA, "the edge joins two graphs, %s and %s",
                                   pt_show(cell_of(*rows, 1)).text, pt_show(cell_of(rows[i], 1)).text));
    return NULL;
}

static pontis_error *join_groups(void *context, const pt_stored_row *rows, size_t count) {
    pontis_error *err = pt_check_stop();
    for (size_t begin = 0, end = 0; !err && begin < count; begin = end) {
        while (end < count && pt_same_text(cell_of(rows[begin], 0), cell_of(rows[end], 0))) end++;
        err = (rows->role == PLACES_END ? join_ends : join_mentions)(context, rows + begin, end - begin);
    }
    return err;
}

static pontis_error *join_store(graph_set *job, pt_row_store *rows) {
    pontis_error *err = pt_row_store_finish(rows);
    for (size_t bucket = 0; !err && bucket < PT_ROW_BUCKETS; bucket++)
        err = pt_row_store_scan(rows, bucket, join_groups, job);
    return err;
}

static const char *name_of(const pt_table *table) {
    return table->file ? table->file->name : table->plan.path ? table->plan.path : "the input";
}

/* *out is NULL if it has none. */
static pontis_error *find_graph_field(const pt_table *table, pt_field **out) {
    *out = NULL;
    for (pt_field *field = table->fields.at; field < table->fields.at + table->fields.count; field++) {
        if (!pt_field_names_graphs(field, table->plan.generated ? NULL : table->settings->graph_column))
            continue;
        if (*out)
            return PT_ERROR(PT_EDATA, "%s has both %s and %s: choose with --graph_column", name_of(table),
                            (*out)->feature.name, field->feature.name);
        *out = field;
    }
    return NULL;
}

/* *only is the type of all members, or NULL if they have several. */
static pontis_error *type_nodes(pt_table_list tables, const char **only) {
    size_t members = 0;
    for (size_t i = 0; i < tables.count; i++) {
        pt_table_plan *plan = &tables.at[i]->plan;
        const size_t types = tables.at[i]->fields.of_role[PT_ROLE_TYPE];
        if (types != PT_NO_FIELD)
            return PT_ERROR(
                PT_EDATA, "%s has a column of types, which a set of graphs cannot: add --column %s:category",
                name_of(tables.at[i]), tables.at[i]->fields.at[types].feature.name);
        if (plan->type && !plan->lists_graphs && !strcmp(plan->type, PT_GRAPH_TYPE))
            return PT_ERROR(PT_EINVAL, "%s: the type %s is for --graphs", name_of(tables.at[i]),
                            PT_GRAPH_TYPE);
        if (plan->lists_graphs || !plan->type)
            plan->type = plan->lists_graphs ? PT_GRAPH_TYPE : pt_entity_names[PT_NODES];
        if (plan->lists_graphs) continue;
        *only = !members++ || (*only && !strcmp(*only, plan->type)) ? plan->type : NULL;
    }
    return members ? NULL : PT_ERROR(PT_EINVAL, "--graphs needs --nodes, to say which graph has each node");
}

static pontis_error *type_ends(pt_table_list tables, const char *only) {
    for (size_t i = 0; i < tables.count; i++) {
        pt_table_plan *plan = &tables.at[i]->plan;
        if (plan->type && pt_is_membership(plan->type))
            return PT_ERROR(PT_EINVAL, "%s: the type %s is for the edges from each graph to its nodes",
                            name_of(tables.at[i]), plan->type);
        for (size_t end = 0; end < 2; end++) {
            if (!plan->end_types[end]) plan->end_types[end] = only;
            if (!plan->end_types[end] || !strcmp(plan->end_types[end], PT_GRAPH_TYPE))
                return PT_ERROR(PT_EINVAL,
                                "%s: name the types of its ends, which cannot be %s: --edges "
                                "SRC_TYPE:TYPE:DST_TYPE=FILE",
                                name_of(tables.at[i]), PT_GRAPH_TYPE);
        }
    }
    return NULL;
}

static pontis_error *read_table(graph_set *job, pt_table *table) {
    const bool of_nodes = table->plan.entity == PT_NODES;
    pt_field *field = NULL;
    pontis_error *err = table->plan.lists_graphs ? NULL : find_graph_field(table, &field);
    if (err) return err;
    if (of_nodes && !table->plan.lists_graphs && !field)
        return PT_ERROR(PT_EDATA, "%s has no column %s, to say which has each node%s", name_of(table),
                        table->settings->graph_column ? table->settings->graph_column : PT_GRAPH_TYPE,
                        table->settings->graph_column ? "" : ": name it with --graph_column");
    if (!of_nodes && job->has_local_ids != (field != NULL))
        return PT_ERROR(PT_EDATA, "%s: all tables of edges must have a column of graphs, or none",
                        name_of(table));
    job->table = table;
    job->of_graph = field;
    table->id_scope = job->has_local_ids ? field : NULL;
    if (!of_nodes && job->has_local_ids && !pt_table_has(table, PT_ROLE_TYPE)) return NULL;
    return pt_table_read(
        table, (pt_table_pass){.task = "grouping", .context = job, .row = of_nodes ? note_node : note_edge});
}

/* Only after all have been read, since the parts of a table may share their fields. */
static pontis_error *drop_graph_fields(pt_table_list tables) {
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < tables.count; i++) {
        pt_field *field = NULL;
        err = find_graph_field(tables.at[i], &field);
        if (field) field->role = PT_ROLE_SKIP;
    }
    return err;
}

static pontis_error *tie_nodes_to_graphs(graph_set *job) {
    static const pt_string_view ends[] = {{"src", 3}, {"dst", 3}};
    pt_table_set *set = job->set;
    const char *member_type = NULL;
    pt_field *of_edges = NULL;
    pontis_error *err = type_nodes(set->tables[PT_NODES], &member_type);
    if (!err) err = type_ends(set->tables[PT_EDGES], member_type);
    if (!err && set->tables[PT_EDGES].count) err = find_graph_field(set->tables[PT_EDGES].at[0], &of_edges);
    job->has_local_ids = of_edges != NULL;
    if (!err) err = pt_row_store_new(set->builder, &job->mentions);
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++) {
        for (size_t i = 0; !err && i < set->tables[entity].count; i++)
            err = read_table(job, set->tables[entity].at[i]);
        if (!err) err = drop_graph_fields(set->tables[entity]);
    }
    const pt_table_plan plan = {.entity = PT_EDGES, .type = PT_MEMBERSHIP_TYPE, .generated = true};
    if (!err) err = pt_table_set_new_table(set, plan, &job->membership);
    if (!err) err = pt_row_store_new(set->builder, &job->membership->store);
    if (!err) err = pt_row_store_new(set->builder, &job->ends);
    if (!err) err = join_store(job, job->mentions);
    if (!err) err = join_store(job, job->ends);
    if (!err) err = pt_table_set_add_stored(set, job->membership, ends, PT_COUNT(ends));
    return err ? err
               : pt_builder_note(set->builder,
                                 "a set of graphs, for --task graph: each is a node of the type %s, with a "
                                 "\"%s\" edge to each of its nodes%s",
                                 PT_GRAPH_TYPE, PT_MEMBERSHIP_TYPE,
                                 job->has_local_ids ? ", whose ids read GRAPH/ID" : "");
}

pontis_error *pt_add_graph_set(pt_table_set *set) {
    pt_partition_settings *settings = set->settings;
    pt_table_plan plan = {.entity = PT_NODES, .lists_graphs = true, .graph_column = settings->graph_column};
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < settings->graphs.count; i++) {
        plan.path = settings->graphs.items[i];
        err = pt_add_table_at_path(set, plan);
    }
    for (size_t i = 0; i < set->tables[PT_NODES].count; i++)
        settings->has_many_graphs |= set->tables[PT_NODES].at[i]->plan.lists_graphs;
    if (err || !settings->has_many_graphs) return err;
    const char *clash = settings->build.skip_bad_rows           ? "--skip_bad_rows"
                        : settings->add_missing_nodes           ? "--add_missing_nodes"
                        : settings->build.splits[PT_EDGES].text ? "--split_edges"
                                                                : NULL;
    if (clash)
        return PT_ERROR(PT_EINVAL, "%s does not go with a set of graphs, which must each be whole", clash);
    settings->build.split_node_type = PT_GRAPH_TYPE;
    graph_set job = {.set = set};
    err = tie_nodes_to_graphs(&job);
    pt_row_store_free(job.mentions);
    pt_row_store_free(job.ends);
    return err;
}
