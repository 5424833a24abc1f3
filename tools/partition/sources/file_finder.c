#include "tools/partition/sources/file_finder.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/stop.h"
#include "common/io/pattern.h"

#define STOP_CHECK_MS 100

static const char standard_input[] = "standard input";

static bool is_pipe(const char *path) {
    struct stat facts;
    return path == standard_input || (!stat(path, &facts) && S_ISFIFO(facts.st_mode));
}

/* Polling comes first: a stop signal does not interrupt read(), and a named pipe reads as empty until its
 * writer has come. */
static pontis_error *drain(int fd, const char *name, pt_spool *into) {
    char block[PT_SPOOL_BLOCK];
    pontis_error *err = NULL;
    for (ssize_t got = -1; !err && got;) {
        const int ready = poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, STOP_CHECK_MS);
        got = ready > 0 ? read(fd, block, sizeof block) : -1;
        if (got > 0) err = pt_spool_append(into, block, (size_t)got);
        if (got < 0 && ready && errno != EINTR && errno != EAGAIN) err = PT_OS_ERROR(errno, "read %s", name);
        if (!err) err = pt_check_stop();
    }
    return err;
}

typedef struct {
    pt_file_finder *finder;
    const char *word;
    pt_buffer found; /* pt_input_file */
} search;

/* A pipe can be read only once, so all of it is spooled. */
static pontis_error *spool_pipe(pt_file_finder *finder, pt_input_file *file) {
    const bool is_stdin = file->name == standard_input;
    const pt_input_file *earlier = finder->pipes.data;
    for (size_t i = 0; i < finder->pipes.size / sizeof *earlier; i++)
        if (!strcmp(earlier[i].name, file->name)) file->spooled = earlier[i].spooled;
    if (file->spooled) /* its writer has gone, and opening it again would wait for ever */
        return is_stdin ? PT_ERROR(PT_EINVAL, "standard input can be only one of the inputs") : NULL;
    if (is_stdin && isatty(STDIN_FILENO))
        return PT_ERROR(PT_EINVAL, "standard input is a terminal: pipe the data in, or name its file");
    pt_spool *spool = pt_arena_alloc(&finder->memory, 1, sizeof *spool);
    if (!spool) return pt_out_of_memory();
    spool->scratch = finder->scratch;
    file->spooled = spool;
    const int fd = is_stdin ? STDIN_FILENO : open(file->name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0) return PT_OS_ERROR(errno, "open %s", file->name);
    pontis_error *err = pt_buffer_append(&finder->pipes, file, sizeof *file);
    if (!err) err = drain(fd, file->name, spool);
    if (!is_stdin) close(fd);
    return err;
}

/* Hadoop, Flume, Flink and browsers name a file so until it is whole. A user who names one such file alone
 * may have chosen the suffix. */
static bool is_unfinished(const char *path, bool named_alone) {
    const char *name = basename(path);
    const pt_string_view suffix = pt_suffix_of(name);
    return strstr(name, "._COPYING_") || strstr(name, ".inprogress") ||
           (!named_alone && PT_IS_ONE_OF(suffix, ".tmp", ".part", ".partial", ".filepart", ".crdownload"));
}

static pontis_error *add_file(search *job, const char *path) {
    if (is_unfinished(path, !strcmp(path, job->word)))
        return PT_ERROR(PT_EDATA, "%s seems to be still being written: wait for it, or rename it if whole",
                        path);
    pt_input_file file = {.name =
                              path == standard_input ? path : pt_arena_strdup(&job->finder->memory, path)};
    if (!file.name) return pt_out_of_memory();
    pt_input *input = NULL;
    pontis_error *err = is_pipe(path) ? spool_pipe(job->finder, &file) : pt_input_open(path, &input);
    pt_input_close(input);
    return err ? err : pt_buffer_append(&job->found, &file, sizeof file);
}

/* Spark and Hadoop leave _SUCCESS, _temporary and .crc files among the parts. */
static bool is_bookkeeping(const char *name) {
    return (*name == '_' && !strchr(name, '=')) || *name == '.';
}

static pontis_error *add_path(search *job, const char *path);

typedef struct {
    search *job; /* NULL only to check the folder */
    const char *path;
    bool started, succeeded; /* the job that writes it */
} folder_listing;

static pontis_error *add_part(void *context, const char *name) {
    folder_listing *folder = context;
    folder->started |= !strcmp(name, "_temporary");
    folder->succeeded |= !strcmp(name, "_SUCCESS");
    if (!strcmp(name, "_delta_log") || !strcmp(name, ".hoodie"))
        return PT_ERROR(PT_EUNSUPPORTED,
                        "%s is a table of Delta Lake or Hudi, whose files also hold rows that were removed: "
                        "save it as plain Parquet",
                        folder->path);
    if (!folder->job || is_bookkeeping(name)) return NULL;
    const pt_path path = pt_path_join(folder->path, name);
    pontis_error *err = NULL;
    if (strchr(name, '=')) return add_path(folder->job, path.text);
    if (pt_path_inspect(path.text, &err) == PT_PATH_FOLDER)
        return PT_ERROR(
            PT_EDATA,
            "%s is a folder within a folder of parts, and not named as day=1 is: give a pattern such as '%s'",
            path.text, pt_path_join(folder->path, "*").text);
    return err ? err : add_file(folder->job, path.text);
}

static pontis_error *add_folder(search *job, const char *path) {
    folder_listing folder = {.job = job, .path = path};
    pontis_error *err = pt_folder_list(path, add_part, &folder);
    if (err || !folder.started || folder.succeeded) return err;
    return PT_ERROR(PT_EDATA,
                    "%s has _temporary and no _SUCCESS, so the job that writes it has not finished: wait for "
                    "it, or if the parts are all there, remove _temporary",
                    path);
}

static pontis_error *add_path(search *job, const char *path) {
    pontis_error *err = NULL;
    return pt_path_inspect(path, &err) == PT_PATH_FOLDER ? add_folder(job, path)
           : err                                         ? err
                                                         : add_file(job, path);
}

/* A pattern, or a folder such as day=1, picks from a table further up, whose folder may not be listable. */
static pontis_error *check_table_above(const char *word) {
    const char *end = memrchr(word, '/', strcspn(word, "*?[{="));
    if (!end || end == word || !strpbrk(word, "*?[{=")) return NULL;
    pt_path above = pt_path_of(word);
    above.text[PT_MIN((size_t)(end - word), sizeof above.text - 1)] = '\0';
    return pt_error_ignore(add_folder(NULL, above.text), PT_EIO);
}

/* A bare star at the end stands for the folder's parts. */
static pontis_error *add_match(void *context, const char *path) {
    search *job = context;
    return !strcmp(basename(job->word), "*") && is_bookkeeping(basename(path)) ? NULL : add_path(job, path);
}

static pontis_error *add_word(search *job) {
    const char *word = job->word;
    if (!strcmp(word, "-") || !strcmp(word, "/dev/stdin")) return add_file(job, standard_input);
    pontis_error *err = NULL;
    const bool pattern = pt_path_inspect(word, &err) == PT_PATH_ABSENT && pt_is_pattern(word);
    if (!err) err = pattern ? pt_pattern_list(word, add_match, job) : add_path(job, word);
    if (err || job->found.size) return err ? err : check_table_above(word);
    if (pattern) return PT_ERROR(PT_ENOTFOUND, "no file matches %s", word);
    return PT_ERROR(PT_ENOTFOUND, "the folder %s has no files, or only names that start with _ or .", word);
}

pontis_error *pt_find_files(pt_file_finder *finder, const char *word, const pt_input_file **found,
                            size_t *count) {
    search job = {.finder = finder, .word = word};
    pontis_error *err = add_word(&job);
    pt_input_file *kept = err ? NULL : pt_arena_alloc(&finder->memory, job.found.size, 1);
    if (!err && !kept) err = pt_out_of_memory();
    if (!err) memcpy(kept, job.found.data, job.found.size);
    *found = kept;
    *count = err ? 0 : job.found.size / sizeof *kept;
    for (size_t i = 0; i < *count; i++) kept[i].among_others = *count > 1;
    pt_buffer_free(&job.found);
    return err;
}

void pt_file_finder_free(pt_file_finder *finder) {
    const pt_input_file *pipes = finder->pipes.data;
    for (size_t i = 0; i < finder->pipes.size / sizeof *pipes; i++)
        pt_spool_free((pt_spool *)pipes[i].spooled);
    pt_buffer_free(&finder->pipes);
    pt_arena_free(&finder->memory);
}

/* In place, as Hive escapes the names of folders. */
static pt_string_view unescaped(char *text) {
    size_t length = 0;
    for (const char *at = text; *at; length++) {
        const bool is_escape = *at == '%' && strspn(at + 1, "0123456789ABCDEFabcdef") >= 2;
        text[length] = is_escape ? (char)strtol((char[]){at[1], at[2], 0}, NULL, 16) : *at;
        at += is_escape ? 3 : 1;
    }
    return (pt_string_view){text, length};
}

pontis_error *pt_folder_columns_of(const pt_input_file *file, pt_arena *memory, pt_folder_columns *out) {
    char *rest = pt_arena_strdup(memory, file->name);
    out->count = 0;
    if (!rest) return pt_out_of_memory();
    for (char *value = strsep(&rest, "/"); rest; value = strsep(&rest, "/")) {
        char *name = strsep(&value, "=");
        if (!value && *name) out->count = 0;
        if (!value || !*name) continue;
        if (out->count == PT_MAX_FOLDER_COLUMNS)
            return PT_ERROR(PT_ELIMIT, "%s: at most %d folders can be columns", file->name,
                            PT_MAX_FOLDER_COLUMNS);
        out->values[out->count] =
            strcmp(value, "__HIVE_DEFAULT_PARTITION__") ? unescaped(value) : pt_string_view_of("");
        out->names[out->count++] = unescaped(name);
    }
    return NULL;
}
