#include "tools/partition/sources/feeds.h"

#include <stdlib.h>

#include "common/io/pattern.h"
#include "tools/partition/sources/pipe.h"

typedef struct {
    pt_feeds *feeds;
    const char *word, *folder;
    pt_buffer found;         /* pt_feed */
    bool started, succeeded; /* the job that writes the folder */
} search;

/* `path` is NULL for standard input. */
static pontis_error *hold(pt_feeds *feeds, const char *path, pt_feed *feed) {
    const pt_feed *earlier = feeds->held.data;
    for (size_t i = 0; path && i < feeds->held.size / sizeof *earlier; i++)
        if (!strcmp(earlier[i].name, path)) feed->held = earlier[i].held;
    if (feed->held) return NULL; /* its writer has gone, and opening it again would wait for ever */
    pt_spool *spool = pt_arena_alloc(&feeds->memory, 1, sizeof *spool);
    if (!spool) return pt_out_of_memory();
    spool->scratch = feeds->scratch;
    feed->held = spool;
    pontis_error *err = pt_buffer_append(&feeds->held, feed, sizeof *feed);
    return err ? err : pt_pipe_drain(path, spool);
}

static pontis_error *add_standard_input(search *job) {
    if (job->feeds->took_stdin) return PT_ERROR(PT_EINVAL, "standard input can be only one of the inputs");
    job->feeds->took_stdin = true;
    pt_feed feed = {.name = "standard input"};
    pontis_error *err = hold(job->feeds, NULL, &feed);
    return err ? err : pt_buffer_append(&job->found, &feed, sizeof feed);
}

/* As Hadoop, Flume, Flink and browsers name a file until it is whole. Most may also be a name of one's own.
 */
static bool is_unfinished(const char *path, bool named_alone) {
    static const char *const suffixes[] = {".tmp", ".part", ".partial", ".filepart", ".crdownload"};
    const char *name = basename(path), *suffix = strrchr(name, '.');
    for (size_t i = 0; suffix && !named_alone && i < PT_COUNT(suffixes); i++)
        if (!strcmp(suffix, suffixes[i])) return true;
    return strstr(name, "._COPYING_") || strstr(name, ".inprogress");
}

static pontis_error *add_file(search *job, const char *path) {
    if (is_unfinished(path, !strcmp(path, job->word)))
        return PT_ERROR(
            PT_EDATA,
            "%s is named as a file that is still being written: wait for it, or if it is whole, rename it",
            path);
    pt_feed feed = {.name = pt_arena_text(&job->feeds->memory, path, strlen(path))};
    if (!feed.name) return pt_out_of_memory();
    pt_input *input = NULL;
    pontis_error *err = pt_path_is_pipe(path) ? hold(job->feeds, path, &feed) : pt_input_open(path, &input);
    pt_input_close(input);
    return err ? err : pt_buffer_append(&job->found, &feed, sizeof feed);
}

/* Spark and Hadoop leave _SUCCESS, _temporary and .crc files among the parts. */
static bool is_bookkeeping(const char *name) {
    return *name == '_' || *name == '.';
}

static pontis_error *add_part(void *context, const char *name) {
    search *job = context;
    job->started |= !strcmp(name, "_temporary");
    job->succeeded |= !strcmp(name, "_SUCCESS");
    if (is_bookkeeping(name)) return NULL;
    char *path = pt_path_join(job->folder, name);
    pt_path_kind kind = PT_PATH_ABSENT;
    pontis_error *err = path ? pt_path_inspect(path, &kind) : pt_out_of_memory();
    if (!err && kind == PT_PATH_FOLDER)
        err =
            PT_ERROR(PT_EDATA,
                     "%s is a folder within a folder of parts: give a pattern such as '%s%s*', and mind that "
                     "values in the names of folders, such as day=1, are not read",
                     path, job->word, job->word[strlen(job->word) - 1] == '/' ? "" : "/");
    if (!err) err = add_file(job, path);
    free(path);
    return err;
}

static pontis_error *add_path(search *job, const char *path) {
    pt_path_kind kind = PT_PATH_ABSENT;
    pontis_error *err = pt_path_inspect(path, &kind);
    if (err) return err;
    if (kind != PT_PATH_FOLDER) return add_file(job, path);
    job->folder = path;
    job->started = job->succeeded = false;
    err = pt_folder_list(path, add_part, job);
    if (err || !job->started || job->succeeded) return err;
    return PT_ERROR(PT_EDATA,
                    "%s has _temporary and no _SUCCESS, so the job that writes it has not finished: wait for "
                    "it, or if the parts are all there, remove _temporary",
                    path);
}

/* A bare star at the end stands for the folder's parts. */
static pontis_error *add_match(void *context, const char *path) {
    search *job = context;
    return !strcmp(basename(job->word), "*") && is_bookkeeping(basename(path)) ? NULL : add_path(job, path);
}

static pontis_error *add_word(search *job) {
    const char *word = job->word;
    if (!strcmp(word, "-") || !strcmp(word, "/dev/stdin")) return add_standard_input(job);
    pt_path_kind kind = PT_PATH_ABSENT;
    pontis_error *err = pt_path_inspect(word, &kind);
    const bool pattern = kind == PT_PATH_ABSENT && pt_is_pattern(word);
    if (!err) err = pattern ? pt_pattern_list(word, add_match, job) : add_path(job, word);
    if (err || job->found.size) return err;
    return pattern ? PT_ERROR(PT_ENOTFOUND, "no file matches %s", word)
                   : PT_ERROR(PT_ENOTFOUND,
                              "the folder %s has no files, or only names that start with _ or .", word);
}

pontis_error *pt_feeds_find(pt_feeds *feeds, const char *word, const pt_feed **found, size_t *count) {
    search job = {.feeds = feeds, .word = word};
    pontis_error *err = add_word(&job);
    pt_feed *kept = err ? NULL : pt_arena_alloc(&feeds->memory, job.found.size, 1);
    if (!err && !kept) err = pt_out_of_memory();
    if (!err) memcpy(kept, job.found.data, job.found.size);
    *found = kept;
    *count = err ? 0 : job.found.size / sizeof *kept;
    for (size_t i = 0; i < *count; i++) kept[i].among_others = *count > 1;
    pt_buffer_free(&job.found);
    return err;
}

void pt_feeds_free(pt_feeds *feeds) {
    const pt_feed *held = feeds->held.data;
    for (size_t i = 0; i < feeds->held.size / sizeof *held; i++) pt_spool_free((pt_spool *)held[i].held);
    pt_buffer_free(&feeds->held);
    pt_arena_free(&feeds->memory);
}
