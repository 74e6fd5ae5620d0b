/* Flags and structs of clone, wait and process descriptors. */
#pragma once

#include <stdint.h>

#define LINUX_CSIGNAL 0xff
#define LINUX_CLONE_NEWTIME 0x80
#define LINUX_CLONE_VM 0x100
#define LINUX_CLONE_FS 0x200
#define LINUX_CLONE_FILES 0x400
#define LINUX_CLONE_SIGHAND 0x800
#define LINUX_CLONE_PIDFD 0x1000
#define LINUX_CLONE_PTRACE 0x2000
#define LINUX_CLONE_VFORK 0x4000
#define LINUX_CLONE_PARENT 0x8000
#define LINUX_CLONE_THREAD 0x10000
#define LINUX_CLONE_NEWNS 0x20000
#define LINUX_CLONE_SYSVSEM 0x40000
#define LINUX_CLONE_SETTLS 0x80000
#define LINUX_CLONE_PARENT_SETTID 0x100000
#define LINUX_CLONE_CHILD_CLEARTID 0x200000
#define LINUX_CLONE_DETACHED 0x400000
#define LINUX_CLONE_UNTRACED 0x800000
#define LINUX_CLONE_CHILD_SETTID 0x1000000
#define LINUX_CLONE_NEWCGROUP 0x2000000
#define LINUX_CLONE_NEWUTS 0x4000000
#define LINUX_CLONE_NEWIPC 0x8000000
#define LINUX_CLONE_NEWUSER 0x10000000
#define LINUX_CLONE_NEWPID 0x20000000
#define LINUX_CLONE_NEWNET 0x40000000
#define LINUX_CLONE_CLEAR_SIGHAND UINT64_C(0x100000000)
#define LINUX_CLONE_INTO_CGROUP UINT64_C(0x200000000)

#define LINUX_CLONE_ARGS_SIZE_VER0 64

struct linux_clone_args {
    uint64_t flags, pidfd, child_tid, parent_tid, exit_signal, stack, stack_size, tls;
    uint64_t set_tid, set_tid_size, cgroup;
};

#define LINUX_WNOHANG 0x1
#define LINUX_WSTOPPED 0x2
#define LINUX_WEXITED 0x4
#define LINUX_WCONTINUED 0x8
#define LINUX_WNOWAIT 0x1000000
#define LINUX_WNOTHREAD 0x20000000
#define LINUX_WALL 0x40000000
#define LINUX_WCLONE 0x80000000

#define LINUX_P_ALL 0
#define LINUX_P_PID 1
#define LINUX_P_PGID 2
#define LINUX_P_PIDFD 3

/* Wait statuses. That of a death by signal is the signal's number. */
#define LINUX_STATUS_EXITED(code) (((code)&0xff) << 8)
#define LINUX_STATUS_STOPPED(code) ((code) << 8 | 0x7f)
#define LINUX_STATUS_CONTINUED 0xffff
#define LINUX_STATUS_SIGNAL_MASK 0x7f
