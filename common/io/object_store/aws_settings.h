/* Where S3 is and who we are there: the standard variables, and behind them the profile in ~/.aws. */
#pragma once

#include "common/io/object_store/credential_process.h"

typedef enum { PT_ADDRESS_AUTO, PT_ADDRESS_PATH, PT_ADDRESS_VIRTUAL } pt_addressing_style;

/* Each text but the region is NULL if it is not set. Without a key, requests are anonymous. */
typedef struct {
    pt_aws_keys keys;
    const char *region, *endpoint, *ca_file;
    pt_addressing_style addressing; /* whether the bucket goes in the path or in the host */
} pt_aws_settings;

/* Read for every request, so that a file whose short-lived keys are renewed keeps working. */
pontis_error *pt_aws_settings_read(pt_arena *memory, pt_aws_settings *out);
