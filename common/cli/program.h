/* What every program does alike: its command line, --help, --version, --conf, signals and exit status. */
#pragma once

#include "common/base/stop.h"
#include "common/cli/options.h"

#define PT_MAX_OPTION_TABLES 8 /* with that of the general options */

/* Set the first six members and leave the rest zero. */
typedef struct {
    const char *name;
    const char *usage;                        /* opens --help */
    pt_options *tables[PT_MAX_OPTION_TABLES]; /* the program fills their defaults, and frees their texts */
    bool takes_arguments;
    const char *unknown_option_hint; /* ends the error for one */
    bool catches_stop;               /* SIGINT, SIGTERM and SIGHUP only set pt_stop_signal() */

    pt_text_list arguments; /* what is not an option, in order */
    size_t first_literal;   /* arguments from here on stood after "--" */
    pt_arena memory;
    bool peeking; /* the words are another program's */
} pt_program;

/* The whole of main(): parses the command line, starts the log, calls `run` and reports its error.
 * Gives 0, 2 for a wrong call (PT_EINVAL), or 1 for any other failure. */
int pt_program_main(pt_program *program, int argc, char **argv,
                    pontis_error *(*run)(pt_program *program, void *context), void *context);

/* Sets options and collects arguments from `words`, as on a command line. */
pontis_error *pt_program_parse(pt_program *program, size_t count, const char *const *words);

/* Sets `options` from another program's command line and its --conf files, passing over all else. */
pontis_error *pt_program_peek(pt_options *options, pt_text_list words);
