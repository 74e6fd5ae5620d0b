/* What a signal handler finds on its stack, and the XSAVE image that goes with it. */
#pragma once

#include "abi/signal.h"

struct linux_sigcontext {
    uint64_t r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp, rip;
    uint64_t eflags;
    uint16_t cs, gs, fs, ss;
    uint64_t error, trapno, old_mask, cr2;
    uint64_t fpu; /* the address of the image, or 0 */
    uint64_t reserved[8];
};

/* UC_FP_XSTATE, UC_SIGCONTEXT_SS and UC_STRICT_RESTORE_SS. */
#define LINUX_UC_FLAGS 0x7

struct linux_ucontext {
    uint64_t flags, link;
    struct linux_stack stack;
    struct linux_sigcontext regs;
    uint64_t mask;
};

struct linux_sigframe {
    uint64_t return_address;
    struct linux_ucontext context;
    struct linux_siginfo info;
};

#define LINUX_TRAPNO_PAGE_FAULT 14

#define LINUX_XSAVE_ALIGN 64
#define LINUX_FXSAVE_BYTES 512
#define LINUX_XFEATURES_LEGACY 0x3 /* x87 and SSE, which the first 512 bytes hold */
#define LINUX_FP_XSTATE_MAGIC1 0x46505853U
#define LINUX_FP_XSTATE_MAGIC2 0x46505845U /* follows the image */

/* The bytes of an image that the processor leaves to software. */
struct linux_xsave_note {
    uint32_t magic1, extended_size;
    uint64_t features;
    uint32_t size, padding[7];
};

/* How every image starts. */
struct linux_xsave {
    uint8_t legacy[464];
    union {
        struct linux_xsave_note note; /* in a signal frame */
        uint64_t enabled_features;    /* for a tracer */
    };
    uint64_t features_present, header_rest[7];
};
