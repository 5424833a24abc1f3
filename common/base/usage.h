/* What this process takes of the machine. */
#pragma once

#include "common/base/base.h"

/* 0 if the system does not say. */
uint64_t pt_resident_bytes(void);
double pt_cpu_seconds(void);
