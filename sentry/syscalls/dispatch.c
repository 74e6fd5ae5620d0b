/* From a system call's number to its handler. */
#include "sentry/audit/audit.h"
#include "sentry/config.h"
#include "sentry/syscalls/strace.h"

#define FULL(number, name, ...) [number] = sys_##name,
#define PARTIAL FULL
#define ABSENT(number, name)
static int64_t (*const handlers[LINUX_SYSCALL_LIMIT])(struct task *,
                                                      const struct syscall_args *) = {
#include "abi/syscalls.def"
};

int64_t syscall_dispatch(struct task *task)
{
    const struct linux_regs *regs = platform_regs(task->thread);
    const struct syscall_args args = {
        {regs->rdi, regs->rsi, regs->rdx, regs->r10, regs->r8, regs->r9}};
    uint32_t number = (uint32_t)regs->orig_rax;
    __auto_type handler = number < LINUX_SYSCALL_LIMIT ? handlers[number] : NULL;
    int64_t result = -ENOSYS;
    if (unlikely(sandbox_config()->strace))
        result = strace_call(task, number, &args, handler);
    else if (handler)
        result = handler(task, &args);
    audit_call(task, number, &args, result);
    return result;
}
