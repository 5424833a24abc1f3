#include "trainer/loop/shared_options.h"

#include <string.h>
#include <xxhash.h>

/* An option, and this process's value as it would be typed; "" if it has none. */
typedef struct {
    pt_options *options;
    const char *name, *value;
} setting;

typedef pontis_error *visitor(pt_session *session, setting own, void *context);

static const char *value_of(const pt_options *options, const pt_option *option, pt_short_text *space) {
    const void *member = (const char *)options->values + option->offset;
    if (option->kind == PT_OPTION_TEXT)
        return *(const char *const *)member ? *(const char *const *)member : "";
    if (option->kind == PT_OPTION_FLAG) return *(const bool *)member ? "true" : "false";
    if (option->kind == PT_OPTION_REAL) {
        *space = pt_double_text(*(const double *)member);
    } else if (option->kind == PT_OPTION_CHOICE) {
        const char *word = option->hint;
        for (int skipped = 0; skipped < *(const int *)member; skipped++) word += strcspn(word, "|") + 1;
        snprintf(space->text, sizeof space->text, "%.*s", (int)strcspn(word, "|"), word);
    } else {
        if ((double)*(const uint64_t *)member < option->least) return "";
        snprintf(space->text, sizeof space->text, "%" PRIu64, *(const uint64_t *)member);
    }
    return space->text;
}

static bool is_shared(const pt_session *session, const pt_options *options, const pt_option *option) {
    static const char *const of_the_run[] = {"patience", "max_steps", "accumulate_steps", "sync"};
    if (options == &session->settings.training_options) return strcmp(option->name, "prefetch") != 0;
    if (options == &session->settings.model_options) return session->collective || pt_setting_is_free(option);
    for (size_t i = 0; i < PT_COUNT(of_the_run); i++)
        if (!strcmp(option->name, of_the_run[i])) return true;
    return false;
}

static pontis_error *for_each(pt_session *session, visitor *visit, void *context) {
    pt_options *const tables[] = {&session->settings.model_options, &session->settings.training_options,
                                  &session->run_options.options};
    pontis_error *err = NULL;
    for (size_t t = 0; t < PT_COUNT(tables); t++)
        for (const pt_option *option = tables[t]->table; !err && option->name; option++) {
            pt_short_text space;
            if (is_shared(session, tables[t], option))
                err = visit(session, (setting){tables[t], option->name, value_of(tables[t], option, &space)},
                            context);
        }
    return err;
}

static pontis_error *write_line(pt_session *session, setting own, void *context) {
    (void)session;
    pt_shared_options *lines = context;
    const size_t used = strlen(lines->text), room = sizeof lines->text - used;
    return (size_t)snprintf(lines->text + used, room, "%s=%s\n", own.name, own.value) < room
               ? NULL
               : PT_ERROR(PT_ELIMIT, "the options up to --%s are too long for a job", own.name);
}

pontis_error *pt_shared_options_write(pt_session *session, pt_run_shape *shape) {
    shape->options.text[0] = '\0';
    return for_each(session, write_line, &shape->options);
}

/* Whether the chief has another value, which is then in `out`. */
static bool differs(const pt_shared_options *chiefs, setting own, pt_shared_options *out) {
    const size_t length = strlen(own.name);
    for (const char *line = chiefs->text, *end = NULL; (end = strchr(line, '\n')); line = end + 1) {
        if (strncmp(line, own.name, length) != 0 || line[length] != '=') continue;
        const char *value = line + length + 1;
        snprintf(out->text, sizeof out->text, "%.*s", (int)(end - value), value);
        return strcmp(out->text, own.value) != 0;
    }
    return false;
}

static pontis_error *check(pt_session *session, setting own, void *chiefs) {
    pt_shared_options theirs;
    if (!(session->model.graph || pt_options_given(own.options, own.name)) || !differs(chiefs, own, &theirs))
        return NULL;
    return PT_ERROR(PT_EINVAL, "--%s is %s here, and the chief's is %s: start this process without it",
                    own.name, *own.value ? own.value : "none", *theirs.text ? theirs.text : "none");
}

pontis_error *pt_shared_options_check(pt_session *session, const pt_run_shape *shape) {
    return for_each(session, check, (void *)&shape->options);
}

static pontis_error *adopt(pt_session *session, setting own, void *chiefs) {
    (void)session;
    pt_shared_options theirs;
    return differs(chiefs, own, &theirs) && *theirs.text ? pt_options_set(own.options, own.name, theirs.text)
                                                         : NULL;
}

pontis_error *pt_shared_options_adopt(pt_session *session, const pt_run_shape *shape) {
    return for_each(session, adopt, (void *)&shape->options);
}

static pontis_error *agree(pt_session *session, setting own, void *context) {
    (void)context;
    char what[64];
    snprintf(what, sizeof what, "--%s", own.name);
    return pt_collective_agree(session->collective, XXH3_64bits(own.value, strlen(own.value)), what);
}

pontis_error *pt_shared_options_agree(pt_session *session) {
    return for_each(session, agree, NULL);
}
