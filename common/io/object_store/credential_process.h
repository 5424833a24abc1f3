/* An AWS profile's credential_process: a command that prints keys as JSON. Threads: any number at once. */
#pragma once

#include "common/base/arena.h"
#include "common/base/error.h"

typedef struct {
    const char *id, *secret, *token;
} pt_aws_keys;

/* The keys are kept, and the command is run again some time before they expire. */
pontis_error *pt_credential_process_keys(const char *command, pt_arena *memory, pt_aws_keys *out);
