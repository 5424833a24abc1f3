#include "common/arrow/module.h"

#include <dlfcn.h>
#include <libgen.h>
#include <link.h>
#include <unistd.h>

#include "common/io/file.h"

/* The file that this code is in: a program, or a library. */
static pontis_error *find_own_file(char path[static PATH_MAX]) {
    static const char anchor;
    Dl_info symbol;
    struct link_map *object = NULL;
    const bool is_library = dladdr1(&anchor, &symbol, (void **)&object, RTLD_DL_LINKMAP) && *object->l_name;
    const char *name = is_library ? object->l_name : "/proc/self/exe";
    return realpath(name, path) ? NULL
                                : PT_OS_ERROR(errno, "look for the module for Parquet beside %s", name);
}

/* It lies in the same place beside the program in a build folder, an installed tree and a wheel. A run path
 * would not do: the sanitizers call dlopen() with their own. It is never unloaded, and loading it again only
 * finds it. */
static pontis_error *find(const char *symbol, const void **out) {
    char own[PATH_MAX];
    pontis_error *err = find_own_file(own);
    if (err) return err;
    const char *folder = dirname(own);
    pt_path path = pt_path_join(folder, "../lib/pontis/libpontis_arrow.so");
    const pt_path above = pt_path_join(folder, "../pontis/libpontis_arrow.so"); /* lib/x86_64-linux-gnu */
    if (access(path.text, F_OK) && !access(above.text, F_OK)) path = above;
    void *module = dlopen(path.text, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    *out = module ? dlsym(module, symbol) : NULL;
    return *out ? NULL : PT_ERROR(PT_EUNSUPPORTED, "the module for Parquet cannot be loaded: %s", dlerror());
}

pontis_error *pt_arrow_load_reading(const pt_arrow_reading **out) {
    return find("pontis_arrow_reading", (const void **)out);
}

pontis_error *pt_arrow_load_writing(const pt_arrow_writing **out) {
    return find("pontis_arrow_writing", (const void **)out);
}
