/* A table's settings, by name and as the bytes that files and servers keep. */
#pragma once

#include <pontis/table.h>

#include "common/base/text.h"

#define PT_MAX_TABLE_NAME 111

enum { PT_TABLE_NO_OPTIMIZER, PT_TABLE_SGD, PT_TABLE_ADAGRAD, PT_TABLE_ADAM };
enum { PT_START_NORMAL, PT_START_UNIFORM, PT_START_ZERO };
enum { PT_TABLE_SETTINGS = 11 };

/* A setting that the table has no use for is 0. docs/internals/tables.md has these bytes. */
typedef struct {
    uint64_t width, seed;
    uint32_t keys, optimizer, init, unused;
    double learning_rate, beta1, beta2, eps, initial_accumulator, init_scale;
} pt_table_config;

/* Fills in the defaults, and refuses a setting that would be ignored. */
pontis_error *pt_table_config_of(const pontis_table_settings *settings, pt_table_config *out);
/* From the bytes of a file or a message, which it checks. */
pontis_error *pt_table_config_read(const void *bytes, size_t size, pt_table_config *out);
/* PT_EMISMATCH names the first difference. */
pontis_error *pt_table_config_compare(const char *name, const pt_table_config *has,
                                      const pt_table_config *wanted);

/* PT_TABLE_SETTINGS for an unknown name. */
size_t pt_table_setting_number(const char *name);
/* Empty if the table has no use for it. */
pt_short_text pt_table_setting_text(const pt_table_config *config, size_t number);

/* Of one row: its values, and then the optimizer's state. */
size_t pt_table_row_floats(const pt_table_config *config);
pontis_error *pt_table_check_name(const char *name);
/* Whether the table can take such a push. */
pontis_error *pt_table_check_step(const char *name, const pt_table_config *config, double learning_rate,
                                  uint64_t step);
