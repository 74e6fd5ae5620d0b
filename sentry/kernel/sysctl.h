/* Numbers under /proc/sys. Each subsystem declares its own, beside the code that obeys them. */
#pragma once

#include "base/macros.h"

struct sysctl {
    const char *path; /* under /proc/sys, such as "fs/pipe-max-size" */
    int64_t *values;
    size_t count;
    int64_t min, max; /* for each value that guest root writes; read-only if both are 0 */
};

/* SYSCTL(pipe_max, .path = "fs/pipe-max-size", .values = &max_size, .count = 1, ...); */
#define SYSCTL(name, ...)                                                                          \
    static const struct sysctl sysctl_##name = {__VA_ARGS__};                                      \
    __attribute__((used, retain,                                                                   \
                   section("sysctls"))) static const struct sysctl *const sysctl_entry_##name =    \
        &sysctl_##name

/* The linker gathers the entries between these. */
extern const struct sysctl *const sysctls_begin[] __asm__("__start_sysctls");
extern const struct sysctl *const sysctls_end[] __asm__("__stop_sysctls");
