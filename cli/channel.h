/* The SOCK_SEQPACKET channels between the supervisor and the sandbox's processes. */
#pragma once

#include "base/macros.h"

/* Returns the far end. Failure ends the process. */
int channel_make(int *own);
/* As host_receive, with no descriptors and no waiting. */
MUST_CHECK int64_t channel_receive(int channel, void *bytes, size_t capacity);
