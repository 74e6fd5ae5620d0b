/* The guest's own seccomp. A filter never changes, and points at the ones installed before it, so
 * tasks share their chains. */
#include <string.h>

#include "base/alloc.h"
#include "sentry/config.h"
#include "sentry/kernel/bpf.h"
#include "sentry/kernel/core_dump.h"
#include "sentry/kernel/lifecycle.h"
#include "sentry/kernel/x86_64/cpu.h"
#include "sentry/mm/mm.h"

/* The instructions that one call may run through, with a charge for each filter. */
#define CHAIN_INSNS_MAX 32768
#define FILTER_OVERHEAD_INSNS 4
#define FILTER_FLAGS                                                                               \
    (LINUX_SECCOMP_FLAG_TSYNC | LINUX_SECCOMP_FLAG_LOG | LINUX_SECCOMP_FLAG_SPEC_ALLOW |           \
     LINUX_SECCOMP_FLAG_TSYNC_ESRCH)

struct seccomp_filter {
    unsigned refs;
    struct seccomp_filter *older;
    size_t chain_insns;
    struct linux_bpf_insn program[];
};

void seccomp_forget(struct task *task)
{
    struct seccomp_filter *filter = TAKE(task->seccomp.filter);
    while (filter && --filter->refs == 0) {
        struct seccomp_filter *older = filter->older;
        mem_free(filter);
        filter = older;
    }
}

void seccomp_inherit(struct task *child, const struct task *parent)
{
    if (parent->seccomp.filter)
        parent->seccomp.filter->refs++;
    seccomp_forget(child);
    child->seccomp = parent->seccomp;
}

static bool allows_answered_calls(const struct linux_bpf_insn *program)
{
    static const int32_t numbers[] = {PLATFORM_ANSWERED_CALLS};
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
        struct linux_seccomp_data data = {.number = numbers[i], .arch = CPU_AUDIT_ARCH};
        if (!bpf_always_allows(program, &data))
            return false;
    }
    return true;
}

int seccomp_start(struct task *task)
{
    const struct seccomp_program *program = &sandbox_config()->seccomp;
    int err = program->length ? bpf_check(program->steps, program->length) : 0;
    if (err < 0 || !program->length)
        return err;
    size_t bytes = program->length * sizeof(*program->steps);
    struct seccomp_filter *filter = mem_alloc(sizeof(*filter) + bytes);
    if (!filter)
        return -ENOMEM;
    *filter = (struct seccomp_filter){.refs = 1, .chain_insns = program->length};
    memcpy(filter->program, program->steps, bytes);
    task->seccomp =
        (struct task_seccomp){.mode = LINUX_SECCOMP_MODE_FILTER,
                              .filter_count = 1,
                              .filter = filter,
                              .lets_stub_answer = allows_answered_calls(filter->program)};
    return 0;
}

static bool follows(const struct task *task, const struct task *other)
{
    if (other->seccomp.mode != LINUX_SECCOMP_MODE_FILTER)
        return other->seccomp.mode == 0;
    for (const struct seccomp_filter *filter = task->seccomp.filter; filter;
         filter = filter->older) {
        if (filter == other->seccomp.filter)
            return true;
    }
    return false;
}

/* A thread with a filter that the task lacks, which therefore cannot take the task's; or 0. */
static int32_t find_diverged_thread(struct task *task)
{
    list_for_each (other, &task->process->tasks, struct task, process_link) {
        if (other->life == TASK_ALIVE && !follows(task, other))
            return other->tid;
    }
    return 0;
}

static int read_filter(struct task *task, guest_addr addr, struct seccomp_filter **out)
{
    struct linux_bpf_program header;
    int err = guest_read(task, &header, addr, sizeof(header));
    if (err < 0)
        return err;
    if (header.length == 0 || header.length > LINUX_BPF_MAXINSNS)
        return -EINVAL;
    if (!task->no_new_privs && !cred_capable(task->cred, LINUX_CAP_SYS_ADMIN))
        return -EACCES;
    if (!header.insns)
        return -EINVAL;
    size_t bytes = header.length * sizeof(struct linux_bpf_insn);
    struct seccomp_filter *filter = *out = mem_alloc(sizeof(*filter) + bytes);
    if (!filter)
        return -ENOMEM;
    filter->refs = 1;
    filter->older = task->seccomp.filter;
    filter->chain_insns = header.length;
    if (filter->older)
        filter->chain_insns += filter->older->chain_insns + FILTER_OVERHEAD_INSNS;
    err = guest_read(task, filter->program, guest_at(header.insns), bytes);
    if (err == 0)
        err = bpf_check(filter->program, header.length);
    return err == 0 && filter->chain_insns > CHAIN_INSNS_MAX ? -ENOMEM : err;
}

static int64_t add_filter(struct task *task, uint32_t flags, guest_addr addr)
{
    if (flags & ~FILTER_FLAGS)
        return -EINVAL;
    AUTO(mem) struct seccomp_filter *filter = NULL;
    int err = read_filter(task, addr, &filter);
    if (err < 0)
        return err;
    bool for_all = flags & LINUX_SECCOMP_FLAG_TSYNC;
    int32_t diverged = for_all ? find_diverged_thread(task) : 0;
    if (diverged)
        return flags & LINUX_SECCOMP_FLAG_TSYNC_ESRCH ? -ESRCH : diverged;

    task->seccomp.mode = LINUX_SECCOMP_MODE_FILTER;
    task->seccomp.filter = TAKE(filter);
    task->seccomp.filter_count++;
    task->seccomp.lets_stub_answer = false;
    if (!for_all)
        return 0;
    list_for_each (other, &task->process->tasks, struct task, process_link) {
        if (other != task && other->life == TASK_ALIVE) {
            seccomp_inherit(other, task);
            other->no_new_privs |= task->no_new_privs;
        }
    }
    mm_barrier(task->mm); /* The stub of a thread that runs would go on answering calls. */

    return 0;
}

static int check_action(struct task *task, guest_addr addr)
{
    uint32_t action;
    int err = guest_read(task, &action, addr, sizeof(action));
    if (err < 0)
        return err;
    switch (action) {
    case LINUX_SECCOMP_RET_KILL_PROCESS:
    case LINUX_SECCOMP_RET_KILL_THREAD:
    case LINUX_SECCOMP_RET_TRAP:
    case LINUX_SECCOMP_RET_ERRNO:
    case LINUX_SECCOMP_RET_TRACE:
    case LINUX_SECCOMP_RET_LOG:
    case LINUX_SECCOMP_RET_ALLOW:
        return 0;
    default:
        return -EOPNOTSUPP;
    }
}

int64_t seccomp_control(struct task *task, uint32_t operation, uint32_t flags, guest_addr argument)
{
    switch (operation) {
    case LINUX_SECCOMP_SET_MODE_STRICT:
        if (flags || argument.raw || task->seccomp.mode)
            return -EINVAL;
        task->seccomp.mode = LINUX_SECCOMP_MODE_STRICT;
        return 0;
    case LINUX_SECCOMP_SET_MODE_FILTER:
        return add_filter(task, flags, argument);
    case LINUX_SECCOMP_GET_ACTION_AVAIL:
        return flags ? -EINVAL : check_action(task, argument);
    default:
        return -EINVAL;
    }
}

int64_t seccomp_prctl(struct task *task, uint64_t mode, guest_addr program)
{
    if (mode == LINUX_SECCOMP_MODE_STRICT)
        return seccomp_control(task, LINUX_SECCOMP_SET_MODE_STRICT, 0, guest_at(0));
    return mode == LINUX_SECCOMP_MODE_FILTER ? add_filter(task, 0, program) : -EINVAL;
}

static int32_t rank(uint32_t verdict)
{
    return (int32_t)(verdict & LINUX_SECCOMP_RET_ACTION);
}

/* The most severe verdict on the task's call; among equals, the newest filter's. */
static uint32_t run_filters(const struct task *task)
{
    struct linux_seccomp_data data = {.number = cpu_call_number(task),
                                      .arch = CPU_AUDIT_ARCH,
                                      .instruction_pointer = cpu_instruction(task)};
    cpu_call_args(task, data.args);
    uint32_t worst = LINUX_SECCOMP_RET_ALLOW;
    for (const struct seccomp_filter *filter = task->seccomp.filter; filter;
         filter = filter->older) {
        uint32_t verdict = bpf_run(filter->program, &data);
        if (rank(verdict) < rank(worst))
            worst = verdict;
    }
    return worst;
}

/* The SIGSYS for the call. Whoever looks sees the registers as they were when it was made. */
static struct linux_siginfo refuse_call(struct task *task, int32_t data)
{
    struct linux_siginfo info = {.signo = LINUX_SIGSYS, .error = data, .code = LINUX_SYS_SECCOMP};
    info.sys.call_addr = cpu_instruction(task);
    info.sys.number = cpu_call_number(task);
    info.sys.arch = CPU_AUDIT_ARCH;
    cpu_set_result(task, info.sys.number);
    return info;
}

/* Carries out any verdict but the first request for a tracer. True if the call may run. */
static bool enforce(struct task *task, uint32_t verdict)
{
    int32_t data = (int32_t)(verdict & LINUX_SECCOMP_RET_DATA);
    uint32_t action = verdict & LINUX_SECCOMP_RET_ACTION;
    struct linux_siginfo info;
    switch (action) {
    case LINUX_SECCOMP_RET_ALLOW:
    case LINUX_SECCOMP_RET_LOG:
    case LINUX_SECCOMP_RET_TRACE:
        return true;
    case LINUX_SECCOMP_RET_USER_NOTIF: /* No filter has a listener. */
        cpu_set_result(task, -ENOSYS);
        break;
    case LINUX_SECCOMP_RET_ERRNO:
        cpu_set_result(task, -MIN(data, CPU_ERRNO_MAX));
        break;
    case LINUX_SECCOMP_RET_TRAP:
        info = refuse_call(task, data);
        signal_force(task, &info);
        break;
    default:
        info = refuse_call(task, data);
        if (action == LINUX_SECCOMP_RET_KILL_THREAD && task->process->live_count > 1)
            task_kill(task, LINUX_SIGSYS);
        else
            process_crash(task, &info);
    }
    return false;
}

bool seccomp_permits(struct task *task)
{
    if (task->seccomp.mode == LINUX_SECCOMP_MODE_STRICT) {
        int32_t number = cpu_call_number(task);
        if (number == LINUX_SYS_read || number == LINUX_SYS_write || number == LINUX_SYS_exit ||
            number == LINUX_SYS_rt_sigreturn)
            return true;
        task_kill(task, LINUX_SIGKILL);
        return false;
    }

    uint32_t verdict = run_filters(task);
    if ((verdict & LINUX_SECCOMP_RET_ACTION) == LINUX_SECCOMP_RET_TRACE) {
        if (!ptrace_wants(task, LINUX_PTRACE_EVENT_SECCOMP)) {
            cpu_set_result(task, -ENOSYS);
            return false;
        }
        ptrace_report_event(task, LINUX_PTRACE_EVENT_SECCOMP, verdict & LINUX_SECCOMP_RET_DATA);
        if (signal_fatal_pending(task) || cpu_call_number(task) < 0)
            return false;
        verdict = run_filters(task); /* The tracer may have changed the call. */
    }
    return enforce(task, verdict);
}
