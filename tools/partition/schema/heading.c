#include "tools/partition/schema/heading.h"

#include <ctype.h>

const char *const pt_role_names[] = {"id",    "src",  "dst",   "type", "weight",
                                     "split", "time", "label", "",     "skip"};

bool pt_name_is_one_of(const char *name, const char *const *words) {
    for (; *words; words++)
        for (const char *at = name, *word = *words;; at++, word++) {
            at += strspn(at, "_- ");
            if (tolower((unsigned char)*at) != *word) break;
            if (!*word) return true;
        }
    return false;
}

bool pt_resembles_heading(pt_string_view cell) {
    static const char *const words[] = {
        "src",         "dst",       "source",   "target",   "user",     "item",    "userid",
        "itemid",      "follower",  "followee", "followed", "parent",   "child",   "sender",
        "receiver",    "recipient", "citing",   "cited",    "customer", "product", "origin",
        "destination", "dest",      "start",    "end",      "name",     NULL};
    char name[32] = {0};
    if (cell.length >= sizeof name) return false;
    memcpy(name, cell.text, cell.length);
    return pt_name_is_one_of(name, words) ||
           (cell.length > 3 &&
            (!strcasecmp(name + cell.length - 3, "_id") || !strcmp(name + cell.length - 2, "Id")));
}

/* What is left of the cell without the word at its start or end; no text if it has it at neither. */
static pt_string_view stem_of(pt_string_view cell, const char *word) {
    const size_t length = strlen(word), rest = cell.length - length;
    if (cell.length < length) return (pt_string_view){0};
    if (!strncasecmp(cell.text + rest, word, length)) return (pt_string_view){cell.text, rest};
    return strncasecmp(cell.text, word, length) ? (pt_string_view){0}
                                                : (pt_string_view){cell.text + length, rest};
}

/* gene1,gene2 and FromUser,ToUser are headings, unless the ids below are made the same way. */
bool pt_resemble_headings(pt_string_view src, pt_string_view dst, pt_string_view below) {
    static const struct {
        const char *words[2];
        size_t min_stem;
    } pairs[] = {{{"from", "to"}, 1},   {{"src", "dst"}, 1}, {{"source", "target"}, 1},
                 {{"head", "tail"}, 1}, {{"1", "2"}, 4},     {{"a", "b"}, 4}};
    if (pt_resembles_heading(src) && pt_resembles_heading(dst)) return true;
    if (pt_string_view_is(src, "u") && pt_string_view_is(dst, "v")) return true;
    if (pt_string_view_is(src, "h") && pt_string_view_is(dst, "t")) return true;
    for (size_t i = 0; i < PT_COUNT(pairs); i++) {
        const pt_string_view one = stem_of(src, pairs[i].words[0]), other = stem_of(dst, pairs[i].words[1]);
        if (one.length < pairs[i].min_stem || !pt_same_text(one, other)) continue;
        bool is_word = true;
        for (size_t c = 0; c < one.length; c++)
            is_word &= isalpha((unsigned char)one.text[c]) || strchr("_ ", one.text[c]);
        if (is_word && below.length && !memmem(below.text, below.length, one.text, one.length)) return true;
    }
    return false;
}

/* Neo4j's ids, as in movieId:END_ID, are of one space, and so have no kind. */
pt_string_view pt_heading_kind(const char *heading, bool *is_id) {
    static const char *const suffixes[] = {"id", "idx", "_index", "_key", NULL};
    pt_string_view kind = {heading, strcspn(heading, ":")};
    *is_id = false;
    if (strcasestr(heading + kind.length, "id")) return (pt_string_view){heading, 0};
    for (size_t i = 0; !*is_id && suffixes[i]; i++) {
        const size_t length = strlen(suffixes[i]);
        *is_id = kind.length > length && !strncasecmp(heading + kind.length - length, suffixes[i], length);
        if (*is_id) kind.length -= length;
    }
    return pt_trim_end(kind, "_-. ");
}

typedef enum { UNKNOWN_NOUN, PERSON, THING } noun_class;

static noun_class classify(pt_string_view kind) {
    static const char *const people[] = {"user",     "customer", "buyer",    "author", "student",
                                         "reviewer", "visitor",  "member",   "person", "patient",
                                         "client",   "actor",    "employee", NULL};
    static const char *const things[] = {
        "item",     "movie",    "film",    "product", "book",   "song",   "track",  "artist",
        "article",  "paper",    "video",   "anime",   "game",   "ad",     "post",   "tag",
        "business", "merchant", "shop",    "store",   "course", "recipe", "device", "group",
        "order",    "drug",     "disease", "isbn",    "asin",   "sku",    NULL};
    return pt_is_one_of(kind, people) ? PERSON : pt_is_one_of(kind, things) ? THING : UNKNOWN_NOUN;
}

/* Words for an end's part in an edge, rather than for its kind. Beside a peer the other end is of the same
 * kind, and beside a social word it is if that end is a person. */
static const char *const directions[] = {
    "source", "src",    "from",   "target", "tgt",     "destination", "dest",      "dst",    "to",
    "start",  "end",    "head",   "tail",   "origin",  "orig",        "subject",   "object", "left",
    "right",  "first",  "second", "other",  "sender",  "receiver",    "recipient", "payer",  "payee",
    "caller", "callee", "winner", "loser",  "trustor", "trustee",     NULL};
static const char *const peers[] = {"parent",    "child",   "citing",  "cited", "neighbor",
                                    "neighbour", "related", "similar", NULL};
static const char *const social[] = {"friend",    "follower", "followee", "followed",
                                     "following", "manager",  NULL};

typedef struct {
    char letters[64], noun[64]; /* "fromuser" and "user" of FromUserId */
    const char *const *part;    /* the list of the word that was taken off it, if any */
    bool is_id;
    noun_class noun_class;
} end_name;

static end_name read_end(const char *heading) {
    static const char *const *const parts[] = {social, peers, directions}; /* friend ends in "end" */
    end_name end = {0};
    const pt_string_view kind = pt_heading_kind(heading, &end.is_id);
    size_t length = 0;
    for (size_t i = 0; i < kind.length && length + 1 < sizeof end.noun; i++)
        if (!strchr("_-.# 0123456789", kind.text[i]))
            end.noun[length++] = (char)tolower((unsigned char)kind.text[i]);
    memcpy(end.letters, end.noun, length);
    for (size_t p = 0; p < PT_COUNT(parts); p++)
        for (const char *const *word = parts[p]; !end.part && *word; word++) {
            const pt_string_view stem = stem_of(pt_string_view_of(end.noun), *word);
            if (!stem.text) continue;
            memmove(end.noun, stem.text, stem.length);
            end.noun[stem.length] = '\0';
            end.part = parts[p];
        }
    end.noun_class = classify(pt_string_view_of(end.noun));
    return end;
}

bool pt_names_ids(const char *heading) {
    const end_name end = read_end(heading);
    return end.is_id || end.noun_class;
}

bool pt_names_known_kind(const char *heading) {
    return read_end(heading).noun_class;
}

bool pt_name_two_nouns(const char *one, const char *other) {
    const end_name a = read_end(one), b = read_end(other);
    const size_t shorter = PT_MIN(strlen(a.noun), strlen(b.noun));
    return shorter > 2 && memcmp(a.noun, b.noun, shorter) != 0;
}

bool pt_names_a_kind(const char *heading) {
    return !PT_NAME_IS(read_end(heading).noun, "", "id", "node", "vertex", "name", "key", "index");
}

/* Whether `other` is the same kind as `one`: cited_id after paper_id, friend_id after user_id, or gene_b_id
 * after gene_a_id. */
static bool implies_same_kind(const end_name *one, const end_name *other) {
    const size_t length = strlen(one->noun);
    if (!strcmp(one->letters, other->noun)) return true; /* "to" was no word of topic */
    if (!*other->noun)
        return other->part == peers ||
               (other->part == social && (one->noun_class == PERSON || !strcmp(one->noun, "u")));
    return length && length == strlen(other->noun) && !memcmp(one->noun, other->noun, length - 1) &&
           strchr("aiux", one->noun[length - 1]) && other->noun[length - 1] == one->noun[length - 1] + 1;
}

bool pt_name_two_kinds(const char *one, const char *other) {
    const end_name a = read_end(one), b = read_end(other);
    return strcmp(a.noun, b.noun) != 0 && !implies_same_kind(&a, &b) && !implies_same_kind(&b, &a);
}

/* Neo4j's follow a colon, and Gremlin's a tilde. An edge's own id is of no use. */
static bool read_marker(pt_entity entity, const char *marker, bool after_tilde, pt_field *field) {
    pt_role role = PT_ROLE_FEATURE;
    if (PT_NAME_IS(marker, "id")) role = PT_ROLE_ID;
    if (PT_NAME_IS(marker, after_tilde ? "from" : "startid")) role = PT_ROLE_SRC;
    if (PT_NAME_IS(marker, after_tilde ? "to" : "endid")) role = PT_ROLE_DST;
    if (PT_NAME_IS(marker, "label") || (!after_tilde && PT_NAME_IS(marker, "type"))) role = PT_ROLE_TYPE;
    if (!after_tilde && PT_NAME_IS(marker, "ignore")) role = PT_ROLE_SKIP;
    field->role = pt_has_role(entity, role) ? role : PT_ROLE_SKIP;
    return field->is_typed = role != PT_ROLE_FEATURE;
}

static bool read_own_kind(const char *name, const char *kind, pt_field *field) {
    pt_feature *feature = &field->feature;
    for (pt_label_kind k = PT_LABEL_CLASS; PT_NAME_IS(name, PT_LABEL_COLUMN) && k < PT_LABEL_KINDS; k++)
        if (!strcmp(kind, pt_label_kind_names[k])) feature->label_kind = k;
    for (pt_column_kind k = 0; k < PT_COLUMN_KINDS; k++)
        if (!strcmp(kind, pt_column_kind_names[k])) feature->kind = k;
    feature->may_be_ragged = !strcmp(kind, "numbers");
    /* graph-learn writes id:int64, and a label is a label however it is stored. */
    field->is_typed =
        !PT_NAME_IS(name, PT_LABEL_COLUMN) &&
        (feature->may_be_ragged || (feature->kind != PT_INFER_KIND && feature->kind != PT_INT64));
    return feature->label_kind || feature->may_be_ragged || feature->kind != PT_INFER_KIND;
}

/* The cells say more than most of these types do, so the kind is still inferred. */
static bool read_foreign_type(const char *name, char *type, pt_field *field) {
    static const char *const numbers[] = {"int",   "long",     "short",         "byte",    "int32", "integer",
                                          "float", "double",   "float32",       "float64", "bool",  "boolean",
                                          "date",  "datetime", "localdatetime", NULL};
    const size_t length = strlen(type);
    const bool is_array = length > 2 && !strcmp(type + length - 2, "[]");
    if (is_array) type[length - 2] = '\0';
    if (pt_name_is_one_of(type, numbers)) {
        field->feature.may_be_ragged = is_array;
        return true;
    }
    if (!PT_NAME_IS(type, "string", "char", "point", "duration", "time", "localtime")) return false;
    field->feature.colons = PT_NAME_IS(name, "attributes", "attribute", "feature", "features", "attrs");
    if (!field->feature.colons) field->feature.kind = PT_BYTES;
    return true;
}

void pt_read_heading(pt_entity entity, char *name, pt_field *field) {
    if (name[0] == '~' && read_marker(entity, name + 1, true, field)) return;
    char *options = *name && name[strlen(name) - 1] == '}' ? strchr(name, '{') : NULL,
         *colon = memrchr(name, ':', options ? (size_t)(options - name) : strlen(name));
    if (!colon) return;
    *colon = '\0';
    char *kind = colon + 1, *bracket = strchr(kind, '('), *closing = bracket ? strchr(bracket, ')') : NULL;
    if (options) *options = '\0';
    if (closing) *bracket = *closing = '\0';
    if (read_marker(entity, kind, false, field)) {
        if (closing && bracket[1] && field->role <= PT_ROLE_DST) field->id_space = bracket + 1;
        if (!*name) field->feature.name = field->heading;
    } else if (!*name || !(read_own_kind(name, kind, field) || read_foreign_type(name, kind, field))) {
        field->feature.name = field->heading; /* any other colon is part of the name */
    }
}
