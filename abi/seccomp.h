/* Seccomp, and the classic BPF that its filters are written in. */
#pragma once

#include <stdint.h>

#define LINUX_SECCOMP_MODE_STRICT 1
#define LINUX_SECCOMP_MODE_FILTER 2

#define LINUX_SECCOMP_SET_MODE_STRICT 0
#define LINUX_SECCOMP_SET_MODE_FILTER 1
#define LINUX_SECCOMP_GET_ACTION_AVAIL 2

#define LINUX_SECCOMP_FLAG_TSYNC 0x1
#define LINUX_SECCOMP_FLAG_LOG 0x2
#define LINUX_SECCOMP_FLAG_SPEC_ALLOW 0x4
#define LINUX_SECCOMP_FLAG_TSYNC_ESRCH 0x10

/* As signed numbers, the lower action wins. */
#define LINUX_SECCOMP_RET_KILL_PROCESS 0x80000000U
#define LINUX_SECCOMP_RET_KILL_THREAD 0x0U
#define LINUX_SECCOMP_RET_TRAP 0x30000U
#define LINUX_SECCOMP_RET_ERRNO 0x50000U
#define LINUX_SECCOMP_RET_USER_NOTIF 0x7fc00000U
#define LINUX_SECCOMP_RET_TRACE 0x7ff00000U
#define LINUX_SECCOMP_RET_LOG 0x7ffc0000U
#define LINUX_SECCOMP_RET_ALLOW 0x7fff0000U
#define LINUX_SECCOMP_RET_ACTION 0xffff0000U
#define LINUX_SECCOMP_RET_DATA 0xffffU

struct linux_seccomp_data {
    int32_t number;
    uint32_t arch;
    uint64_t instruction_pointer, args[6];
};

struct linux_bpf_insn {
    uint16_t code;
    uint8_t if_true, if_false;
    uint32_t k;
};

struct linux_bpf_program {
    uint16_t length;
    uint64_t insns;
};

#define LINUX_BPF_MAXINSNS 4096
#define LINUX_BPF_MEMWORDS 16

/* An instruction's code is a class, with a mode or an operation and a source. */
#define LINUX_BPF_CLASS_MASK 0x07
#define LINUX_BPF_LD 0x00
#define LINUX_BPF_LDX 0x01
#define LINUX_BPF_ST 0x02
#define LINUX_BPF_STX 0x03
#define LINUX_BPF_ALU 0x04
#define LINUX_BPF_JMP 0x05
#define LINUX_BPF_RET 0x06
#define LINUX_BPF_MISC 0x07

#define LINUX_BPF_IMM 0x00
#define LINUX_BPF_ABS 0x20
#define LINUX_BPF_MEM 0x60
#define LINUX_BPF_LEN 0x80

#define LINUX_BPF_OP_MASK 0xf0
#define LINUX_BPF_ADD 0x00
#define LINUX_BPF_SUB 0x10
#define LINUX_BPF_MUL 0x20
#define LINUX_BPF_DIV 0x30
#define LINUX_BPF_OR 0x40
#define LINUX_BPF_AND 0x50
#define LINUX_BPF_LSH 0x60
#define LINUX_BPF_RSH 0x70
#define LINUX_BPF_NEG 0x80
#define LINUX_BPF_XOR 0xa0
#define LINUX_BPF_JA 0x00
#define LINUX_BPF_JEQ 0x10
#define LINUX_BPF_JGT 0x20
#define LINUX_BPF_JGE 0x30
#define LINUX_BPF_JSET 0x40
#define LINUX_BPF_TAX 0x00
#define LINUX_BPF_TXA 0x80

#define LINUX_BPF_X 0x08
#define LINUX_BPF_A 0x10
