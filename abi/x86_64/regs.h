/* A thread's general registers, laid out as PTRACE_GETREGS gives them. */
#pragma once

#include <stdint.h>

struct linux_regs {
    uint64_t r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8, rax, rcx, rdx, rsi, rdi;
    uint64_t orig_rax; /* the system call number, or -1 outside a call */
    uint64_t rip, cs, eflags, rsp, ss, fs_base, gs_base, ds, es, fs, gs;
};

#define LINUX_USER_CS 0x33
#define LINUX_USER32_CS 0x23
#define LINUX_USER_SS 0x2b
#define LINUX_EFLAGS_TF 0x100
#define LINUX_EFLAGS_DF 0x400
#define LINUX_EFLAGS_RF 0x10000
#define LINUX_EFLAGS_AC 0x40000
/* Interrupts enabled, and the bit that is always set. */
#define LINUX_EFLAGS_FIXED 0x202
/* What a program may change: CF, PF, AF, ZF, SF, TF, DF, OF, RF, AC and ID. */
#define LINUX_EFLAGS_USER 0x250dd5
#define LINUX_SYSCALL_INSN_BYTES 2
#define LINUX_RED_ZONE_BYTES 128
/* The end of user memory. */
#define LINUX_TASK_SIZE UINT64_C(0x7ffffffff000)
