/* The system call table as data, and the calls' numbers. */
#pragma once

#include <stdint.h>

#define LINUX_SYSCALL_LIMIT 470
#define LINUX_SYSCALL_ARGS 6

enum {
#define FULL(number, name, ...) LINUX_SYS_##name = (number),
#define PARTIAL FULL
#define ABSENT(number, name) LINUX_SYS_##name = (number),
#include "abi/syscalls.def"
#undef FULL
#undef PARTIAL
#undef ABSENT
};

enum syscall_arg_kind {
    SYSCALL_ARG_NONE,
    SYSCALL_ARG_INT,  /* 32 bits, signed */
    SYSCALL_ARG_LONG, /* 64 bits, signed */
    SYSCALL_ARG_SIZE,
    SYSCALL_ARG_HEX,
    SYSCALL_ARG_MODE,
    SYSCALL_ARG_FD,
    SYSCALL_ARG_SIG,
    SYSCALL_ARG_PTR, /* to a result, or to input whose shape varies */
    SYSCALL_ARG_STR,
    SYSCALL_ARG_IN,  /* IN(size): to a struct that the call reads */
    SYSCALL_ARG_VEC, /* VEC(count_arg, size): to an array that it reads; BUF(count_arg): to bytes */
};

struct syscall_arg_type {
    uint8_t kind, size, count_arg;
};

enum syscall_support {
    SYSCALL_ABSENT,
    SYSCALL_PARTIAL,
    SYSCALL_FULL,
};

struct syscall_info {
    const char *name; /* NULL for a number that Linux does not use */
    enum syscall_support support;
    const char *missing; /* of a partial call */
};

/* Both are indexed by number. The second holds no pointers, so the stub can carry it. */
extern const struct syscall_info syscall_table[LINUX_SYSCALL_LIMIT];
extern const struct syscall_arg_type syscall_arg_types[LINUX_SYSCALL_LIMIT][LINUX_SYSCALL_ARGS];
