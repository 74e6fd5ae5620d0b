/* A container's life. Its supervisor is the process in the pid file. */
#pragma once

#include "cli/oci/process.h"
#include "cli/oci/record.h"

/* What the supervisor asks of `create`, beside CHILD_IS_READY. */
#define CHILD_WANTS_ID_MAPS 'M'
#define CHILD_WANTS_HOOKS 'H'

struct container {
    struct oci_config config;
    struct options options;
    struct record record;
    struct attachment attachment;
    bool may_pivot;
    int channel; /* between `create` and the supervisor */
    struct command *init;
};

/* container.c: makes this process, a child of `create`, the supervisor. */
_Noreturn void container_supervise(struct container *created);

/* lifecycle.c. Both take a locked record. */
void container_start(struct record *record, const struct oci_config *config);
/* Kills what is left of it, removes it, and runs its poststop hooks. */
void container_destroy(const struct record *record, const struct oci_config *config);

/* exec.c: runs the startContainer hooks, inside the sandbox. Returns NULL, or what failed. */
const char *container_run_start_hooks(const struct record *record, const struct oci_config *config);
