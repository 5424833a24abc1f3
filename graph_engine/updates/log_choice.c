#include "graph_engine/updates/log_choice.h"

#include <sys/stat.h>
#include <unistd.h>

#include "graph_engine/updates/log_backend.h"
#include "graph_engine/updates/log_segment.h"

typedef struct {
    bool is_begun, has_records;
    dev_t device; /* these two are of its last segment, which is what builds share */
    ino_t inode;
} log_files;

static log_files find_files(const char *log, uint64_t lineage) {
    pt_buffer firsts = {0};
    if (pt_is_folder_log(log)) pt_error_free(pt_log_segment_list(log, lineage, &firsts));
    const uint64_t last = pt_log_segment_last(&firsts);
    pt_buffer_free(&firsts);
    struct stat file;
    if (!last || stat(pt_log_segment_path(log, lineage, last, "").text, &file)) return (log_files){0};
    return (log_files){true, last > 1 || file.st_size > PT_EMPTY_SEGMENT_BYTES, file.st_dev, file.st_ino};
}

bool pt_logs_differ(const char *one, const char *other, uint64_t lineage) {
    if (!strcmp(one, other)) return false;
    if (pt_is_kafka(one) != pt_is_kafka(other)) return true;
    /* The same brokers have many addresses. */
    if (pt_is_kafka(one)) return strcmp(basename(pt_path_of(one).text), basename(pt_path_of(other).text));
    const log_files a = find_files(one, lineage), b = find_files(other, lineage);
    if (a.is_begun == b.is_begun) return a.device != b.device || a.inode != b.inode;
    const char *empty = a.is_begun ? other : one;
    return pt_is_url(empty) || !access(pt_log_parent(empty).text, F_OK);
}

/* Empty if the graph names none. */
static pontis_error *find_named(const char *folder, const pt_update_origin *origin, pt_path *out) {
    *out = pt_update_log_locate(origin->log ? origin->log : "");
    if (origin->log) return NULL;
    const pt_path path = pt_path_join(folder, PT_LOG_NOTE_FILE);
    yajl_val note = NULL;
    pontis_error *err = pt_json_file_read(path.text, &note);
    if (!note && pt_is_url(folder)) { /* a store may say "forbidden" for a file that is absent */
        pt_error_free(err);
        return NULL;
    }
    if (!note) return err;
    const char *log = pt_json_get_string(note, "log", &err);
    if (pt_json_get_hex(note, "lineage", &err) == origin->lineage && !err)
        *out = *log == '/' ? pt_path_of(log) : pt_path_join(folder, log);
    yajl_tree_free(note);
    return pt_error_prefix(err, "%s", path.text);
}

pontis_error *pt_log_choose(const char *folder, const pt_update_origin *origin, const char *given,
                            pt_path *out) {
    if (given) *out = pt_update_log_locate(given);
    pontis_error *err = given ? NULL : find_named(folder, origin, out);
    if (!given && !*out->text) *out = pt_path_join(folder, PT_UPDATE_FOLDER);
    return err;
}

static pontis_error *refuse_other(const char *folder, const char *own, const char *log) {
    return PT_ERROR(
        PT_EMISMATCH,
        "the update log of %s is %s, and %s is another: correct --update_log, or leave it out. If "
        "the first is only a copy of the second, remove it",
        folder, own, log);
}

pontis_error *pt_log_check(const char *folder, const pt_update_origin *origin, const char *log) {
    const uint64_t lineage = origin->lineage;
    const pt_path usual = pt_path_join(folder, PT_UPDATE_FOLDER);
    if (pt_logs_differ(usual.text, log, lineage) && find_files(usual.text, lineage).has_records)
        return refuse_other(folder, usual.text, log);
    pt_path named;
    pontis_error *err = find_named(folder, origin, &named);
    if (err || !*named.text) return err;
    /* A folder that has been moved may be given at its new place. */
    if ((pt_is_kafka(named.text) || pt_is_kafka(log) || find_files(named.text, lineage).is_begun) &&
        pt_logs_differ(named.text, log, lineage))
        return refuse_other(folder, named.text, log);
    if (pt_is_kafka(log) || find_files(log, lineage).is_begun) return NULL;
    if (access(log, R_OK | X_OK) && errno == EACCES) return PT_OS_ERROR(errno, "read the update log %s", log);
    return PT_ERROR(PT_EDATA,
                    "the update log of %s is missing: it was in %s, and there is no %016" PRIx64
                    "-*.log to read in %s. Bring it back, or name its place with --update_log",
                    folder, named.text, lineage, log);
}

pontis_error *pt_log_check_lineage(const char *folder, uint64_t lineage) {
    pt_manifest *found = NULL;
    pt_error_free(pt_manifest_load(folder, &found)); /* a build may be removed, and its log live on */
    const bool is_replaced = found && found->origin.lineage != lineage;
    pt_manifest_free(found);
    return is_replaced ? PT_ERROR(PT_EMISMATCH,
                                  "%s has been replaced by another import, which would not have the update: "
                                  "open the graph again, and restart its servers",
                                  folder)
                       : NULL;
}

pontis_error *pt_log_note(const char *folder, const pt_update_origin *origin, const char *log) {
    /* A build of a later version cannot do without its log anyway, and no reader of a store has a default. */
    if (origin->version || pt_is_url(folder) || !find_files(log, origin->lineage).is_begun) return NULL;
    pt_path named;
    pontis_error *err = find_named(folder, origin, &named);
    if (err || *named.text) return err;
    const bool is_usual = !strcmp(log, pt_path_join(folder, PT_UPDATE_FOLDER).text);
    const pt_path path = pt_path_join(folder, PT_LOG_NOTE_FILE);
    pt_json_writer json = {.pretty = true};
    pt_json_begin_object(&json, NULL);
    pt_json_hex(&json, "lineage", origin->lineage);
    pt_json_string(&json, "log", is_usual ? PT_UPDATE_FOLDER : log);
    pt_json_end_object(&json);
    err = pt_json_file_write(&json, path.text);
    /* Whoever may read the graph must be able to read this. */
    struct stat manifest;
    if (!err && !stat(pt_path_join(folder, PT_MANIFEST_FILE).text, &manifest))
        chmod(path.text, (manifest.st_mode & 0666) | 0444);
    if (!err || is_usual) return err ? pt_error_ignore(err, err->code) : NULL;
    return pt_error_prefix(err,
                           "readers of %s would not find the updates in %s: write through its servers, or "
                           "make a build that names the log, with graph_partition --compact and --update_log",
                           folder, log);
}

pt_path pt_log_owner(const char *log) {
    const pt_path parent = pt_log_parent(log);
    const bool is_owned = pt_is_folder_log(log) &&
                          !strcmp(log, pt_path_join(parent.text, PT_UPDATE_FOLDER).text) &&
                          !access(pt_path_join(parent.text, PT_MANIFEST_FILE).text, F_OK);
    return is_owned ? parent : pt_path_of("");
}

pontis_error *pt_log_advise(pontis_error *err, uint64_t version) {
    if (!err || err->code != PT_EDATA) return err;
    pontis_error *advised =
        PT_ERROR(PT_EDATA,
                 "%s. If the log cannot be restored, graph_partition --compact with --graph_version %" PRIu64
                 " --new_log makes a build without the later updates",
                 err->message, version);
    pt_error_free(err);
    return advised;
}
