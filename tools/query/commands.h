/* The commands of graph_query. A new one is a function that writes records, and a row in commands.c. */
#pragma once

#include "tools/query/command_context.h"

typedef enum {
    PT_TAKES_NOTHING,
    PT_TAKES_IDS,
    PT_TAKES_PAIRS,
    PT_TAKES_ENTITY,
    PT_MAY_TAKE_IDS,
    PT_TAKES_TABLE, /* an entity, or "placement" */
} pt_command_arguments;

typedef struct {
    const char *name;
    /* As --help shows it, and binding: the command needs each "--option", allows each "[--option", and takes
     * the library's query options if it has "[QUERY]". */
    const char *syntax;
    pt_command_arguments arguments;
    pontis_error *(*run)(pt_command_context *cmd); /* NULL for status, which needs no open graph */
    const char *help;
    bool is_summary; /* of one record, with many members */
} pt_command;

extern const pt_command pt_commands[]; /* a zeroed row ends it */
/* NULL if there is none. */
const pt_command *pt_command_find(const char *name);

/* These two have files of their own. */
pontis_error *pt_command_nearest(pt_command_context *cmd);
pontis_error *pt_command_dump(pt_command_context *cmd);
