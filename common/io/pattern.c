#include "common/io/pattern.h"

#include <fnmatch.h>

#define WILDCARDS "*?["

typedef struct {
    pt_text_visitor *visit;
    void *context;
    const char *folder, *name_pattern; /* what is being listed, and for what */
    const char *rest;                  /* of the pattern */
} search;

bool pt_is_pattern(const char *path) {
    return strpbrk(path, WILDCARDS) != NULL;
}

static pontis_error *search_below(search from, const char *path);

static pontis_error *try_name(void *context, const char *name) {
    const search *from = context;
    if (strcmp(from->name_pattern, name) != 0 && fnmatch(from->name_pattern, name, FNM_PERIOD)) return NULL;
    return search_below(*from, pt_path_join(from->folder, name).text);
}

/* `path` matches all of the pattern that comes before `from.rest`. */
static pontis_error *search_below(search from, const char *path) {
    const char *place = *path ? path : ".";
    pontis_error *err = NULL;
    const pt_path_kind kind = pt_path_inspect(place, &err);
    if (err || kind == PT_PATH_ABSENT || (*from.rest && kind != PT_PATH_FOLDER)) return err;
    from.rest += strspn(from.rest, "/");
    if (!*from.rest) return from.visit(from.context, path);
    char *name = strndup(from.rest, strcspn(from.rest, "/"));
    if (!name) return pt_out_of_memory();
    from.folder = path;
    from.name_pattern = name;
    from.rest += strlen(name);
    err = pt_is_pattern(name) ? pt_folder_list(place, try_name, &from) : try_name(&from, name);
    free(name);
    return err;
}

pontis_error *pt_pattern_list(const char *pattern, pt_text_visitor *visit, void *context) {
    const char *slash = memrchr(pattern, '/', strcspn(pattern, WILDCARDS));
    const char *rest = slash ? slash + 1 : pattern;
    pt_path start = pt_path_of(pattern);
    start.text[PT_MIN(rest - pattern, PATH_MAX)] = '\0';
    return search_below((search){.visit = visit, .context = context, .rest = rest}, start.text);
}
