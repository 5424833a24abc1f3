/* Files at local paths, or at URLs of S3 or HDFS. It offers only what an object store can do: ranged reads,
 * sequential writes and one atomic publish. So every format that is built on it works on any store.
 * Every change that it makes obeys fence.h. */
#pragma once

#include <limits.h>

#include "common/base/text.h"
#include "common/io/object_store/url.h"
#include "common/json/json.h"

typedef struct pt_input pt_input;
typedef struct pt_output pt_output;

/* A path or URL, held by value. One that is too long is cut to a byte more than the system allows, so every
 * use of it fails with "File name too long" and none reaches another file. */
typedef struct {
    char text[PATH_MAX + 1];
} pt_path;

pt_path pt_path_of(const char *text);
/* "folder/name" */
pt_path pt_path_join(const char *folder, const char *name);
/* One spelling for all that name a folder, and the same for the folder that holds it. Each is empty if a
 * local folder is not there. */
pt_path pt_path_resolve(const char *folder);
pt_path pt_path_parent(const char *folder);

/* Regular files only. Threads: reads may overlap. */
pontis_error *pt_input_open(const char *path, pt_input **out);
uint64_t pt_input_size(const pt_input *input);
/* Reads exactly `bytes`, or fails. */
pontis_error *pt_input_read(const pt_input *input, uint64_t offset, void *into, size_t bytes);
/* Maps the whole file, read-only, until it is closed. For a URL it is a copy in the temporary folder. */
pontis_error *pt_input_map(pt_input *input, const void **out);
void pt_input_close(pt_input *input);

/* Replaces the contents of `out` with the file's, followed by a NUL that `size` does not count. */
pontis_error *pt_file_read(const char *path, size_t most_bytes, pt_buffer *out);

/* Nothing appears at `path` until it is published, and then all of it, durably, replacing what was there. For
 * a URL it waits in the temporary folder until then. A local one can be written to afterwards, as a log. */
pontis_error *pt_output_create(const char *path, pt_output **out);
pontis_error *pt_output_write(pt_output *output, const void *data, size_t bytes);
pontis_error *pt_output_publish(pt_output *output);
/* Discards the output unless it was published. */
void pt_output_close(pt_output *output);

/* Create, write and publish in one. */
pontis_error *pt_file_write(const char *path, const void *data, size_t bytes);

/* A small JSON document as a whole file. Writing finishes the document; reading gives NULL if there is no
 * file. */
pontis_error *pt_json_file_write(pt_json_writer *json, const char *path);
pontis_error *pt_json_file_read(const char *path, yajl_val *out);

/* Publishes at `to` what is at `from`. Where it can the two share their bytes, so neither is to be
 * changed. */
pontis_error *pt_file_copy(const char *from, const char *to);

/* $TMPDIR, or /tmp. */
const char *pt_temporary_folder(void);
/* A local file for reading and writing. It has no name, so not even SIGKILL leaves it behind. */
pontis_error *pt_temporary_file_open(const char *folder, int *fd);
/* Writes all of it. `path` is for the error. */
pontis_error *pt_fd_write(int fd, const void *data, size_t bytes, const char *path);

typedef enum { PT_PATH_ABSENT, PT_PATH_FILE, PT_PATH_FOLDER } pt_path_kind;

/* Leaves a failure in *err and gives PT_PATH_ABSENT. If *err already has one, it does not look. */
pt_path_kind pt_path_inspect(const char *path, pontis_error **err);
/* Removes a file or an empty folder. One that is absent is no error. */
pontis_error *pt_path_remove(const char *path);
/* Makes the folder and its parents, where absent. */
pontis_error *pt_folder_make(const char *path);
/* Locks a folder: keeps other Pontis processes from writing to it until the claim, or this process, ends.
 * Fails at once if one has it, unless both claims are shared. A store without locks grants every claim. */
typedef struct pt_claim pt_claim;
pontis_error *pt_folder_claim(const char *path, bool shared, pt_claim **out);
void pt_claim_release(pt_claim *claim);
/* Calls `visit` with each name in the folder, in byte order, until it fails. */
pontis_error *pt_folder_list(const char *path, pt_text_visitor *visit, void *context);
