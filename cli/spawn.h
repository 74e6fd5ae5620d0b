/* Starts Stockade's other programs. */
#pragma once

#include <sched.h>
#include <sys/types.h>

#include "base/macros.h"

#define SPAWN_FDS_MAX 8

/* The program leads a new session, and inherits no environment and no signal state. */
struct spawn {
    const char *const *argv; /* the first is the program's path */
    int fds[SPAWN_FDS_MAX];  /* what each of its descriptors is; -1 for closed */
    int fd_count;
    /* As pid 1 of new user and pid namespaces, with the capabilities to make the other kinds. */
    bool in_namespaces;
    /* If set, it is kept off our CPU, and this gets the CPUs that it must allow itself later. */
    cpu_set_t *runs_beside;
    bool dies_with_parent;
    /* If set, the process is a fork, and calls this before it executes the program. */
    void (*lie_dormant)(void);
};

/* The path of one of our programs: beside this one, or where it is installed. Fatal if missing. */
const char *spawn_find_program(const char *name);
/* Has each new process call `step` first. It runs in our memory, and returns 0 or a negative errno.
 */
void spawn_prepare_with(int (*step)(void));
/* Returns the pid once the program has been executed, or at once if it lies dormant; or a negative
 * errno. */
MUST_CHECK pid_t spawn_program(const struct spawn *spawn);
