/* Comes before each of egress's sources, so that all of their host calls go to network.c. */
#pragma once

#include "base/host.h"

int64_t fake_call(int64_t number, int64_t a, int64_t b, int64_t c, int64_t d, int64_t e, int64_t f);
#define syscall_insn fake_call
