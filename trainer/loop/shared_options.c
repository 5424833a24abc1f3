#include "trainer/loop/shared_options.h"

#include <xxhash.h>

/* A walk over the shared options. Set the first three, and leave the rest zero. */
typedef struct {
    pt_settings *settings;
    pt_run_options *run;
    bool with_model; /* all of the model's options, not only those that a saved model leaves free */
    size_t table, row;

    /* The current one, and this process's value as it would be typed; "" if it has none. */
    pt_options *options;
    const char *name, *value;
    pt_short_text space;
} cursor;

static bool is_shared(const cursor *at, const pt_option *option) {
    if (at->options == &at->settings->training_options) return strcmp(option->name, "prefetch") != 0;
    if (at->options == &at->settings->model_options) return at->with_model || pt_setting_may_differ(option);
    return pt_name_is_listed("patience max_steps accumulate_steps sync follow_updates", option->name);
}

static bool advance(cursor *at) {
    pt_options *const tables[] = {&at->settings->model_options, &at->settings->training_options,
                                  &at->run->options};
    for (; at->table < PT_COUNT(tables); at->table++, at->row = 0)
        for (at->options = tables[at->table]; at->options->table[at->row].name;) {
            const pt_option *option = &at->options->table[at->row++];
            if (!is_shared(at, option)) continue;
            const char *value = pt_option_text(at->options, option, &at->space);
            at->name = option->name;
            at->value = value ? value : "";
            return true;
        }
    return false;
}

pontis_error *pt_shared_options_write(pt_settings *settings, pt_run_options *run, pt_shared_options *out) {
    size_t used = 0;
    for (cursor own = {.settings = settings, .run = run}; advance(&own);) {
        used += (size_t)snprintf(out->text + used, sizeof out->text - used, "%s=%s\n", own.name, own.value);
        if (used >= sizeof out->text)
            return PT_ERROR(PT_ELIMIT, "the options up to --%s are too long for a job", own.name);
    }
    return NULL;
}

/* Whether the chief has another value, which is then in `out`. */
static bool differs(const pt_shared_options *chiefs, const cursor *own, pt_shared_options *out) {
    const size_t length = strlen(own->name);
    for (const char *line = chiefs->text, *end = NULL; (end = strchr(line, '\n')); line = end + 1) {
        if (strncmp(line, own->name, length) != 0 || line[length] != '=') continue;
        const char *value = line + length + 1;
        snprintf(out->text, sizeof out->text, "%.*s", (int)(end - value), value);
        return strcmp(out->text, own->value) != 0;
    }
    return false;
}

pontis_error *pt_shared_options_check(pt_settings *settings, pt_run_options *run,
                                      const pt_shared_options *chiefs, bool is_open) {
    pt_shared_options theirs;
    for (cursor own = {.settings = settings, .run = run}; advance(&own);)
        if ((is_open || pt_options_given(own.options, own.name)) && differs(chiefs, &own, &theirs))
            return PT_ERROR(PT_EINVAL,
                            "--%s is %s here, and the chief's is %s: start this process without it", own.name,
                            *own.value ? own.value : "none", *theirs.text ? theirs.text : "none");
    return NULL;
}

pontis_error *pt_shared_options_adopt(pt_settings *settings, pt_run_options *run,
                                      const pt_shared_options *chiefs) {
    pt_shared_options theirs;
    pontis_error *err = NULL;
    for (cursor own = {.settings = settings, .run = run}; !err && advance(&own);)
        if (differs(chiefs, &own, &theirs) && *theirs.text)
            err = pt_options_set(own.options, own.name, theirs.text);
    return err;
}

pontis_error *pt_shared_options_agree(pt_settings *settings, pt_run_options *run, pt_collective *collective) {
    pontis_error *err = NULL;
    for (cursor own = {.settings = settings, .run = run, .with_model = true}; !err && advance(&own);) {
        char what[64];
        snprintf(what, sizeof what, "--%s", own.name);
        err = pt_collective_agree(collective, XXH3_64bits(own.value, strlen(own.value)), what);
    }
    return err;
}
