/* Each call's argument types. */
#include "abi/syscall_table.h"

/* clang-format off */
#define NONE {.kind = SYSCALL_ARG_NONE}
#define INT {.kind = SYSCALL_ARG_INT}
#define LONG {.kind = SYSCALL_ARG_LONG}
#define SIZE {.kind = SYSCALL_ARG_SIZE}
#define HEX {.kind = SYSCALL_ARG_HEX}
#define MODE {.kind = SYSCALL_ARG_MODE}
#define FD {.kind = SYSCALL_ARG_FD}
#define SIG {.kind = SYSCALL_ARG_SIG}
#define PTR {.kind = SYSCALL_ARG_PTR}
#define STR {.kind = SYSCALL_ARG_STR}
#define IN(bytes) {.kind = SYSCALL_ARG_IN, .size = (bytes)}
#define VEC(arg, bytes) {.kind = SYSCALL_ARG_VEC, .size = (bytes), .count_arg = (arg)}
#define BUF(arg) VEC(arg, 1)
/* clang-format on */

#define FULL(number, call, ...) [number] = {__VA_ARGS__},
#define PARTIAL(number, call, text, ...) [number] = {__VA_ARGS__},
#define ABSENT(number, call)

const struct syscall_arg_type syscall_arg_types[LINUX_SYSCALL_LIMIT][LINUX_SYSCALL_ARGS] = {
#include "abi/syscalls.def"
};
