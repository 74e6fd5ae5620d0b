/* Watching and restricting system calls from inside the sandbox: ptrace and seccomp. */
#include "sentry/syscalls/syscalls.h"

SYSCALL(ptrace)
{
    return ptrace_request(task, arg_i64(args, 0), arg_i32(args, 1), arg_addr(args, 2),
                          arg_addr(args, 3));
}

SYSCALL(seccomp)
{
    return seccomp_control(task, arg_u32(args, 0), arg_u32(args, 1), arg_addr(args, 2));
}
