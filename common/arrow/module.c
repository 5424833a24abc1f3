#include "common/arrow/module.h"

#include <dlfcn.h>

/* The program's run path leads to it. It is never unloaded, and loading it again only finds it. */
static pontis_error *find(const char *symbol, const void **out) {
    void *module = dlopen("libpontis_arrow.so", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    *out = module ? dlsym(module, symbol) : NULL;
    return *out ? NULL : PT_ERROR(PT_EUNSUPPORTED, "the module for Parquet cannot be loaded: %s", dlerror());
}

pontis_error *pt_arrow_load_reading(const pt_arrow_reading **out) {
    return find("pontis_arrow_reading", (const void **)out);
}
