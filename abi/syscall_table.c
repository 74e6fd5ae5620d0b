/* Each call's name and support level. */
#include "abi/syscall_table.h"

#define FULL(number, call, ...) [number] = {.name = #call, .support = SYSCALL_FULL},
#define PARTIAL(number, call, text, ...)                                                           \
    [number] = {.name = #call, .support = SYSCALL_PARTIAL, .missing = (text)},
#define ABSENT(number, call) [number] = {.name = #call, .support = SYSCALL_ABSENT},

const struct syscall_info syscall_table[LINUX_SYSCALL_LIMIT] = {
#include "abi/syscalls.def"
};
