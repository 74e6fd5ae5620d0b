/* One sandbox, from its start to its end. A process runs at most one. */
#pragma once

#include <sys/types.h>

#include "cli/policy/policy.h"

#define EXIT_LIMIT_REACHED 124

struct sandbox {
    struct policy policy;
    pid_t sentry, gofer;                       /* 0 while there is none */
    int control, pidfd_channel, gofer_control; /* our ends */
};

/* launch.c: starts the sentry and the gofer, and sends the guest on its way. Our standard input and
 * output become the guest's alone. Whatever ends this process from then on ends them too. */
struct sandbox *sandbox_launch(const struct options *options, uint64_t ignored_signals);
/* Kills whatever is left, and returns when it is gone, with the wait statuses of both. */
void sandbox_destroy(int *sentry_status, int *gofer_status);

/* supervise.c: runs the sandbox that `options` describe, and returns the status to exit with.
 * `facts` gets the sentry's run_fact bits. */
int sandbox_run(const struct options *options, uint32_t *facts);
