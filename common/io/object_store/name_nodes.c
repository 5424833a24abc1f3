#include "common/io/object_store/name_nodes.h"

#include "common/base/environment.h"
#include "common/base/text.h"
#include "common/io/file.h"
#include "common/io/object_store/xml.h"

#define MAX_FILE (16 << 20)
#define MAX_SUBSTITUTIONS 20

typedef struct property {
    const char *name, *value;
    struct property *next;
} property;

typedef struct {
    pt_arena *memory;
    property *properties; /* the latest first, since it wins */
    property unfinished;
    bool is_out_of_memory;
} hadoop_conf;

static pontis_error *note_property(void *context, const char *parent, const char *name, char *text) {
    hadoop_conf *conf = context;
    if (!strcmp(parent, "property") && (!strcmp(name, "name") || !strcmp(name, "value"))) {
        const char **member = !strcmp(name, "name") ? &conf->unfinished.name : &conf->unfinished.value;
        *member = pt_arena_strdup(conf->memory, pt_trim(text));
        return *member ? NULL : pt_out_of_memory();
    }
    if (strcmp(name, "property") != 0) return NULL;
    property *whole = pt_arena_alloc(conf->memory, 1, sizeof *whole);
    if (!whole) return pt_out_of_memory();
    *whole =
        (property){.name = conf->unfinished.name, .value = conf->unfinished.value, .next = conf->properties};
    if (whole->name && whole->value) conf->properties = whole;
    conf->unfinished = (property){0};
    return NULL;
}

static pontis_error *read_conf(hadoop_conf *conf) {
    static const char *const names[] = {"core-site.xml", "hdfs-site.xml"};
    const char *named = pt_environment("HADOOP_CONF_DIR"), *home = pt_environment("HADOOP_HOME");
    pt_path folder = home ? pt_path_join(home, "etc/hadoop") : pt_path_of("/etc/hadoop/conf");
    if (named) folder = pt_path_of(named);
    pt_buffer text = {0};
    pontis_error *err = NULL;
    for (size_t i = 0; !err && !pt_is_url(folder.text) && i < PT_COUNT(names); i++) {
        const pt_path path = pt_path_join(folder.text, names[i]);
        err = pt_file_read(path.text, MAX_FILE, &text);
        if (!err)
            err = pt_error_prefix(pt_xml_visit(text.data, text.size, note_property, conf), "%s", path.text);
        err = pt_error_ignore(err, PT_ENOTFOUND);
    }
    pt_buffer_free(&text);
    return err;
}

/* Stands in for a text that there was no memory for, until the end reports that. */
static char *checked(hadoop_conf *conf, char *text) {
    static char nothing[1];
    conf->is_out_of_memory |= !text;
    return text ? text : nothing;
}

static const char *find_plain(const hadoop_conf *conf, const char *name, size_t length) {
    for (const property *each = conf->properties; each; each = each->next)
        if (!strncmp(each->name, name, length) && !each->name[length]) return each->value;
    return NULL;
}

/* The property NAME + `suffix`, with each ${OTHER} filled in; NULL if there is none. */
static const char *find(hadoop_conf *conf, const char *name, const char *suffix) {
    name = checked(conf, pt_arena_printf(conf->memory, "%s%s", name, suffix));
    const char *value = find_plain(conf, name, strlen(name));
    for (size_t i = 0; value && i < MAX_SUBSTITUTIONS; i++) {
        const char *open = strstr(value, "${"), *close = open ? strchr(open, '}') : NULL;
        const char *other = close ? find_plain(conf, open + 2, (size_t)(close - open - 2)) : NULL;
        if (!other) break;
        value = checked(
            conf, pt_arena_printf(conf->memory, "%.*s%s%s", (int)(open - value), value, other, close + 1));
    }
    return value;
}

static size_t host_length(const char *address) {
    return *address == '[' ? strcspn(address, "]") + (strchr(address, ']') != NULL) : strcspn(address, ":/");
}

static bool is_on_host(const char *address, const char *authority) {
    if (address && strstr(address, "://")) address = strstr(address, "://") + 3;
    return address && host_length(address) == host_length(authority) &&
           !strncmp(address, authority, host_length(address));
}

/* A name node that listens on every interface is reached at the host of its RPC address. */
static void add(hadoop_conf *conf, pt_name_nodes *nodes, bool is_secure, const char *http, const char *rpc) {
    const char *host = http && !is_on_host(http, "0.0.0.0") ? http : rpc;
    const char *port = http && http[host_length(http)] == ':' ? http + host_length(http)
                       : is_secure                            ? ":9871"
                                                              : ":9870";
    if (host && nodes->count < PT_MAX_NAME_NODES)
        nodes->addresses[nodes->count++] =
            checked(conf, pt_arena_printf(conf->memory, "http%s://%.*s%s", is_secure ? "s" : "",
                                          (int)host_length(host), host, port));
}

static char *next_item(char **list) {
    return *list ? strtok_r(*list, ", \t\r\n", list) : NULL;
}

static void add_configured(hadoop_conf *conf, const pt_url *url, const char *authority,
                           pt_name_nodes *nodes) {
    const char *policy = find(conf, "dfs.http.policy", "");
    const bool is_rpc = !strcmp(url->scheme, "hdfs");
    const bool is_secure = is_rpc ? policy && !strcmp(policy, "HTTPS_ONLY") : *url->scheme == 's';
    const char *http_key = is_secure ? "dfs.namenode.https-address" : "dfs.namenode.http-address";
    const char *service = checked(conf, pt_arena_printf(conf->memory, ".%s", authority));
    const char *ids = find(conf, "dfs.ha.namenodes", service);
    char *rest = ids ? checked(conf, pt_arena_strdup(conf->memory, ids)) : NULL;
    for (const char *id = NULL; (id = next_item(&rest));) {
        const char *node = checked(conf, pt_arena_printf(conf->memory, "%s.%s", service, id));
        add(conf, nodes, is_secure, find(conf, http_key, node), find(conf, "dfs.namenode.rpc-address", node));
    }
    if (!nodes->count)
        add(conf, nodes, is_secure, find(conf, http_key, service),
            find(conf, "dfs.namenode.rpc-address", service));
    if (nodes->count) return;
    /* The configuration may be another cluster's. */
    const char *http = find(conf, http_key, "");
    const bool is_ours = is_on_host(find(conf, "fs.defaultFS", ""), authority) ||
                         is_on_host(http, authority) ||
                         is_on_host(find(conf, "dfs.namenode.rpc-address", ""), authority);
    if (!is_ours) http = NULL;
    if (!is_rpc && authority[host_length(authority)]) http = authority;
    nodes->is_guess = !http;
    add(conf, nodes, is_secure, http, authority);
}

static void add_given(hadoop_conf *conf, const char *list, pt_name_nodes *nodes) {
    char *rest = checked(conf, pt_arena_strdup(conf->memory, list));
    for (char *address = NULL; (address = next_item(&rest));) {
        if (address[strlen(address) - 1] == '/') address[strlen(address) - 1] = '\0';
        add(conf, nodes, !strncmp(address, "https:", strlen("https:")),
            pt_is_url(address) ? strstr(address, "://") + 3 : address, NULL);
    }
}

pontis_error *pt_name_nodes_find(const pt_url *url, pt_arena *memory, pt_name_nodes *out) {
    hadoop_conf conf = {.memory = memory};
    const char *given = pt_environment("PONTIS_WEBHDFS"), *authority = url->authority;
    *out = (pt_name_nodes){0};
    if (given && !strcmp(url->scheme, "hdfs")) add_given(&conf, given, out);
    pontis_error *err = out->count ? NULL : read_conf(&conf);
    const char *usual = find(&conf, "fs.defaultFS", "");
    if (!*authority && usual && !strncmp(usual, "hdfs://", strlen("hdfs://")))
        authority = checked(
            &conf, pt_arena_text(memory, usual + strlen("hdfs://"), strcspn(usual + strlen("hdfs://"), "/")));
    if (!err && !out->count && *authority) add_configured(&conf, url, authority, out);
    if (!err && conf.is_out_of_memory) err = pt_out_of_memory();
    if (!err && !out->count)
        err = PT_ERROR(PT_EIO, "it has no host, and HADOOP_CONF_DIR has no fs.defaultFS on HDFS");
    return err;
}
