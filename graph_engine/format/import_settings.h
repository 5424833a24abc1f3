/* What an update's tables must know of the import, so that a row means what it would have meant there, and
 * that the schema does not say. It changes nothing in the graph, so it is outside the fingerprint. */
#pragma once

#include "graph_engine/format/schema.h"

typedef enum { PT_SECONDS, PT_MILLISECONDS, PT_MICROSECONDS, PT_NANOSECONDS } pt_time_unit;
typedef enum { PT_IDS_AUTO, PT_IDS_TEXT, PT_IDS_INTEGERS } pt_id_spelling;
/* The weakest marks that separate. Where | or ; does, a comma is part of a name, unless in brackets. */
typedef enum { PT_BY_SPACES, PT_BY_PUNCTUATION, PT_BY_BARS, PT_SEPARATORS } pt_separators;

extern const char *const pt_time_unit_names[PT_NANOSECONDS + 1];

/* How the cells of a label, or of a column of lists or dates, were read. */
typedef struct {
    pt_entity entity;
    const char *name;
    pt_separators separators;
    bool kind_is_declared, na_is_missing;
    bool has_only_dates;
    const char *missing_label; /* "" if none stands for none; NULL if that was not decided */
} pt_column_spelling;

/* The types that a table of edges was given. NULL stands for any, where its rows gave their own. */
typedef struct {
    const char *types[3]; /* of the source, the edge and the target */
} pt_relation;

/* What the splits were like before the updates, which a compacted build can no longer tell. */
typedef struct {
    bool kept_reverses;         /* of held-out triples, in a knowledge graph that came with its split */
    bool *by_time[PT_ENTITIES]; /* for each type, whether an earlier build was split by time; NULL if none */
    bool *gained_untimed; /* likewise: a type of edges with times, to which updates added some without */
} pt_split_notes;

/* Zeroed is that of a graph of format 1, of which nothing is known. */
typedef struct {
    bool is_known;
    pt_time_unit time_unit;
    bool times_are_seconds; /* some had a fraction, so whole ones were seconds too */
    bool has_small_times;   /* numbers, such as years, that no date can be compared with */
    bool has_dates;         /* and none so early that it is such a number */
    bool lacks_time_unit;   /* no option gave it, and no date or fraction among the times */
    pt_id_spelling ids;
    bool merge_edges;
    size_t open_type_count, spelling_count, relation_count;
    const char **open_types; /* of nodes: those that any end of an edge joins, with a table's row or none */
    pt_column_spelling *spellings;
    pt_relation *relations; /* every edge fitted one of them; none if that is not known */
    pt_split_notes splits;  /* there may be some, even if the rest is not known */
} pt_import_settings;

bool pt_is_open_type(const pt_import_settings *settings, const char *name);

void pt_import_settings_write(const pt_import_settings *settings, pt_json_writer *json, const char *key);
/* Texts stay in `object`, which may be NULL; arrays come from `memory`. */
pontis_error *pt_import_settings_read(yajl_val object, pt_arena *memory, pt_import_settings *out);

/* As the member "splits" of a manifest, which has none if there is nothing to note. */
void pt_split_notes_write(const pt_split_notes *notes, const pt_schema *schema, pt_json_writer *json);
pontis_error *pt_split_notes_read(yajl_val manifest, const pt_schema *schema, pt_arena *memory,
                                  pt_split_notes *out);
