/* The rungs of the confinement ladder, each applied to the calling process. Call them while it has
 * one thread, in the order below. All return 0 or a negative errno unless they say otherwise. */
#pragma once

#include <linux/filter.h>

#include "base/filter.h"

/* Maps `uid` and `gid` to themselves in a user namespace that the caller has just entered. */
MUST_CHECK int confine_map_ids(uint32_t uid, uint32_t gid);
/* Enters a new user namespace with the caller's ids mapped to themselves, and the namespaces in
 * `flags` (CLONE_NEW*). Call it while the process is still dumpable. */
MUST_CHECK int confine_unshare(int flags);
/* Makes an empty read-only directory the root. Needs a mount namespace of the caller's own. */
MUST_CHECK int confine_empty_root(void);

/* Sets no_new_privs, and drops every capability for good. */
MUST_CHECK int confine_drop_privileges(void);
/* The same, but for the capabilities whose bits are given, which it must have. */
MUST_CHECK int confine_keep_only(uint32_t capabilities);

#define LANDLOCK_ABI_RENAMES 2 /* from here on, links and renames may cross directories */
#define LANDLOCK_ABI_SCOPES 6  /* from here on, signals can be kept inside the domain */
/* The host's Landlock version; 0 if it has none. */
int confine_landlock_abi(void);

enum confine_access {
    CONFINE_EXECUTE, /* read and execute */
    CONFINE_READ,    /* read files and list directories */
    CONFINE_WRITE,   /* that, and change anything; but make no device */
};

struct confine_grant {
    int fd; /* a file, or a directory for all beneath it; borrowed; O_PATH will do */
    enum confine_access access;
};

/* Denies all that Landlock can deny but `grants`: files, TCP, abstract sockets and, if
 * `scope_signals`, signals to outside processes. Needs no_new_privs. -ENOSYS without Landlock. */
MUST_CHECK int confine_landlock(const struct confine_grant *grants, size_t count,
                                bool scope_signals);
/* The same, with signals scoped, for a process that must go on making TCP connections. */
MUST_CHECK int confine_landlock_with_tcp(const struct confine_grant *grants, size_t count);

/* A compiled table. add_host_filter(TARGET NAME SOURCE) in CMake compiles `NAME_host_rules` into
 * `const struct filter_program NAME_host_filters[FILTER_VARIANTS]`, which is indexed by the
 * host_rule_when bits that hold. Index 0 has the unconditional rules only. */
struct filter_program {
    const struct sock_filter *code;
    uint16_t length;
};
#define FILTER_VARIANTS 32

/* Installs `program` with seccomp(2)'s `flags`, and returns the listener if they ask for one. Needs
 * no_new_privs. */
MUST_CHECK int confine_install_filter(const struct filter_program *program, unsigned flags);
