#include "common/net/registry/membership.h"

pontis_error *pt_membership_open(pt_membership *membership, const char *zk_addr, const char *zk_path,
                                 const pt_credentials *credentials, const char *role) {
    return pt_registry_open(zk_addr, zk_path, credentials, role, true, NULL, &membership->registry);
}

static pontis_error *read_latest(pt_membership *membership) {
    return pt_registry_read(membership->registry, &membership->version, &membership->entries,
                            &membership->note);
}

pontis_error *pt_membership_await(pt_membership *membership, double timeout) {
    pontis_error *err = pt_registry_await_entries(membership->registry, timeout);
    return err ? err : read_latest(membership);
}

bool pt_membership_refresh(pt_membership *membership) {
    const uint64_t before = membership->version;
    if (membership->registry) pt_error_free(read_latest(membership)); /* the next refresh tries again */
    return membership->version != before;
}

const char *pt_membership_next(const pt_membership *membership, const char *entry) {
    const char *first = membership->entries.data;
    const size_t at = entry ? (size_t)(entry - first) + strlen(entry) + 1 : 0;
    return at < membership->entries.size ? first + at : NULL;
}

void pt_membership_close(pt_membership *membership) {
    pt_registry_close(membership->registry);
    pt_buffer_free(&membership->entries);
}
