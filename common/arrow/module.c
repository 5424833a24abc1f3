#include "common/arrow/module.h"

#include <dlfcn.h>
#include <libgen.h>
#include <unistd.h>

#include "common/io/file.h"

/* It lies in the same place beside the program in a build folder, an installed tree and a wheel. A run path
 * would not do: the sanitizers call dlopen() with their own. It is never unloaded, and loading it again only
 * finds it. */
static pontis_error *find(const char *symbol, const void **out) {
    char program[PATH_MAX] = "";
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        return PT_OS_ERROR(errno, "look for the module for Parquet beside /proc/self/exe");
    const pt_path path = pt_path_join(dirname(program), "../lib/pontis/libpontis_arrow.so");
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
