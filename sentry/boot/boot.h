/* The steps of the sentry's start. A step that fails tells the user why and ends the process. */
#pragma once

#include "platform/platform.h"
#include "sentry/control.h"
#include "sentry/fs/host/host.h"

/* What came with CONTROL_START. */
struct boot {
    const struct boot_config *config;
    int gofer, stub, egress;
};

/* control.c */
void control_receive_start(struct boot *boot);
/* Serves the supervisor's messages from now on. */
void control_listen(void);
void control_tell(const struct control_message *message);
/* Maps a packed configuration, and closes `memfd`. Returns the struct, or NULL without memory. */
const void *control_unpack(int memfd, size_t *size);
void control_unmap(const void *unpacked, size_t size);
int control_open_pidfd(int host_pid);

/* ladder.c, in this order. The first two return the run_fact bits that they make true. */
uint32_t ladder_enter_namespaces(void);
uint32_t ladder_restrict(uint32_t facts, int stub);
void ladder_install_filter(uint32_t facts, enum platform_kind platform);

/* crash.c: from now on, a fault, a failed assertion or a refused host call prints a report. */
void crash_reports_enable(void);

struct process;
struct task;

/* init.c: makes the built-in process, which builds the guest's tree and in the end finishes the
 * sandbox. `facts` go back to the supervisor then. */
void init_start(uint32_t facts);
/* Gives the task its `fs`, at the root, once the tree is built. Blocks. */
MUST_CHECK int init_enter_tree(struct task *task);
/* Has the sandbox finish. Unless `patience_ms` is negative, the guest's processes are ended first.
 */
void init_finish(int32_t patience_ms);
/* Sends `signal` to each process of a command, or of all commands if `id` is 0. Returns whether
 * there was one that had not ended. Signal 0 only asks. */
bool init_signal_command(uint32_t id, int signal);
/* Blocks until they have ended, or the deadline has come. */
void init_await_command(uint32_t id, int64_t deadline_ns);

/* command.c: serves CONTROL_RUN, and takes the descriptors. */
void command_run(uint32_t id, bool is_main, const int *fds, size_t fd_count);
/* Serves the other messages that are about a command. */
void command_obey(const struct control_message *message);

/* program.c: finds and executes the command's program, as execvp does. Blocks. */
MUST_CHECK int program_execute(struct task *task, const struct command_config *config);

/* store.c: serves CONTROL_STORE; and writes the stored files for the last time, which blocks. */
void store_obey(const struct control_message *message);
void store_finish(void);

/* processes.c: serves CONTROL_LIST, and takes the descriptor. */
void processes_list(int memfd, int32_t tag);
