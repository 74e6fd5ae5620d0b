/* One sandbox, from its start to its end. A process runs at most one. */
#pragma once

#include <sys/types.h>

#include "cli/policy/policy.h"

#define EXIT_LIMIT_REACHED 124

struct sandbox {
    struct policy policy;
    pid_t sentry, gofer, egress;               /* 0 while there is none */
    int control, pidfd_channel, gofer_control; /* our ends */
    int egress_control;                        /* -1 without a network */
};

/* How each part ended. */
struct wait_statuses {
    int sentry, gofer, egress;
};

/* launch.c: starts the sandbox's processes, and sends the guest on its way. Our standard input and
 * output become the guest's alone. Whatever ends this process from then on ends them too. */
struct sandbox *sandbox_launch(const struct options *options, uint64_t ignored_signals);
/* Kills whatever is left, and returns when it is gone. With `drain`, egress first gets a
 * moment to deliver what the guest has sent. */
struct wait_statuses sandbox_destroy(bool drain);
/* Tells the user that `part` ended with the wait status `status`. */
void explain_loss(const char *part, int status);

/* supervise.c: runs the sandbox that `options` describe, and returns the status to exit with.
 * `facts` gets the sentry's run_fact bits. */
int sandbox_run(const struct options *options, uint32_t *facts);
