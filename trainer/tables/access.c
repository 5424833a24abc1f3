/* Pulls, pushes and assignments: it checks them, sums repeated keys, and spreads the rows over the groups. */
#include <xxhash.h>

#include "trainer/tables/arithmetic.h"
#include "trainer/tables/names.h"

#define MAX_PUSH_BYTES ((size_t)512 << 20)
#define KEY_BYTES (2 * sizeof(uint64_t))

enum { HASHES, STAMPS, GROUPS, SLOTS, PLACES }; /* a caller's scratch */

/* A call's arguments. */
typedef struct {
    pontis_key_kind kind;
    const void *keys;
    size_t count, width;
    const float *values;
} request;

/* Keys as the groups know them. */
typedef struct {
    size_t count;
    const uint64_t *keys, *stamps; /* integers have no stamps */
    uint8_t *groups;
} key_list;

static pontis_error *check_request(const pontis_table *table, const request *asked) {
    const char *kinds[] = {"integers", "ids"};
    if (asked->kind != pontis_table_key_kind(table))
        return PT_ERROR(PT_EINVAL, "the keys of the table \"%s\" are %s, not %s", table->name,
                        kinds[table->config.keys], kinds[!table->config.keys]);
    if (asked->width != table->config.width)
        return PT_ERROR(PT_EINVAL, "the table \"%s\" has width %" PRIu64 ", not %zu", table->name,
                        table->config.width, asked->width);
    return asked->count && (!asked->keys || !asked->values)
               ? PT_ERROR(PT_EINVAL, "the keys or the rows are NULL")
               : NULL;
}

static pontis_error *read_keys(pt_table_caller *caller, const request *asked, size_t first, size_t count,
                               key_list *out) {
    *out = (key_list){.count = count};
    if (!count) return NULL;
    if (asked->kind == PONTIS_KEYS_INTEGERS) {
        out->keys = (const uint64_t *)asked->keys + first;
        return NULL;
    }
    pontis_error *err = pt_buffer_reserve(&caller->scratch[HASHES], count, sizeof(uint64_t));
    if (!err) err = pt_buffer_reserve(&caller->scratch[STAMPS], count, sizeof(uint64_t));
    uint64_t *keys = caller->scratch[HASHES].data, *stamps = caller->scratch[STAMPS].data;
    const char *const *ids = (const char *const *)asked->keys + first;
    for (size_t i = 0; !err && i < count; i++) {
        if (!ids[i]) return PT_ERROR(PT_EINVAL, "id %zu is NULL", first + i);
        const XXH128_hash_t hash = XXH3_128bits(ids[i], strlen(ids[i]));
        keys[i] = hash.low64;
        stamps[i] = hash.high64;
    }
    *out = (key_list){count, keys, stamps, NULL};
    return err;
}

/* Finds each key's group, and makes room in the groups' parts, with `row_bytes` of values for each key. */
static pontis_error *reserve_parts(pt_table_caller *caller, key_list *list, size_t row_bytes) {
    size_t counts[PT_SLICES] = {0};
    uint8_t group_of_slice[PT_SLICES];
    for (size_t s = 0, g = 0; s < PT_SLICES; s++, g = g + 1 < caller->store->groups ? g + 1 : 0)
        group_of_slice[s] = (uint8_t)g;
    pontis_error *err = pt_buffer_reserve(&caller->scratch[GROUPS], list->count, 1);
    uint8_t *groups = list->groups = caller->scratch[GROUPS].data;
    for (size_t i = 0; !err && i < list->count; i++)
        counts[groups[i] = group_of_slice[pt_slice_of(list->keys[i])]]++;
    for (size_t g = 0; !err && g < caller->store->groups; g++) {
        pt_table_part *part = &caller->parts[g];
        err = pt_buffer_reserve(&part->keys, counts[g], sizeof(uint64_t));
        if (!err && list->stamps) err = pt_buffer_reserve(&part->stamps, counts[g], sizeof(uint64_t));
        if (!err && row_bytes) err = pt_buffer_reserve(&part->values, counts[g], row_bytes);
    }
    return err;
}

static void *extend(pt_buffer *reserved, size_t bytes) {
    reserved->size += bytes;
    return (char *)reserved->data + reserved->size - bytes;
}

PT_INLINE pt_table_part *add_key(pt_table_caller *caller, const key_list *list, size_t i) {
    pt_table_part *part = &caller->parts[list->groups[i]];
    *(uint64_t *)extend(&part->keys, sizeof(uint64_t)) = list->keys[i];
    if (list->stamps) *(uint64_t *)extend(&part->stamps, sizeof(uint64_t)) = list->stamps[i];
    return part;
}

static pontis_error *pull_piece(pt_table_caller *caller, key_list *list, size_t width, float *values,
                                uint8_t *written) {
    const size_t groups = caller->store->groups, bytes = width * sizeof *values;
    pontis_error *err = reserve_parts(caller, list, 0);
    for (size_t i = 0; !err && i < list->count; i++) add_key(caller, list, i);
    size_t counts[PT_SLICES];
    for (size_t g = 0; g < groups; g++) counts[g] = caller->parts[g].keys.size / sizeof(uint64_t);
    if (!err) err = pt_table_caller_call(caller, "TablePull", groups);
    pt_table_array rows[PT_SLICES], flags[PT_SLICES];
    for (size_t g = 0; !err && g < groups; g++) {
        pt_table_arrays arrays;
        err = pt_table_caller_arrays(caller, g, &arrays);
        rows[g] = arrays.values;
        flags[g] = arrays.written;
        if (!err && (rows[g].span.size != counts[g] * bytes || flags[g].span.size != counts[g]))
            err = PT_ERROR(PT_EDATA, "the reply of group %zu does not fit the request", g);
    }
    for (size_t i = 0; !err && i < list->count; i++) {
        const size_t group = list->groups[i];
        pt_table_array_read(&rows[group], values + i * width, bytes);
        if (written) pt_table_array_read(&flags[group], &written[i], 1);
    }
    return err;
}

static pontis_error *pull(pontis_table *table, pt_table_caller *caller, uint64_t generation,
                          const request *asked, float *values, uint8_t *written) {
    const size_t width = asked->width;
    const size_t most = caller->store->groups *
                        pt_ceil_div(caller->store->conf.chunk_bytes, width * sizeof *values + KEY_BYTES);
    pontis_error *err = NULL;
    for (size_t first = 0; !err && (!first || first < asked->count); first += most) {
        key_list list;
        pt_table_caller_begin(caller, pt_table_call_for(table->name, generation));
        err = read_keys(caller, asked, first, PT_MIN(most, asked->count - first), &list);
        if (!err)
            err = pull_piece(caller, &list, width, values + first * width, written ? written + first : NULL);
    }
    return err;
}

pontis_error *pontis_table_pull(pontis_table *table, pontis_key_kind kind, const void *keys, size_t count,
                                size_t width, float *values, uint8_t *written) {
    const request asked = {kind, keys, count, width, values};
    pt_table_caller *caller = NULL;
    pontis_error *err = pt_table_take_caller(table, &caller);
    if (!err) err = check_request(table, &asked);
    for (bool is_due = !err; is_due;) {
        const uint64_t generation = table->generation;
        err = pull(table, caller, generation, &asked, count ? values : &(float){0}, written);
        is_due = pt_table_has_moved(table, caller, generation, &err);
    }
    return pt_table_caller_return(caller, err);
}

static pontis_error *refuse_row(const request *asked, size_t i, bool sums) {
    pt_shown key;
    if (asked->kind == PONTIS_KEYS_IDS)
        key = pt_show(pt_string_view_of(((const char *const *)asked->keys)[i]));
    else
        snprintf(key.text, sizeof key.text, "%" PRIu64, ((const uint64_t *)asked->keys)[i]);
    const char *what = !sums ? "a value"
                       : pt_all_finite(asked->values + i * asked->width, asked->width)
                           ? "the sum of the gradients"
                           : "a gradient";
    return PT_ERROR(PT_EINVAL, "%s of the key %s, in row %zu, is not finite: no row has changed", what,
                    key.text, i);
}

/* Each key goes to its group once, with the sum of its rows or else the last of them. */
static pontis_error *scatter(pt_table_caller *caller, const request *asked, bool sums) {
    const size_t width = asked->width, bytes = width * sizeof(float);
    size_t slot_count = 2;
    while (slot_count < 2 * asked->count) slot_count *= 2;
    key_list list;
    pontis_error *err = read_keys(caller, asked, 0, asked->count, &list);
    if (!err) err = reserve_parts(caller, &list, bytes);
    if (!err) err = pt_buffer_reserve(&caller->scratch[SLOTS], slot_count, sizeof(uint32_t));
    if (!err) err = pt_buffer_reserve(&caller->scratch[PLACES], list.count, sizeof(float *));
    if (err) return err;
    uint32_t *slots = memset(caller->scratch[SLOTS].data, 0,
                             slot_count * sizeof *slots); /* one more than a key's first row */
    float **places = caller->scratch[PLACES].data;
    for (size_t i = 0; i < list.count; i++) {
        size_t at = pt_mix(list.keys[i]) & (slot_count - 1);
        while (slots[at] && (list.keys[slots[at] - 1] != list.keys[i] ||
                             (list.stamps && list.stamps[slots[at] - 1] != list.stamps[i])))
            at = (at + 1) & (slot_count - 1);
        const bool is_first = !slots[at];
        if (is_first) {
            slots[at] = (uint32_t)i + 1;
            places[i] = extend(&add_key(caller, &list, i)->values, bytes);
        }
        float *row = places[slots[at] - 1];
        const float *given = asked->values + i * width;
        if (is_first || !sums)
            memcpy(row, given, bytes);
        else
            for (size_t d = 0; d < width; d++) row[d] += given[d];
        if (!pt_all_finite(is_first ? given : row, width)) return refuse_row(asked, i, sums);
    }
    return NULL;
}

static pontis_error *write_rows(pontis_table *table, pt_table_caller *caller, const request *asked,
                                bool is_push, Pontis__Ps__TableCall fields) {
    const size_t groups = caller->store->groups,
                 most = MAX_PUSH_BYTES / (table->config.width * sizeof(float) + KEY_BYTES);
    pontis_error *err = check_request(table, asked);
    if (!err && asked->count > most)
        err = PT_ERROR(PT_ELIMIT, "one call writes at most %s rows of this width, and not %s: split it",
                       pt_count_text(most).text, pt_count_text(asked->count).text);
    for (bool is_due = !err; is_due; is_due = pt_table_has_moved(table, caller, fields.generation, &err)) {
        fields.generation = table->generation;
        pt_table_caller_begin(caller, fields);
        err = scatter(caller, asked, is_push);
        if (err) return err;
        err = pt_table_caller_call(caller, is_push ? "TablePush" : "TableAssign", groups);
        if (err && err->code == PT_ELIMIT && groups > 1)
            err = pt_error_prefix(
                err,
                "one server has refused its rows of the table \"%s\", and the others may have taken theirs",
                table->name);
    }
    uint64_t refused = 0;
    for (size_t g = 0; !err && g < groups; g++) refused += pt_table_caller_reply(caller, g)->refused_rows;
    if (!refused) return err;
    return PT_ERROR(PT_ERANGE,
                    "the step would have made %s of the rows of the table \"%s\" infinite: those are "
                    "unchanged, and the others have taken it",
                    pt_count_text(refused).text, table->name);
}

pontis_error *pontis_table_push(pontis_table *table, pontis_key_kind kind, const void *keys, size_t count,
                                size_t width, const float *gradients, const double *learning_rate,
                                uint64_t step) {
    pt_table_caller *caller = NULL;
    pontis_error *err = pt_table_take_caller(table, &caller);
    if (err) return err;
    Pontis__Ps__TableCall fields = pt_table_call_for(table->name, 0);
    fields.learning_rate = learning_rate ? *learning_rate : table->config.learning_rate;
    fields.step = step;
    err = pt_table_check_step(table->name, &table->config, fields.learning_rate, step);
    if (!err) err = write_rows(table, caller, &(request){kind, keys, count, width, gradients}, true, fields);
    return pt_table_caller_return(caller, err);
}

pontis_error *pontis_table_assign(pontis_table *table, pontis_key_kind kind, const void *keys, size_t count,
                                  size_t width, const float *values) {
    pt_table_caller *caller = NULL;
    pontis_error *err = pt_table_take_caller(table, &caller);
    if (!err)
        err = write_rows(table, caller, &(request){kind, keys, count, width, values}, false,
                         pt_table_call_for(table->name, 0));
    return pt_table_caller_return(caller, err);
}
