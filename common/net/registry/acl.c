#include "common/net/registry/acl.h"

int pt_acl_create_node(zhandle_t *session, bool has_user, const char *path, const char *entry, bool shared) {
    struct ACL rights[] = {{ZOO_PERM_ALL, ZOO_AUTH_IDS},
                           {ZOO_PERM_READ | ZOO_PERM_CREATE, ZOO_ANYONE_ID_UNSAFE}};
    const struct ACL_vector own = {1 + shared, rights};
    return zoo_create(session, path, entry, entry ? (int)strlen(entry) : -1,
                      has_user ? &own : &ZOO_OPEN_ACL_UNSAFE, entry ? ZOO_EPHEMERAL : 0, NULL, 0);
}

/* Rights that an administrator gave to named users, or to all for reading only, are kept. */
static int close_node(zhandle_t *session, const char *path) {
    struct ACL_vector rights = {0};
    int status = zoo_get_acl(session, path, &rights, NULL);
    if (status != ZOK) return status == ZNONODE || status == ZNOAUTH ? ZOK : status;
    for (struct ACL *right = rights.data; right && right < rights.data + rights.count; right++) {
        const struct ACL open = *right;
        if (strcmp(open.id.scheme, "world") != 0 || !(open.perms & ~ZOO_PERM_READ)) continue;
        *right = (struct ACL){ZOO_PERM_ALL, ZOO_AUTH_IDS};
        status = zoo_set_acl(session, path, -1, &rights);
        *right = open;
    }
    deallocate_ACL_vector(&rights);
    return status == ZNONODE ? ZOK : status;
}

static int visit_children(zhandle_t *session, const char *path, int (*visit)(zhandle_t *, const char *)) {
    struct String_vector names = {0};
    int status = zoo_get_children(session, path, 0, &names);
    for (int i = 0; status == ZOK && i < names.count; i++) {
        char *child = NULL;
        if (asprintf(&child, "%s/%s", path, names.data[i]) < 0) child = NULL;
        status = child ? visit(session, child) : ZSYSTEMERROR;
        free(child);
    }
    deallocate_String_vector(&names);
    return status == ZNONODE ? ZOK : status;
}

/* The folder first, so that no entry is added behind our back. */
static int close_role(zhandle_t *session, const char *folder) {
    const int status = close_node(session, folder);
    return status == ZOK ? visit_children(session, folder, close_node) : status;
}

static int require_entry(zhandle_t *session, const char *path) {
    (void)session;
    return strncmp(strrchr(path, '/') + 1, PT_ENTRY_PREFIX, strlen(PT_ENTRY_PREFIX)) ? ZNOTEMPTY : ZOK;
}

static int close_if_role(zhandle_t *session, const char *path) {
    const int status = visit_children(session, path, require_entry);
    return status == ZOK                              ? close_role(session, path)
           : status == ZNOTEMPTY || status == ZNOAUTH ? ZOK
                                                      : status;
}

int pt_acl_close_folders(zhandle_t *session, const char *folder, bool with_parent) {
    int status = close_role(session, folder);
    if (status != ZOK || !with_parent) return status;
    char *parent = strndup(folder, (size_t)(strrchr(folder, '/') - folder));
    status = parent ? close_node(session, parent) : ZSYSTEMERROR;
    if (status == ZOK) status = visit_children(session, parent, close_if_role);
    free(parent);
    return status;
}
