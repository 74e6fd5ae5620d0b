/* What the rest of the kernel needs from terminals. */
#pragma once

#include "sentry/vfs/file.h"

struct process;

/* Call when a session leader whose session has a terminal exits: hangs it up. */
void tty_leader_exited(struct process *leader);
