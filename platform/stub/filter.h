/* The guest's filter: a prologue that knows where the stub is, then the compiled table. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

#include "platform/stub/mailbox.h"

#define GUEST_PROLOGUE_LENGTH 16
#define GUEST_FILTER_MAX 1024

/* What the zygote finds in its mailbox's `data`. */
struct stub_boot {
    struct stub_settings settings;
    uint16_t filter_length;
    struct sock_filter filter[GUEST_FILTER_MAX]; /* with room left for the prologue */
};

#define FILTER_LOAD(field, half)                                                                   \
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field) + 4 * (half))

/* The two tests that libseccomp cannot express.
 *
 * A call made outside [start, end) traps. That routes calls and is no wall: a guest can jump into
 * the stub. And mremap's old length must be neither 0 nor so large that it rounds to 0, which would
 * copy a shared mapping, past the size that the sentry granted. */
static inline void guest_filter_prologue(struct sock_filter *code, uint64_t start, uint64_t end)
{
    const struct sock_filter prologue[GUEST_PROLOGUE_LENGTH] = {
        FILTER_LOAD(instruction_pointer, 1),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, start >> 32, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, end >> 32, 0, 3),
        FILTER_LOAD(instruction_pointer, 0),
        BPF_STMT(BPF_ALU | BPF_SUB | BPF_K, (uint32_t)start),
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, end - start, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),

        FILTER_LOAD(nr, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mremap, 0, 7),
        FILTER_LOAD(args[1], 1),
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, LINUX_TASK_SIZE >> 32, 4, 0),
        BPF_STMT(BPF_MISC | BPF_TAX, 0),
        FILTER_LOAD(args[1], 0),
        BPF_STMT(BPF_ALU | BPF_OR | BPF_X, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
    };
    for (size_t i = 0; i < GUEST_PROLOGUE_LENGTH; i++)
        code[i] = prologue[i];
}
