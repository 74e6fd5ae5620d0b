/* What the supervisor tells the sentry about its sandbox. Only the limits change later. */
#pragma once

#include "abi/resource.h"
#include "abi/seccomp.h"
#include "base/macros.h"

enum mount_kind {
    MOUNT_HOST_READ,  /* a gofer tree, read-only */
    MOUNT_HOST_WRITE, /* a gofer tree, written through */
    MOUNT_HOST_COW,   /* a gofer tree under an overlay */
    MOUNT_TMPFS,
    MOUNT_PROC,
    MOUNT_SYS,
    MOUNT_DEV, /* with pts, shm and mqueue under it */
    MOUNT_DEVPTS,
    MOUNT_MQUEUE,
    MOUNT_CGROUP,
    MOUNT_DEVICE, /* one of the sentry's own, whose number is `tree` */
    /* These two do nothing where nothing is; but a mask whose `mode` has a type is made anyway. */
    MOUNT_MASK,
    MOUNT_READ_ONLY,
    /* Not mounts, but entries made in the tree so far, in memory only: */
    MOUNT_MAKE_DIRECTORY,
    MOUNT_MAKE_FILE,
    MOUNT_MAKE_SYMLINK,
    MOUNT_MAKE_SOCKET, /* leads to the host Unix socket that egress knows by the index `tree` */
};

/* Applied in order; the first is "/". Missing mount points and their parents are made in memory. */
struct mount_config {
    enum mount_kind kind;
    const char *path;        /* absolute, in the guest */
    uint32_t tree;           /* host kinds: the gofer's index of the tree, a directory or a file */
    uint32_t mode, uid, gid; /* of a tmpfs root or a made entry */
    uint64_t size;           /* tmpfs: its limit in bytes, or 0 for the sandbox's */
    const char *content;     /* a made file's text, or a made link's target */
    uint32_t flags;          /* MS_NOSUID, MS_NODEV and MS_NOEXEC */
    bool copies_up;          /* a tmpfs that starts with a copy of what it covers */
    bool read_only;          /* becomes read-only once all entries are applied */
    bool is_project;         /* the user is told if changes to it are dropped */
    bool is_cache;           /* it is all that its volume holds, wherever it is mounted */
    uint32_t volume; /* copy-on-write or tmpfs: 1 + the gofer's index of where it is stored, or 0 */
};

/* Which limits the user gave, rather than leaving them to the default. */
enum limit_flag {
    LIMIT_MEMORY_ASKED = 1 << 0,
    LIMIT_DISK_ASKED = 1 << 1,
    LIMIT_CPU_ASKED = 1 << 2, /* on CPU time, or a share that is less than all */
};

struct seccomp_program {
    const struct linux_bpf_insn *steps;
    size_t length; /* 0 for none */
};

struct sandbox_config {
    const char *const *argv, *const *envp; /* NULL-terminated */
    const char *cwd, *hostname;
    uint32_t uid, gid, umask;
    const uint32_t *groups;
    size_t group_count;
    uint32_t host_uid, host_gid; /* the user who runs the sandbox */
    uint64_t ignored_signals;    /* as the command inherits them, as under nohup */
    const struct mount_config *mounts;
    size_t mount_count;
    uint64_t memory_bytes; /* what /proc/meminfo and sysinfo report */
    uint64_t disk_bytes;   /* all tmpfs and overlay data together */
    uint32_t pids_limit;   /* processes and threads together */
    uint32_t limit_flags;
    uint64_t milli_cpus, io_rate_bytes;              /* 0 for no limit */
    struct linux_rlimit rlimits[LINUX_RLIM_NLIMITS]; /* of the first process */
    struct seccomp_program seccomp;                  /* that each command starts with */
    const char *const
        *sysctls;      /* a path under /proc/sys, its text, and so on until NULL; or NULL */
    bool keeps_owners; /* host files have their real owners, as in a container */
    bool has_egress;
    bool shares_network; /* egress is in a container's namespace, where all ports are real */
    bool strace;
    bool no_patch; /* leave system call sites as they are */
};

const struct sandbox_config *sandbox_config(void);
