/* What both ends of pontis_ps.proto share. */
#pragma once

#include "trainer/ps/pontis_ps.pb-c.h"

#define PT_PS_PROTOCOL 1
#define PT_PS_PATH "/pontis.ps.Variables/"
#define PT_LARGEST_PS_MESSAGE ((size_t)1 << 30)
