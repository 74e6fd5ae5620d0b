/* Seccomp filters for tests. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include "children.h"

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(verdict) BPF_STMT(BPF_RET | BPF_K, (verdict))
/* INSTALL(flags, instructions...) */
#define INSTALL(flags, ...)                                                                        \
    install_filter(flags, (struct sock_filter[]){__VA_ARGS__},                                     \
                   sizeof((struct sock_filter[]){__VA_ARGS__}) / sizeof(struct sock_filter))

static inline long install_filter(unsigned flags, struct sock_filter *program, size_t length)
{
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    struct sock_fprog header = {.len = (unsigned short)length, .filter = program};
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &header);
}

/* Gives getppid this verdict, and allows all else. */
static inline long filter_getppid(unsigned flags, uint32_t verdict)
{
    return INSTALL(flags, LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, 1),
                   RETURN(verdict), RETURN(SECCOMP_RET_ALLOW));
}
