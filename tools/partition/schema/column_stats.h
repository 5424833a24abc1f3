/* The first pass over nodes or edges: statistics of every cell, from which inference.h finds the schema. Each
 * thread fills its own, and they are merged. An example is always the earliest in the input, so that no
 * message depends on the threads. */
#pragma once

#include "tools/partition/schema/class_list.h"
#include "tools/partition/schema/typed_cell.h"

#define PT_INFER_KIND PT_COLUMN_KINDS

/* A named column, of whichever types turn out to have values in it. */
typedef struct {
    const char *name;
    pt_column_kind kind; /* or PT_INFER_KIND */
    bool is_label;
    pt_label_kind label_kind; /* PT_NOT_A_LABEL: infer it */
    bool may_be_ragged;       /* numbers: dense if each type's vectors have one length, and else floats */
    bool has_integer_items;   /* by its type, so such a list is one of ids */
    bool is_number;           /* by its type */
    bool colons;              /* colons separate numbers, as graph-learn writes them */

    const pt_column *known; /* in an update, if the graph has it: see known_columns.h */
    pt_column_spelling spelling;
} pt_feature;

/* A heading such as label:class, which a dump has, says that each cell is what it seems. */
static inline bool pt_is_exact_label(const pt_feature *feature, const pt_partition_settings *settings) {
    return feature->label_kind && !settings->label_kind && !settings->missing_label;
}

#define PT_RARE_FLAGS 15
_Static_assert(PT_SAW_NUMBERS == 1 << PT_RARE_FLAGS, "the rare bits come first");
#define PT_ANY_TEXT (PT_SAW_TEXT | PT_SAW_LOCAL_DATE | PT_SAW_AMOUNT)
#define PT_MAX_PHRASES (1U << 20)

/* How many cells had a rare flag, and the earliest of them. */
typedef struct {
    uint64_t count;
    pt_origin first;
    size_t length;
    char text[48]; /* as much as a message shows */
} pt_example;

/* What one feature's cells showed, in all types. */
typedef struct {
    unsigned saw;
    uint64_t numbers;
    pt_example *rare; /* by bit; NULL until there is one */
} pt_column_stats;

/* The cells that have so many numbers. */
typedef struct {
    size_t width;
    uint64_t count;
    pt_origin first;
} pt_width;

/* What the cells of one type and feature held. */
typedef struct {
    unsigned saw;
    pt_buffer widths;              /* pt_width */
    pt_names names[PT_SEPARATORS]; /* classes, by each reading of lists; the later to PT_MAX_PHRASES + 1 */
} pt_type_stats;

/* Set the first five members and leave the rest zero. */
typedef struct {
    pt_builder *builder;
    const pt_partition_settings *settings;
    pt_entity entity;
    const pt_feature *features;
    size_t feature_count;

    pt_names types;
    pt_column_stats *totals; /* by feature */
    pt_buffer of_type;       /* pt_type_stats, by type and feature */
    pt_buffer scratch;       /* for one cell, normalized */
    pt_arena memory;
} pt_table_stats;

pontis_error *pt_table_stats_add_type(pt_table_stats *stats, pt_string_view name, uint32_t *type);
/* After a PT_EDATA more can be added: pt_encode_cell() will refuse that cell too. A feature that holds names
 * takes only text. The cell counts so many `times`. */
pontis_error *pt_table_stats_add_cell(pt_table_stats *stats, uint32_t type, size_t feature,
                                      pt_typed_cell cell, pt_origin origin, uint64_t times);
/* Leaves `part` empty, and ready for more. */
pontis_error *pt_table_stats_merge(pt_table_stats *stats, pt_table_stats *part);
void pt_table_stats_free(pt_table_stats *stats);

static inline pt_type_stats *pt_table_stats_of_type(const pt_table_stats *stats, uint32_t type,
                                                    size_t feature) {
    return (pt_type_stats *)stats->of_type.data + type * stats->feature_count + feature;
}

static inline pt_string_view pt_missing_label(const pt_table_stats *stats) {
    const char *given = stats->settings->missing_label;
    return given ? pt_string_view_of(given) : (pt_string_view){0};
}

/* Of the rare bits in `saw`: all their cells, and the earliest. */
pt_example pt_example_of(const pt_column_stats *totals, unsigned saw);

static inline bool pt_holds_names(const pt_feature *feature) {
    if (feature->is_label) return feature->label_kind != PT_LABEL_VALUE;
    return feature->kind == PT_BYTES || feature->kind == PT_CATEGORY || feature->kind == PT_CATEGORIES;
}

/* What is expected of the cells, as far as the user has said. */
static inline pt_number_use pt_feature_use(const pt_feature *feature) {
    const bool is_single = feature->label_kind == PT_LABEL_VALUE || feature->label_kind == PT_LABEL_CLASS;
    if (feature->is_label) return is_single ? PT_VECTOR : PT_LIST_OF_WHOLES;
    if (feature->kind == PT_ID_LIST) return PT_LIST_OF_WHOLES;
    if (feature->kind == PT_FLOAT_LIST) return PT_LIST_OF_FLOATS;
    return feature->kind == PT_INT64 ? PT_ONE_NUMBER : PT_VECTOR;
}
