#include "common/net/registry/registry.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/pool.h"
#include "common/base/stop.h"
#include "common/net/address.h"
#include "common/net/registry/acl.h"

#define RETRY_SECONDS 0.25
#define QUIET_SECONDS 2.0 /* a wait that lasts longer is logged */
#define SECONDS_TO_LEAVE 1.0

struct pt_registry {
    pt_arena texts;
    const char *zk_addr, *folder;
    pt_buffer hosts; /* zk_addr, as ZooKeeper's library takes it */
    bool is_at_top;  /* zk_path is "/", which is everyone's */
    const pt_buffer *auth;
    bool watch;
    pt_note_editor *editor;
    pthread_t thread;

    /* The thread's own. */
    zhandle_t *session;
    char *own_node;         /* named for its session, so that a restart never meets its predecessor's */
    double disconnected_at; /* 0 while connected */
    bool has_joined;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool closing, stale; /* stale: ZooKeeper and we may differ */
    bool has_ping_reply, has_ended;
    pontis_error *error;
    pt_registry_note note;
    char entry[PT_MAX_ENTRY];
    uint64_t entry_version, published_version;
    pt_buffer entries;
    uint64_t entries_version;
};

static void raise_flag(pt_registry *registry, bool *flag) {
    pthread_mutex_lock(&registry->lock);
    *flag = true;
    pthread_cond_broadcast(&registry->changed);
    pthread_mutex_unlock(&registry->lock);
}

static void on_event(zhandle_t *session, int type, int state, const char *path, void *context) {
    (void)session, (void)path;
    pt_registry *registry = context;
    if (type == ZOO_SESSION_EVENT && (state == ZOO_EXPIRED_SESSION_STATE || state == ZOO_AUTH_FAILED_STATE))
        raise_flag(registry, &registry->has_ended);
    raise_flag(registry, &registry->stale);
}

static pontis_error *error_of(const pt_registry *registry, int status, const char *action, const char *path) {
    if (status == ZOK) return NULL;
    if (status != ZNOAUTH)
        return PT_ERROR(PT_EUNAVAILABLE, "ZooKeeper at %s: %s %s: %s", registry->zk_addr, action, path,
                        zerror(status));
    return PT_ERROR(
        PT_EMISMATCH, "ZooKeeper at %s does not let this process %s %s: %s", registry->zk_addr, action, path,
        registry->auth->data ? "the user or password in zk_auth_file or PONTIS_ZK_AUTH is not its owner's"
                             : "give its owner's user and password in zk_auth_file or PONTIS_ZK_AUTH");
}

static void end_session(pt_registry *registry) {
    if (registry->session) zookeeper_close(registry->session);
    free(registry->own_node);
    registry->session = NULL;
    registry->own_node = NULL;
    pthread_mutex_lock(&registry->lock);
    registry->has_ended = false;
    pthread_mutex_unlock(&registry->lock);
}

/* ZooKeeper's library leaks an event that it is about to deliver when its session is closed. So this goes by
 * the last event and not by the state, and does not count the time for which this process was frozen. */
static bool is_session_lost(pt_registry *registry) {
    pthread_mutex_lock(&registry->lock);
    const bool has_ended = registry->has_ended;
    pthread_mutex_unlock(&registry->lock);
    /* A ZooKeeper that comes back empty refuses the old session without ever calling it expired. */
    return has_ended || pt_now() - registry->disconnected_at > zoo_recv_timeout(registry->session) / 1e3;
}

static pontis_error *keep_session(pt_registry *registry) {
    if (registry->session && zoo_state(registry->session) == ZOO_CONNECTED_STATE) {
        registry->disconnected_at = 0;
        return NULL;
    }
    if (registry->disconnected_at == 0) registry->disconnected_at = pt_now();
    if (registry->session && is_session_lost(registry)) end_session(registry);
    if (!registry->session) {
        registry->disconnected_at = pt_now();
        const sigset_t mask = pt_block_signals();
        registry->session =
            zookeeper_init(registry->hosts.data, on_event, PT_SESSION_SECONDS * 1000, NULL, registry, 0);
        pt_restore_signals(&mask);
        /* Only when it connects. By default it resolves before every ping, and sends none if that fails. */
        if (registry->session) zoo_set_servers_resolution_delay(registry->session, -1);
        /* It is kept, and sent first on every connection. */
        if (registry->session && registry->auth->data)
            zoo_add_auth(registry->session, "digest", registry->auth->data, (int)registry->auth->size, NULL,
                         NULL);
    }
    return PT_ERROR(PT_EUNAVAILABLE, "cannot reach ZooKeeper at %s%s", registry->zk_addr,
                    registry->session ? "" : ": the name does not resolve");
}

static pontis_error *make_folders(pt_registry *registry) {
    char *path = strdup(registry->folder);
    if (!path) return pt_out_of_memory();
    const size_t zk_path_end = (size_t)(strrchr(path, '/') - path);
    pontis_error *err = NULL;
    for (size_t end = 1, length = strlen(path); !err && end <= length; end++) {
        if (path[end] && path[end] != '/') continue;
        path[end] = '\0';
        /* Look first: we may have no right to create under a folder that is there. */
        int status = zoo_exists(registry->session, path, 0, NULL);
        if (status == ZNONODE)
            status =
                pt_acl_create_node(registry->session, registry->auth->data, path, NULL, end < zk_path_end);
        else if (status == ZNOAUTH)
            status = ZOK; /* it is there, and not ours to read */
        err = error_of(registry, status == ZNODEEXISTS ? ZOK : status, "create", path);
        path[end] = registry->folder[end];
    }
    free(path);
    if (err || !registry->auth->data) return err;
    /* Folders that were there keep the rights that they were made with. */
    const int status = pt_acl_close_folders(registry->session, registry->folder, !registry->is_at_top);
    return error_of(registry, status, "restrict the rights of everyone to", registry->folder);
}

/* Safe to repeat, whether or not an earlier try that seemed to fail took effect. */
static pontis_error *write_entry(pt_registry *registry, const char *entry) {
    zhandle_t *session = registry->session;
    if (!registry->own_node && asprintf(&registry->own_node, "%s/" PT_ENTRY_PREFIX "%016" PRIx64,
                                        registry->folder, (uint64_t)zoo_client_id(session)->client_id) < 0) {
        registry->own_node = NULL;
        return pt_out_of_memory();
    }
    /* The watch tells us if someone removes or changes the entry. */
    char present[PT_MAX_ENTRY];
    const int length = (int)strlen(entry);
    int present_length = sizeof present;
    int status = zoo_get(session, registry->own_node, 1, present, &present_length, NULL);
    if (status == ZOK && (present_length != length || memcmp(present, entry, (size_t)length) != 0))
        status = zoo_set(session, registry->own_node, entry, length, -1);
    if (status == ZNONODE) {
        pontis_error *err = make_folders(registry);
        if (err) return err;
        status = pt_acl_create_node(session, registry->auth->data, registry->own_node, entry, false);
        if (status == ZOK) status = zoo_exists(session, registry->own_node, 1, NULL);
    }
    return error_of(registry, status, "register under", registry->folder);
}

static pontis_error *read_entry(pt_registry *registry, const char *name, pt_buffer *entries) {
    char *path = NULL, text[PT_MAX_ENTRY];
    int length = sizeof text;
    if (asprintf(&path, "%s/%s", registry->folder, name) < 0) return pt_out_of_memory();
    const int status = zoo_get(registry->session, path, registry->watch, text, &length, NULL);
    pontis_error *err = error_of(registry, status == ZNONODE ? ZOK : status, "read", path);
    if (status == ZOK && length > 0) err = pt_buffer_append(entries, text, strnlen(text, (size_t)length));
    if (!err && status == ZOK && length > 0) err = pt_buffer_append(entries, "", 1);
    free(path);
    return err;
}

/* Every read sets its watch again, since each fires once. The note is the folder's own data. */
static pontis_error *read_folder(pt_registry *registry, pt_buffer *entries, pt_registry_note *note,
                                 struct Stat *stat) {
    int status = zoo_exists(registry->session, registry->folder, registry->watch, NULL);
    int length = sizeof note->text - 1;
    struct String_vector names = {0};
    if (status == ZOK) status = zoo_get(registry->session, registry->folder, 0, note->text, &length, stat);
    note->text[status == ZOK ? PT_MAX(length, 0) : 0] = '\0';
    if (status == ZOK)
        status = zoo_get_children(registry->session, registry->folder, registry->watch, &names);
    pontis_error *err = error_of(registry, status == ZNONODE ? ZOK : status, "list", registry->folder);
    for (int i = 0; !err && i < names.count; i++) err = read_entry(registry, names.data[i], entries);
    deallocate_String_vector(&names);
    return err;
}

static pontis_error *edit_note(pt_registry *registry, pt_note_occasion occasion, const char *entry) {
    if (!registry->editor) return NULL;
    pontis_error *err = NULL;
    int status = ZBADVERSION;
    while (!err && status == ZBADVERSION) { /* another process has edited it meanwhile */
        pt_buffer entries = {0};
        pt_registry_note before;
        struct Stat stat = {0};
        err = read_folder(registry, &entries, &before, &stat);
        pt_registry_note note = before;
        if (!err) err = registry->editor(occasion, entry, &entries, &note);
        status = err || !strcmp(note.text, before.text)
                     ? ZOK
                     : zoo_set(registry->session, registry->folder, note.text, (int)strlen(note.text),
                               stat.version);
        pt_buffer_free(&entries);
    }
    return err ? err : error_of(registry, status, "write", registry->folder);
}

static pontis_error *publish_entry(pt_registry *registry, const char *entry) {
    pontis_error *err = registry->has_joined ? NULL : edit_note(registry, PT_BEFORE_JOINING, entry);
    registry->has_joined |= !err;
    if (!err) err = write_entry(registry, entry);
    return err ? err : edit_note(registry, PT_AFTER_PUBLISHING, entry);
}

/* Called with the lock, which it gives up while it talks to ZooKeeper. */
static void reconcile(pt_registry *registry) {
    const bool stale = registry->stale || registry->error;
    const uint64_t version = registry->entry_version;
    char entry[PT_MAX_ENTRY];
    pt_buffer entries = {0};
    pt_registry_note note = {""};
    snprintf(entry, sizeof entry, "%s", registry->entry);
    registry->stale = false;
    pthread_mutex_unlock(&registry->lock);
    pontis_error *err = keep_session(registry);
    if (!err && stale && *entry) err = publish_entry(registry, entry);
    if (!err && stale && registry->watch) err = read_folder(registry, &entries, &note, &(struct Stat){0});
    pthread_mutex_lock(&registry->lock);

    const bool has_worked = registry->published_version || registry->entries_version;
    if (has_worked && err && !registry->error)
        pt_log(PT_LOG_WARNING, "%s; carrying on and trying again", err->message);
    if (has_worked && !err && registry->error)
        pt_log(PT_LOG_INFO, "ZooKeeper at %s is back", registry->zk_addr);
    pt_error_free(registry->error);
    registry->error = err;
    if (!err && stale) registry->published_version = version;
    if (!err && stale && registry->watch) {
        const pt_buffer old = registry->entries;
        registry->entries = entries;
        registry->note = note;
        registry->entries_version++;
        entries = old;
    }
    pt_buffer_free(&entries);
    pthread_cond_broadcast(&registry->changed);
}

static void on_ping_reply(int status, const struct Stat *stat, const void *context) {
    (void)status, (void)stat;
    pt_registry *registry = (pt_registry *)context;
    raise_flag(registry, &registry->has_ping_reply);
}

/* An ordinary call to a frozen ZooKeeper would hold up the process's end for most of a session. */
static bool answers_promptly(pt_registry *registry) {
    if (zoo_aexists(registry->session, registry->folder, 0, on_ping_reply, registry) != ZOK) return false;
    const double deadline = pt_now() + SECONDS_TO_LEAVE;
    pthread_mutex_lock(&registry->lock);
    while (!registry->has_ping_reply && pt_wait_until(&registry->changed, &registry->lock, deadline))
        continue;
    const bool has_ping_reply = registry->has_ping_reply;
    pthread_mutex_unlock(&registry->lock);
    return has_ping_reply && zoo_state(registry->session) == ZOO_CONNECTED_STATE;
}

/* The entry goes first, so that of several who leave together the last sees none of the others. */
static void withdraw_entry(pt_registry *registry) {
    if (registry->editor && registry->own_node && answers_promptly(registry) &&
        zoo_delete(registry->session, registry->own_node, -1) == ZOK)
        pt_error_free(edit_note(registry, PT_AFTER_LEAVING, registry->entry));
}

static void *keep_registered(void *context) {
    pt_registry *registry = context;
    pthread_mutex_lock(&registry->lock);
    while (!registry->closing) {
        reconcile(registry);
        if (!registry->stale && !registry->closing)
            pt_wait_until(&registry->changed, &registry->lock, pt_now() + RETRY_SECONDS);
    }
    pthread_mutex_unlock(&registry->lock);
    withdraw_entry(registry);
    end_session(registry);
    return NULL;
}

static bool is_path(const char *path) {
    bool sound = path[0] == '/';
    for (const char *at = path; sound && *at; at++) {
        const size_t length = strcspn(at + 1, "/");
        const bool only_dots = length <= 2 && strspn(at + 1, ".") == length; /* "", "." or ".." */
        sound = (unsigned char)*at >= ' ' && (*at != '/' || !at[1] || !only_dots);
    }
    return sound;
}

/* ZooKeeper's library takes an IPv6 address without its brackets. */
static pontis_error *add_host(void *context, const char *address) {
    pt_buffer *hosts = context;
    const char *port = strrchr(address, ':');
    const int bracketed = *address == '[';
    return pt_buffer_printf(hosts, "%s%.*s%s", hosts->size ? "," : "", (int)(port - address) - 2 * bracketed,
                            address + bracketed, port);
}

static int length_without_slash(const char *path) {
    return (int)strlen(path) - (*path && path[strlen(path) - 1] == '/');
}

/* A chroot, as in "HOST:PORT/NAME", goes before zk_path. ZooKeeper's library would not make it. */
static pontis_error *parse_location(pt_registry *registry, const char *zk_path, const char *role) {
    const char *zk_addr = registry->zk_addr;
    /* A password may have a slash, and is refused unquoted only if the list keeps its "@". */
    const char *chroot = zk_addr + strcspn(zk_addr, strchr(zk_addr, '@') ? "" : "/");
    if (!is_path(zk_path))
        return PT_ERROR(PT_EINVAL, "zk_path must look like /NAME or /NAME/NAME, not \"%s\"", zk_path);
    if (*chroot && !is_path(chroot))
        return PT_ERROR(PT_EINVAL, "zk_addr may end in /NAME or /NAME/NAME, not in \"%s\"", chroot);
    const char *list = pt_arena_text(&registry->texts, zk_addr, (size_t)(chroot - zk_addr));
    registry->folder = pt_arena_printf(&registry->texts, "%.*s%.*s/%s", length_without_slash(chroot), chroot,
                                       length_without_slash(zk_path), zk_path, role);
    if (!list || !registry->folder) return pt_out_of_memory();
    return pt_address_list_visit("zk_addr", list, add_host, &registry->hosts);
}

static void free_registry(pt_registry *registry) {
    pt_error_free(registry->error);
    pt_buffer_free(&registry->entries);
    pt_buffer_free(&registry->hosts);
    pt_arena_free(&registry->texts);
    free(registry);
}

pontis_error *pt_registry_open(const char *zk_addr, const char *zk_path, const pt_credentials *credentials,
                               const char *role, bool watch, pt_note_editor *editor, pt_registry **out) {
    *out = NULL;
    if (!zk_addr || !zk_path) return PT_ERROR(PT_EINVAL, "zk_addr and zk_path go together");
    pt_registry *registry = calloc(1, sizeof *registry);
    if (!registry) return pt_out_of_memory();
    *registry = (pt_registry){.is_at_top = !strcmp(zk_path, "/"),
                              .auth = &credentials->zk_auth,
                              .watch = watch,
                              .editor = editor,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER};
    registry->zk_addr = pt_arena_strdup(&registry->texts, zk_addr);
    registry->error = PT_ERROR(PT_EUNAVAILABLE, "cannot reach ZooKeeper at %s", zk_addr);
    /* Else it prints dozens of lines a second while the server is away. */
    zoo_set_debug_level((ZooLogLevel)0);
    pontis_error *err = registry->zk_addr ? parse_location(registry, zk_path, role) : pt_out_of_memory();
    if (!err) err = pt_thread_start(&registry->thread, keep_registered, registry);
    if (err)
        free_registry(registry);
    else
        *out = registry;
    return err;
}

void pt_registry_leave(pt_registry *registry) {
    if (!registry || registry->closing) return;
    raise_flag(registry, &registry->closing);
    pthread_join(registry->thread, NULL);
}

void pt_registry_close(pt_registry *registry) {
    pt_registry_leave(registry);
    if (registry) free_registry(registry);
}

/* Called with the lock. Waits until ZooKeeper has the entry, and the first list if that is watched. */
static pontis_error *await_sync(pt_registry *registry, double timeout, const char *failure) {
    const double started = pt_now();
    for (bool logged = false; registry->published_version != registry->entry_version ||
                              (registry->watch && !registry->entries_version);) {
        const pontis_error *error = registry->error;
        const double now = pt_now();
        if (error && error->code == PT_EMISMATCH) return pt_error_copy(error);
        if (error && pt_stop_signal()) return pt_check_stop();
        if (now - started >= timeout)
            return PT_ERROR(PT_ETIMEOUT, "%s after %g s (connect_timeout): %s", failure, timeout,
                            error ? error->message : "ZooKeeper does not answer");
        if (!logged && now - started > QUIET_SECONDS)
            pt_log(PT_LOG_INFO, "waiting up to %g s for ZooKeeper at %s", timeout, registry->zk_addr);
        logged |= now - started > QUIET_SECONDS;
        pt_wait_until(&registry->changed, &registry->lock, PT_MIN(started + timeout, now + RETRY_SECONDS));
    }
    return NULL;
}

pontis_error *pt_registry_await_entries(pt_registry *registry, double timeout) {
    pthread_mutex_lock(&registry->lock);
    pontis_error *err = await_sync(registry, timeout, "no list of servers");
    pthread_mutex_unlock(&registry->lock);
    return err;
}

pontis_error *pt_registry_publish(pt_registry *registry, const char *text, double timeout) {
    if (strlen(text) >= PT_MAX_ENTRY)
        return PT_ERROR(PT_ELIMIT, "a ZooKeeper entry must be under %d bytes", PT_MAX_ENTRY);
    pthread_mutex_lock(&registry->lock);
    snprintf(registry->entry, sizeof registry->entry, "%s", text);
    registry->entry_version++;
    registry->stale = true;
    pthread_cond_broadcast(&registry->changed);
    pontis_error *err = await_sync(registry, timeout, "not registered");
    pthread_mutex_unlock(&registry->lock);
    return err;
}

pontis_error *pt_registry_read(pt_registry *registry, uint64_t *version, pt_buffer *texts,
                               pt_registry_note *note) {
    pontis_error *err = NULL;
    pthread_mutex_lock(&registry->lock);
    if (*version != registry->entries_version) {
        texts->size = 0;
        err = pt_buffer_append(texts, registry->entries.data, registry->entries.size);
        if (!err) *version = registry->entries_version;
        if (!err) *note = registry->note;
    }
    pthread_mutex_unlock(&registry->lock);
    return err;
}

pontis_error *pt_registry_error(pt_registry *registry) {
    pthread_mutex_lock(&registry->lock);
    pontis_error *err = pt_error_copy(registry->error);
    pthread_mutex_unlock(&registry->lock);
    return err;
}

bool pt_registry_is_connected(pt_registry *registry) {
    pthread_mutex_lock(&registry->lock);
    const bool is_connected = !registry->error && !registry->closing;
    pthread_mutex_unlock(&registry->lock);
    return is_connected;
}
