/* Host system call filters, as tables. A call passes if all conditions of one entry hold; any other
 * call kills the process. Name what is allowed, never what is refused: seccomp compares 64 bits,
 * while the host ignores the upper half of an int, so a "not equal" test can be dodged.
 *
 * The tables are compiled by libseccomp at build time and printed by `stockade syscalls`. */
#pragma once

#include <sys/syscall.h>

#include "base/macros.h"

/* Holds if (argument & mask) == value. A zero mask is no condition. */
struct host_rule_arg {
    unsigned index;
    uint64_t mask, value;
};

/* clang-format off */
#define ARG_IS(n, wanted) {.index = (n), .mask = UINT64_MAX, .value = (uint64_t)(wanted)}
#define ARG_ONLY_BITS(n, bits) {.index = (n), .mask = ~(uint64_t)(bits), .value = 0}
#define ARG_MASKED(n, bits, wanted) {.index = (n), .mask = (bits), .value = (wanted)}
/* clang-format on */
#define HOST_CALL(call) .number = SYS_##call, .name = #call

enum host_rule_action {
    HOST_RULE_ALLOW,
    HOST_RULE_ENOSYS, /* fails, so that libc falls back */
};

/* A table compiles to one program for each combination of these. */
enum host_rule_when {
    WHEN_SECCOMP = 1 << 0,          /* on the seccomp platform */
    WHEN_PTRACE = 1 << 1,           /* on the ptrace platform */
    WHEN_SIGNALS_SCOPED = 1 << 2,   /* a pid namespace or Landlock keeps signals in the sandbox */
    WHEN_SIGNALS_UNSCOPED = 1 << 3, /* neither does */
    WHEN_CONTAINER = 1 << 4,
};

struct host_rule {
    int number;
    const char *name; /* NULL ends the table */
    struct host_rule_arg args[4];
    enum host_rule_action action;
    unsigned when; /* all of these must hold; 0 for always */
    const char *why;
};

/* What a sanitizer build lets each of our processes call besides. No guest gets any of it. */
/* clang-format off */
#ifdef STOCKADE_SANITIZE
#define SANITIZER_RULE(call, ...) \
    {.number = SYS_##call, .name = #call, .why = "only in a sanitizer build", __VA_ARGS__},
#define SANITIZER_HOST_RULES \
    SANITIZER_RULE(write, .args = {ARG_IS(0, 2)}) \
    SANITIZER_RULE(open, .action = HOST_RULE_ENOSYS) \
    SANITIZER_RULE(getpid) SANITIZER_RULE(gettid) SANITIZER_RULE(sched_yield) \
    SANITIZER_RULE(sched_getaffinity) SANITIZER_RULE(sigaltstack) SANITIZER_RULE(sysinfo) \
    SANITIZER_RULE(fstat) SANITIZER_RULE(getsockopt) SANITIZER_RULE(clock_gettime) \
    SANITIZER_RULE(madvise, .args = {ARG_IS(2, MADV_DONTNEED)}) \
    SANITIZER_RULE(madvise, .args = {ARG_IS(2, MADV_NOHUGEPAGE)}) \
    SANITIZER_RULE(madvise, .args = {ARG_IS(2, MADV_DONTDUMP)})
#else
#define SANITIZER_HOST_RULES
#endif
/* clang-format on */
