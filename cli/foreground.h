/* Puts a command in this process's place: it gets our descriptors, terminal and signals. Serves the
 * supervisor of `run`, and the client of `exec`, through the loop of cli/events.h. */
#pragma once

#include "base/host.h"
#include "cli/sandbox.h"

struct foreground {
    uint32_t preserved_fds;
    bool forces_terminal;
    bool passes_all_signals;   /* that can be caught, and that we do not need ourselves */
    uint64_t max_output_bytes; /* or 0 */
    /* How to reach the command: */
    void (*signal)(int signal, bool whole_group);
    void (*resize)(const struct linux_winsize *size);
    void (*kill)(const struct outcome *outcome);
    void (*freeze)(bool frozen); /* NULL, or called around our own suspension */
};

/* The descriptors for command_create. */
struct streams {
    int fds[HOST_MESSAGE_FDS_MAX];
    size_t count;
};

/* Call first: checks our descriptors, and holds signals back. `foreground` must last. */
void foreground_prepare(const struct foreground *foreground);
/* Fills in the descriptors, the console and the ignored signals of `config`. */
void foreground_open(struct command_config *config, struct streams *streams);
/* Once the command is made: closes `streams`, and starts to relay. Our standard input and output
 * are the command's alone from then on. */
void foreground_start(const struct streams *streams);
/* The command has stopped. If the user is behind it, we stop too, so that their shell takes over.
 */
void foreground_suspend(void);
/* Shows the output that is left and restores the terminal. If the output was cut at its limit,
 * `outcome` says so. */
void foreground_finish(struct outcome *outcome);
