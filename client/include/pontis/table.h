/* Tables: named maps from keys to rows of floats, such as embeddings, each with its optimizer. They live on
 * parameter servers or in this process, with the same results. docs/reference/c-api.md has the options, the
 * limits and a complete program. The conventions of <pontis/pontis.h> hold, with these two:
 *
 * Threads.   Any number may share a store and its tables. Close a store after its tables, with no call
 * running. Fork.      A child cannot use a store that it inherited, nor open one on servers if its parent had
 * used any server: both give PONTIS_EINVAL. */
#ifndef PONTIS_TABLE_H
#define PONTIS_TABLE_H

#include <pontis/pontis.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Stores */

typedef struct pontis_table_store pontis_table_store;

/* With "zk_addr" and "zk_path" it waits for the servers there, and after "connect_timeout" gives
 * PONTIS_ETIMEOUT. With neither, or with NULL, it makes an empty store in this process. conf is not kept. */
PONTIS_API pontis_error *pontis_table_store_open(const pontis_conf *conf, pontis_table_store **out);
/* Tables on servers stay there. */
PONTIS_API void pontis_table_store_close(pontis_table_store *store);

/* Settings: "width", which is required, "keys" (integers or ids), "optimizer" (none, sgd, adagrad or adam),
 * "learning_rate", "beta1", "beta2", "eps", "initial_accumulator", "init" (normal, uniform or zero),
 * "init_scale" and "seed". Without an optimizer it is a history table, which starts at zero and takes only
 * assignments. A setting that the table would ignore is refused. */

typedef struct pontis_table_settings pontis_table_settings;

PONTIS_API pontis_error *pontis_table_settings_new(pontis_table_settings **out);
/* An unknown name or a bad value gives PONTIS_EINVAL and leaves the settings unchanged. */
PONTIS_API pontis_error *pontis_table_settings_set(pontis_table_settings *settings, const char *name,
                                                   const char *value);
PONTIS_API void pontis_table_settings_free(pontis_table_settings *settings);

/* Tables. A handle stands for a name and its settings, so it outlasts a load. A name that the store lacks
 * gives PONTIS_ENOTFOUND. A table that has lost rows with a server gives PONTIS_EDATA until it is loaded or
 * dropped. */

typedef struct pontis_table pontis_table;

typedef enum {
    PONTIS_KEYS_INTEGERS = 0, /* `keys` is a const uint64_t * */
    PONTIS_KEYS_IDS = 1,      /* `keys` is a const char *const *, as for pontis_find_nodes() */
} pontis_key_kind;

/* Opens the table if it exists with the same settings, so every rank may call it. Other settings give
 * PONTIS_EMISMATCH, which names the difference. A name has 1 to 111 bytes. */
PONTIS_API pontis_error *pontis_table_create(pontis_table_store *store, const char *name,
                                             const pontis_table_settings *settings, pontis_table **out);
PONTIS_API pontis_error *pontis_table_open(pontis_table_store *store, const char *name, pontis_table **out);
/* Frees the handle. The table stays. */
PONTIS_API void pontis_table_close(pontis_table *table);
PONTIS_API pontis_error *pontis_table_drop(pontis_table_store *store, const char *name);
/* Gives `values`, in byte order: each row is a name and a NUL, so values + offsets[i] is a C string. */
PONTIS_API pontis_error *pontis_table_list(pontis_table_store *store, pontis_result *result);

/* These three ask no server. */
PONTIS_API size_t pontis_table_width(const pontis_table *table);
PONTIS_API pontis_key_kind pontis_table_key_kind(const pontis_table *table);
/* As pontis_table_settings_set() takes it, or NULL if the table has no use for it. It lives as long as the
 * handle. */
PONTIS_API const char *pontis_table_setting(const pontis_table *table, const char *name);
/* How many rows were ever written, and the number of the latest step. Either pointer may be NULL. */
PONTIS_API pontis_error *pontis_table_describe(pontis_table *table, uint64_t *rows, uint64_t *steps);

/* Rows. `values` and `gradients` have `count` rows of `width` floats. A `kind` or `width` that is not the
 * table's, and a number that is not finite, give PONTIS_EINVAL and change no row. */

/* It creates no row: one that was never written reads as it would start. `written`, unless it is NULL, gets
 * 1 for each row that was, and else 0. */
PONTIS_API pontis_error *pontis_table_pull(pontis_table *table, pontis_key_kind kind, const void *keys,
                                           size_t count, size_t width, float *values, uint8_t *written);

#define PONTIS_NEXT_STEP 0

/* One step of the optimizer, after the gradients of a repeated key have been summed. `learning_rate` is NULL
 * for the table's own. Steps count from 1. Callers that each push their own keys of one step name it, and
 * others give PONTIS_NEXT_STEP. A push of no rows is a step too.
 *
 * PONTIS_ERANGE if the step would make some rows infinite: those stay as they were, and the others take it.
 * PONTIS_ELIMIT if keys and gradients take more than 512 MiB, which changes nothing, or if a server is out of
 * memory: its rows then stay as they were, and other servers may have taken the step. */
PONTIS_API pontis_error *pontis_table_push(pontis_table *table, pontis_key_kind kind, const void *keys,
                                           size_t count, size_t width, const float *gradients,
                                           const double *learning_rate, uint64_t step);
/* Sets rows, and leaves the optimizer's state and the steps. The last of a repeated key counts. It has the
 * limits of a push. */
PONTIS_API pontis_error *pontis_table_assign(pontis_table *table, pontis_key_kind kind, const void *keys,
                                             size_t count, size_t width, const float *values);

/* Files, at a path or URL. They hold the settings, the rows, the optimizer's state and the steps, and fit any
 * number of servers. */

/* The table as it was at one moment, while pulls and pushes go on. The file appears whole or not at all. */
PONTIS_API pontis_error *pontis_table_save(pontis_table *table, const char *path);
/* Creates the table `name` from a file, or replaces its rows and steps if it has the file's settings; other
 * settings give PONTIS_EMISMATCH. A damaged file gives PONTIS_EDATA and changes nothing. `out` may be NULL.
 */
PONTIS_API pontis_error *pontis_table_load(pontis_table_store *store, const char *name, const char *path,
                                           pontis_table **out);

#ifdef __cplusplus
}
#endif
#endif
