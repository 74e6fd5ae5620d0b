/* Requests, events and structs of ptrace. */
#pragma once

#include <stdint.h>

#define LINUX_PTRACE_TRACEME 0
#define LINUX_PTRACE_PEEKTEXT 1
#define LINUX_PTRACE_PEEKDATA 2
#define LINUX_PTRACE_PEEKUSER 3
#define LINUX_PTRACE_POKETEXT 4
#define LINUX_PTRACE_POKEDATA 5
#define LINUX_PTRACE_POKEUSER 6
#define LINUX_PTRACE_CONT 7
#define LINUX_PTRACE_KILL 8
#define LINUX_PTRACE_SINGLESTEP 9
#define LINUX_PTRACE_GETREGS 12
#define LINUX_PTRACE_SETREGS 13
#define LINUX_PTRACE_GETFPREGS 14
#define LINUX_PTRACE_SETFPREGS 15
#define LINUX_PTRACE_ATTACH 16
#define LINUX_PTRACE_DETACH 17
#define LINUX_PTRACE_SYSCALL 24
#define LINUX_PTRACE_SYSEMU 31
#define LINUX_PTRACE_SYSEMU_SINGLESTEP 32
#define LINUX_PTRACE_SETOPTIONS 0x4200
#define LINUX_PTRACE_GETEVENTMSG 0x4201
#define LINUX_PTRACE_GETSIGINFO 0x4202
#define LINUX_PTRACE_SETSIGINFO 0x4203
#define LINUX_PTRACE_GETREGSET 0x4204
#define LINUX_PTRACE_SETREGSET 0x4205
#define LINUX_PTRACE_SEIZE 0x4206
#define LINUX_PTRACE_INTERRUPT 0x4207
#define LINUX_PTRACE_LISTEN 0x4208
#define LINUX_PTRACE_PEEKSIGINFO 0x4209
#define LINUX_PTRACE_GETSIGMASK 0x420a
#define LINUX_PTRACE_SETSIGMASK 0x420b
#define LINUX_PTRACE_GET_SYSCALL_INFO 0x420e

#define LINUX_PTRACE_EVENT_FORK 1
#define LINUX_PTRACE_EVENT_VFORK 2
#define LINUX_PTRACE_EVENT_CLONE 3
#define LINUX_PTRACE_EVENT_EXEC 4
#define LINUX_PTRACE_EVENT_VFORK_DONE 5
#define LINUX_PTRACE_EVENT_EXIT 6
#define LINUX_PTRACE_EVENT_SECCOMP 7
#define LINUX_PTRACE_EVENT_STOP 128

/* The option that asks for an event is 1 << event. */
#define LINUX_PTRACE_O_TRACESYSGOOD 0x1
#define LINUX_PTRACE_O_EXITKILL 0x100000
#define LINUX_PTRACE_O_MASK (0xff | LINUX_PTRACE_O_EXITKILL)

/* The code of a stop at a system call under TRACESYSGOOD, and of a stop at an event. */
#define LINUX_PTRACE_CALL_STOP 0x85
#define LINUX_PTRACE_EVENT_CODE(event, signal) ((event) << 8 | (signal))

/* Kinds of linux_syscall_info; the first two that are not NONE are event messages too. */
#define LINUX_PTRACE_SYSCALL_NONE 0
#define LINUX_PTRACE_SYSCALL_ENTRY 1
#define LINUX_PTRACE_SYSCALL_EXIT 2
#define LINUX_PTRACE_SYSCALL_SECCOMP 3

struct linux_syscall_info {
    uint8_t op, padding[3];
    uint32_t arch;
    uint64_t instruction_pointer, stack_pointer;
    union {
        struct {
            uint64_t number, args[6];
            uint32_t seccomp_data;
        } entry;
        struct {
            int64_t result;
            uint8_t is_error;
        } exit;
    };
};

#define LINUX_PTRACE_PEEKSIGINFO_SHARED 1

struct linux_peeksiginfo_args {
    uint64_t offset;
    uint32_t flags;
    int32_t count;
};

#define LINUX_NT_PRSTATUS 1
#define LINUX_NT_PRFPREG 2
#define LINUX_NT_X86_XSTATE 0x202
