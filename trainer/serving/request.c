#include "trainer/serving/request.h"

#define USUAL_COUNT 10
#define FOR(endpoint) (1U << (endpoint))
#define FOR_ALL (FOR(PT_ENDPOINTS) - 1)

const char *const pt_endpoint_paths[PT_ENDPOINTS + 1] = {"/v1/embed", "/v1/predict", "/v1/recommend"};

static pontis_error *refuse(const char *wanted) {
    return PT_ERROR(PT_EINVAL, "it must be %s", wanted);
}

/* A number keeps its digits, however many there are. */
static pontis_error *read_id(yajl_val value, const char **out) {
    const bool is_whole = YAJL_IS_NUMBER(value) && !strpbrk(value->u.number.r, ".eE");
    *out = is_whole ? value->u.number.r : YAJL_GET_STRING(value);
    return *out && **out ? NULL
                         : PT_ERROR(PT_EINVAL, "an id is a string that is not empty, or a whole number");
}

static pontis_error *begin_ids(pt_serving_request *request, yajl_val list, size_t to_an_item,
                               pt_text_list *out) {
    if (!YAJL_IS_ARRAY(list)) return refuse("a list");
    if (list->u.array.len > PT_MAX_REQUEST_IDS)
        return PT_ERROR(PT_ELIMIT, "it has %zu items, and may have %d", list->u.array.len,
                        PT_MAX_REQUEST_IDS);
    out->count = list->u.array.len * to_an_item;
    out->items = (const char **)pt_arena_alloc(&request->memory, out->count + 1, sizeof *out->items);
    return out->items ? NULL : pt_out_of_memory();
}

static pontis_error *read_id_list(pt_serving_request *request, yajl_val list, void *member) {
    pt_text_list *out = member;
    pontis_error *err = begin_ids(request, list, 1, out);
    for (size_t i = 0; !err && i < out->count; i++)
        err = pt_error_prefix(read_id(list->u.array.values[i], &out->items[i]), "item %zu", i + 1);
    return err;
}

static pontis_error *read_pair(yajl_val pair, const char **ids) {
    const bool is_list = YAJL_IS_ARRAY(pair) && pair->u.array.len == 2;
    yajl_val source = is_list ? pair->u.array.values[0] : pt_json_find(pair, "src"),
             target = is_list ? pair->u.array.values[1] : pt_json_find(pair, "dst");
    if (!source || !target) return refuse("a list of two ids, or an object with \"src\" and \"dst\"");
    pontis_error *err = read_id(source, &ids[0]);
    return err ? err : read_id(target, &ids[1]);
}

static pontis_error *read_pairs(pt_serving_request *request, yajl_val list, void *member) {
    *(yajl_val *)member = list;
    pontis_error *err = begin_ids(request, list, 2, &request->ids);
    for (size_t i = 0; !err && i < request->ids.count / 2; i++)
        err = pt_error_prefix(read_pair(list->u.array.values[i], &request->ids.items[2 * i]), "item %zu",
                              i + 1);
    return err;
}

static pontis_error *read_rows(pt_serving_request *request, yajl_val list, void *member) {
    (void)request;
    if (!YAJL_IS_ARRAY(list)) return refuse("a list of objects");
    for (size_t i = 0; i < list->u.array.len; i++)
        if (!YAJL_IS_OBJECT(list->u.array.values[i])) return refuse("a list of objects");
    *(yajl_val *)member = list->u.array.len ? list : NULL;
    return NULL;
}

static pontis_error *read_text(pt_serving_request *request, yajl_val text, void *member) {
    (void)request;
    *(const char **)member = YAJL_GET_STRING(text);
    return YAJL_IS_STRING(text) && *text->u.string ? NULL : refuse("a string that is not empty");
}

static pontis_error *read_flag(pt_serving_request *request, yajl_val flag, void *member) {
    (void)request;
    *(bool *)member = YAJL_IS_TRUE(flag);
    return YAJL_IS_TRUE(flag) || YAJL_IS_FALSE(flag) ? NULL : refuse("true or false");
}

static pontis_error *read_time(pt_serving_request *request, yajl_val number, void *member) {
    int64_t *time = member;
    request->has_time = YAJL_IS_NUMBER(number) &&
                        pt_parse_i64(number->u.number.r, strlen(number->u.number.r), time) &&
                        *time != INT64_MIN;
    return request->has_time ? NULL : refuse("a whole number, in the unit of the graph's times");
}

static pontis_error *read_count(pt_serving_request *request, yajl_val number, void *member) {
    (void)request;
    uint64_t *count = member;
    return YAJL_IS_NUMBER(number) && pt_parse_u64(number->u.number.r, strlen(number->u.number.r), count) &&
                   *count
               ? NULL
               : refuse("a whole number of at least 1");
}

static pontis_error *read_value(yajl_val value, const char **out) {
    *out = YAJL_IS_NUMBER(value)  ? value->u.number.r
           : YAJL_IS_TRUE(value)  ? "true"
           : YAJL_IS_FALSE(value) ? "false"
                                  : YAJL_GET_STRING(value);
    return *out || YAJL_IS_NULL(value)
               ? NULL
               : refuse("a string, a number, true, false or null, or a list of those");
}

static pontis_error *bind_parameter(pt_serving_request *request, const char *name, yajl_val given) {
    const size_t count = YAJL_IS_ARRAY(given) ? given->u.array.len : 1;
    const char **values = (const char **)pt_arena_alloc(&request->memory, count + 1, sizeof *values);
    pontis_error *err = values ? NULL : pt_out_of_memory();
    for (size_t i = 0; !err && i < count; i++)
        err = read_value(YAJL_IS_ARRAY(given) ? given->u.array.values[i] : given, &values[i]);
    if (!err) err = pontis_options_bind(request->condition, name, values, count);
    return pt_error_prefix(err, "%s", pt_show(pt_string_view_of(name)).text);
}

static pontis_error *read_parameters(pt_serving_request *request, yajl_val object, void *member) {
    if (!YAJL_IS_OBJECT(object)) return refuse("an object");
    pontis_error *err = object->u.object.len ? pontis_options_new((pontis_options **)member) : NULL;
    for (size_t i = 0; !err && i < object->u.object.len; i++)
        err = bind_parameter(request, object->u.object.keys[i], object->u.object.values[i]);
    return err;
}

static pontis_error *make_condition(pt_serving_request *request) {
    pontis_error *err = request->condition ? NULL : pontis_options_new(&request->condition);
    return err ? err : pontis_options_set(request->condition, "where", request->where);
}

#define MEMBER(name, reader, endpoints)                                                                      \
    { #name, reader, offsetof(pt_serving_request, name), endpoints }

static const struct {
    const char *name;
    pontis_error *(*read)(pt_serving_request *request, yajl_val value, void *member);
    size_t offset;
    unsigned endpoints;
} members[] = {
    MEMBER(ids, read_id_list, FOR_ALL),
    MEMBER(pairs, read_pairs, FOR(PT_PREDICT)),
    MEMBER(nodes, read_rows, FOR_ALL),
    MEMBER(edges, read_rows, FOR_ALL),
    MEMBER(fanouts, read_text, FOR_ALL),
    MEMBER(time, read_time, FOR_ALL),
    MEMBER(edge_type, read_text, FOR(PT_PREDICT) | FOR(PT_RECOMMEND)),
    MEMBER(node_type, read_text, FOR(PT_RECOMMEND)),
    MEMBER(count, read_count, FOR(PT_RECOMMEND)),
    MEMBER(exclude, read_id_list, FOR(PT_RECOMMEND)),
    MEMBER(include_known, read_flag, FOR(PT_RECOMMEND)),
    MEMBER(heads, read_flag, FOR(PT_RECOMMEND)),
    MEMBER(where, read_text, FOR(PT_RECOMMEND)),
    {"parameters", read_parameters, offsetof(pt_serving_request, condition), FOR(PT_RECOMMEND)},
};

static pontis_error *refuse_member(pt_serving_request *request, const char *name) {
    const char *taken = "";
    for (size_t m = 0; taken && m < PT_COUNT(members); m++)
        if (members[m].endpoints & FOR(request->endpoint))
            taken = pt_arena_printf(&request->memory, "%s%s%s", taken, *taken ? ", " : "", members[m].name);
    return taken ? PT_ERROR(PT_EINVAL, "%s takes no %s (it takes: %s)", pt_endpoint_paths[request->endpoint],
                            pt_show(pt_string_view_of(name)).text, taken)
                 : pt_out_of_memory();
}

static pontis_error *read_member(pt_serving_request *request, const char *name, yajl_val value,
                                 unsigned *seen) {
    size_t m = 0;
    while (m < PT_COUNT(members) && strcmp(members[m].name, name) != 0) m++;
    if (m == PT_COUNT(members) || !(members[m].endpoints & FOR(request->endpoint)))
        return refuse_member(request, name);
    if (*seen & 1U << m) return PT_ERROR(PT_EINVAL, "\"%s\" is given twice", name);
    *seen |= 1U << m;
    if (YAJL_IS_NULL(value)) return NULL;
    if (request->ids.items && (members[m].read == read_pairs || !strcmp(name, "ids")))
        return PT_ERROR(PT_EINVAL, "give \"ids\" or \"pairs\", not both");
    return pt_error_prefix(members[m].read(request, value, (char *)request + members[m].offset), "\"%s\"",
                           name);
}

pontis_error *pt_serving_request_read(pt_endpoint endpoint, pt_string_view body, pt_serving_request *out) {
    *out = (pt_serving_request){.endpoint = endpoint, .count = USUAL_COUNT};
    pontis_error *err = pt_json_parse(body.text, body.length, &out->tree);
    if (err) return err;
    if (!YAJL_IS_OBJECT(out->tree))
        return PT_ERROR(PT_EINVAL, "a request is a JSON object, such as {\"ids\": [\"17\"]}");
    unsigned seen = 0;
    for (size_t i = 0; !err && i < out->tree->u.object.len; i++)
        err = read_member(out, out->tree->u.object.keys[i], out->tree->u.object.values[i], &seen);
    if (!err && !out->ids.items)
        err =
            PT_ERROR(PT_EINVAL, "the request needs \"ids\"%s", endpoint == PT_PREDICT ? " or \"pairs\"" : "");
    if (!err && endpoint == PT_RECOMMEND && out->count > PT_MAX_RECOMMENDATIONS / PT_MAX(out->ids.count, 1))
        err = PT_ERROR(PT_ELIMIT, "\"count\" times the number of ids may be at most %d",
                       PT_MAX_RECOMMENDATIONS);
    return err || !out->where ? err : make_condition(out);
}

void pt_serving_request_free(pt_serving_request *request) {
    yajl_tree_free(request->tree);
    pontis_options_free(request->condition);
    pt_arena_free(&request->memory);
}
