#include "trainer/options/fanouts.h"

#include <string.h>

size_t pt_fanout_hops(const char *fanouts) {
    size_t hops = 1;
    for (const char *c = fanouts; *c; c++) hops += *c == ',' && (c == fanouts || c[-1] != '\\');
    return hops;
}

bool pt_fanouts_have_all(const char *fanouts) {
    for (const char *at = fanouts; (at = strstr(at, "all"));) {
        at += strlen("all");
        if (!*at || *at == ',' || *at == '+') return true;
    }
    return false;
}

pontis_error *pt_fanouts_split(const char *fanouts, const char *most, bool take_all, pt_arena *memory,
                               pt_text_list *out) {
    *out = (pt_text_list){(const char **)pt_arena_alloc(memory, strlen(fanouts) + 1, sizeof(char *)), 0};
    if (!out->items) return pt_out_of_memory();
    const char *entry = "";
    for (const char *group = fanouts, *end = fanouts;; group = ++end) {
        const char *number = group;
        for (; *end && *end != ',' && *end != '+'; end += 1 + (*end == '\\' && end[1]))
            if (*end == ':') number = end + 1;
        const bool is_kept = take_all ? number + strspn(number, " 0") == end
                                      : !memmem(number, (size_t)(end - number), "all", 3);
        entry = pt_arena_printf(memory, "%s%.*s%s%s", entry, (int)((is_kept ? end : number) - group), group,
                                is_kept ? "" : most, *end == '+' ? "+" : "");
        if (!entry) return pt_out_of_memory();
        if (*end == '+') continue;
        out->items[out->count++] = entry;
        entry = "";
        if (!*end) return NULL;
    }
}

#define EIGHT_TIMES(text) text text text text text text text text

const char *pt_all_fanouts(size_t hops) {
    static const char longest[] = EIGHT_TIMES(EIGHT_TIMES(",all"));
    const size_t size = sizeof longest - 1;
    return longest + size - PT_MIN(hops * strlen(",all"), size) + 1;
}
