/* Results that tell the system call loop how to restart a call. A guest never sees them. All other
 * errno values are the host's own. */
#pragma once

#include <errno.h>

#define ERESTARTSYS 512           /* EINTR if a handler without SA_RESTART runs */
#define ERESTARTNOINTR 513        /* always restarted */
#define ERESTARTNOHAND 514        /* EINTR if any handler runs */
#define ERESTART_RESTARTBLOCK 516 /* the same, but resumed through task->restart */
