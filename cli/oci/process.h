/* What a container's first process and those of `exec` have in common: their descriptors, their
 * settings, and the host process that stands for each. Failures end the process. */
#pragma once

#include "cli/command.h"
#include "cli/oci/config.h"

/* attachment.c: how `create`, `run` and `exec` were asked to attach it. */
struct attachment {
    const char *console_socket, *pid_file;
    uint32_t preserved_fds;
    bool is_detached;
    int terminal; /* the host terminal that was made for it, or -1 */
};

/* Call before opening anything, with the value of --preserve-fds or NULL. Checks the descriptors
 * that the process gets, and closes the others. */
void attachment_keep_descriptors(struct attachment *attachment, const char *preserved);
void attachment_check(const struct attachment *attachment, const struct oci_process *process);
/* Makes a terminal if there is a console socket, and sends its master there. */
void attachment_open_terminal(struct attachment *attachment, const struct oci_process *process);
/* In the process that stays: leaves the caller's session if detached, and takes the terminal. */
void attachment_take(struct attachment *attachment);
/* Call after foreground_open. */
void attachment_adjust(const struct attachment *attachment, struct command_config *config);

/* process.c. `root` is the container's root directory, where HOME is looked up if the process has
 * none. */
struct command_config process_command(const struct oci_process *process, int root);
/* Why it did not start, in the words that engines look for. */
const char *process_failure(const struct command_config *config, enum command_step step, int error);

/* child.c. A process that stays behind tells its parent how it fares, over a SOCK_SEQPACKET
 * channel: errors as messages.h has it, and single bytes. */
#define CHILD_IS_READY 'R'
/* Forks. The child gets 0, and sends its errors to the parent from then on. With `as_init` it is
 * pid 1 of a new pid namespace, if we may make one. */
pid_t child_start(int *channel, bool as_init);
/* Says `what`, and waits for the parent's answer. Exits if the parent has gone. */
void child_ask(int channel, char what);
/* In the parent: what the child says next. If it has failed, reports that and ends the process. */
char child_hear(int channel, const char *failure_prefix);
void child_answer(int channel);
