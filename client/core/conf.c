#include "client/core/conf.h"

#define MEMBER(name) offsetof(pontis_conf, name)
#define MAX_TIMEOUT 1e6
#define FINGERPRINT_DIGITS 16

static const pt_option conf_table[] = {
    {"data_dir", PT_OPTION_TEXT, MEMBER(data_dir), "DIR",
     .help = "Load this folder, which graph_partition wrote, into the process."},
    {"zk_addr", PT_OPTION_TEXT, MEMBER(zk_addr), "HOST:PORT,...",
     .help = "Find the servers through ZooKeeper."},
    {"zk_path", PT_OPTION_TEXT, MEMBER(zk_path), "/PATH", .help = "Where in ZooKeeper they register."},
    {"servers", PT_OPTION_TEXT, MEMBER(servers), "HOST:PORT,...",
     .help = "Use these servers, without ZooKeeper."},
    {"fingerprint", PT_OPTION_TEXT, MEMBER(fingerprint), "HEX",
     .help = "Use only this build: refuse a folder with another, and wait for servers that have it."},
    {"graph_version", PT_OPTION_COUNT, MEMBER(graph_version), "N",
     .help = "Read this version of the graph, instead of the newest."},
    PT_UPDATE_OPTIONS(MEMBER(updates)),
    {"host_shard", PT_OPTION_FLAG, MEMBER(host_shard),
     .help = "Load one shard of data_dir, serve it to others, and find the rest through ZooKeeper."},
    {"shard_idx", PT_OPTION_COUNT, MEMBER(shard_idx), "I", .initial = "0",
     .help = "The shard to host, from 0."},
    {"shard_num", PT_OPTION_COUNT, MEMBER(shard_num), "N", .initial = "1", .least = 1,
     .help = "How many shards there are, when hosting one."},
    {"listen", PT_OPTION_TEXT, MEMBER(listen), "HOST:PORT",
     .help = "Where to serve. Without it, a free port of 127.0.0.1. Use 0.0.0.0 to let other machines in."},
    {"advertise", PT_OPTION_TEXT, MEMBER(advertise), "HOST[:PORT]",
     .help = "What others dial. Without it, the address listened on, or this machine's name for 0.0.0.0."},
    {"mmap", PT_OPTION_FLAG, MEMBER(mmap), .help = "Map the files of data_dir instead of reading them."},
    {"threads", PT_OPTION_COUNT, MEMBER(threads), "N", .initial = "0", .most = 1024,
     .help = "Threads to work on; 0 is one per CPU."},
    {"connect_timeout", PT_OPTION_REAL, MEMBER(connect_timeout), "SECONDS", .initial = "20", .least = 0.001,
     .most = MAX_TIMEOUT, .help = "How long a shard may be without a server, at the start or later."},
    {"load_timeout", PT_OPTION_REAL, MEMBER(load_timeout), "SECONDS", .initial = "1800", .most = MAX_TIMEOUT,
     .help = "How much longer to wait while its server says that it is loading."},
    {"call_timeout", PT_OPTION_REAL, MEMBER(call_timeout), "SECONDS", .initial = "60", .least = 0.001,
     .most = MAX_TIMEOUT, .help = "How long a server may take over one message."},
    {"hedge_after", PT_OPTION_REAL, MEMBER(hedge_after), "SECONDS", .initial = "0.5", .most = MAX_TIMEOUT,
     .help = "A call that takes longer, and far longer than usual, goes to another replica too; 0 never."},
    /* From 8 MiB on, jemalloc gives a freed block back at once, and each reply faults its pages in anew. */
    {"chunk_bytes", PT_OPTION_BYTES, MEMBER(chunk_bytes), "BYTES", .initial = "4M", .least = 256,
     .most = 32 << 20, .help = "Larger requests and replies travel in pieces of this size."},
    {"feature_cache", PT_OPTION_BYTES, MEMBER(feature_cache), "BYTES", .initial = "256M",
     .help = "The most memory for node features that servers sent and batches often need; 0 is none."},
    PT_SECURITY_OPTIONS(MEMBER(security)),
    {0},
};

void pt_conf_init(pontis_conf *conf) {
    *conf = (pontis_conf){.options = {.title = "The graph", .table = conf_table, .values = conf}};
    pt_error_free(pt_options_set_defaults(&conf->options)); /* numbers only, so it cannot fail */
}

pontis_error *pt_conf_copy(const pontis_conf *conf, pontis_conf *copy) {
    *copy = *conf;
    copy->options = (pt_options){.table = conf_table, .values = copy, .given = conf->options.given};
    for (const pt_option *option = conf_table; option->name; option++) {
        if (option->kind != PT_OPTION_TEXT) continue;
        const char **text = (const char **)((char *)copy + option->offset);
        if (*text && !(*text = pt_arena_strdup(&copy->options.texts, *text))) return pt_out_of_memory();
    }
    return NULL;
}

pontis_error *pt_conf_check(const pontis_conf *conf) {
    if (!conf ||
        (!conf->host_shard && !!conf->data_dir + (conf->zk_addr || conf->zk_path) + !!conf->servers != 1))
        return PT_ERROR(PT_EINVAL,
                        "name the graph in one way: data_dir, or zk_addr with zk_path, or servers");
    if (conf->mmap && !conf->data_dir) return PT_ERROR(PT_EINVAL, "mmap goes with data_dir");
    const char *digits = conf->fingerprint;
    if (digits &&
        (strspn(digits, "0123456789abcdefABCDEF") != FINGERPRINT_DIGITS || digits[FINGERPRINT_DIGITS]))
        return PT_ERROR(PT_EINVAL, "fingerprint takes %d hex digits, not \"%s\"", FINGERPRINT_DIGITS, digits);
    static const char *const dependents[] = {"shard_idx", "shard_num", "listen", "advertise"};
    if (conf->host_shard && (!conf->data_dir || !conf->zk_addr || !conf->zk_path || conf->servers))
        return PT_ERROR(PT_EINVAL, "host_shard needs data_dir, zk_addr and zk_path, and takes no servers");
    for (size_t i = 0; !conf->host_shard && i < PT_COUNT(dependents); i++)
        if (pt_options_given(&conf->options, dependents[i]))
            return PT_ERROR(PT_EINVAL, "%s goes with host_shard", dependents[i]);
    return NULL;
}

pontis_error *pontis_conf_new(pontis_conf **out) {
    *out = malloc(sizeof **out);
    if (!*out) return pt_out_of_memory();
    pt_conf_init(*out);
    return NULL;
}

pontis_error *pontis_conf_set(pontis_conf *conf, const char *name, const char *value) {
    if (!conf || !name || !value) return PT_ERROR(PT_EINVAL, "pontis_conf_set() was given NULL");
    return pt_options_set(&conf->options, name, value);
}

void pontis_conf_free(pontis_conf *conf) {
    if (conf) pt_options_free(&conf->options);
    free(conf);
}
