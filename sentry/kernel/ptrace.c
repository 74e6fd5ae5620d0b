/* The tracer's side of ptrace: attaching, and the requests that it makes of a tracee. */
#include <string.h>

#include "sentry/kernel/delivery.h"
#include "sentry/kernel/x86_64/cpu.h"
#include "sentry/mm/mm.h"

static int trace_me(struct task *task)
{
    struct task *parent = task->process->parent_task;
    /* The built-in process would never resume it. */
    if (task->trace.tracer || parent->process->is_builtin)
        return -EPERM;
    if ((task->cred->cap_permitted & ~parent->cred->cap_permitted) &&
        !cred_capable(parent->cred, LINUX_CAP_SYS_PTRACE))
        return -EPERM;
    if (parent->life == TASK_ALIVE) {
        ptrace_link(task, parent);
        task->trace.privileged = cred_capable(task->cred, LINUX_CAP_SYS_PTRACE);
    }
    return 0;
}

static int attach(struct task *task, struct task *tracee, bool seize, uint64_t options)
{
    if (tracee->process->is_builtin || tracee->process == task->process ||
        tracee->life != TASK_ALIVE || tracee->trace.tracer || !cred_may_inspect(task, tracee, true))
        return -EPERM;
    ptrace_link(tracee, task);
    tracee->trace.seized = seize;
    tracee->trace.options = (uint32_t)options;
    tracee->trace.privileged = cred_capable(task->cred, LINUX_CAP_SYS_PTRACE);
    if (!seize)
        signal_send_task(tracee,
                         &(struct linux_siginfo){.signo = LINUX_SIGSTOP, .code = LINUX_SI_KERNEL});
    if (tracee->signals.stopped) {
        /* Its stop becomes one for the tracer, before the next request can see the difference. */
        AUTO(task) struct task *held = task_get(tracee);
        held->signals.stopped = false;
        held->trace.must_trap = true;
        signal_alert(held);
        while (held->trace.must_trap && !signal_fatal_pending(held))
            fiber_yield();
    }
    return 0;
}

static int interrupt(struct task *tracee)
{
    if (!tracee->trace.seized)
        return -EIO;
    tracee->trace.must_trap = true;
    if (tracee->trace.listening)
        tracee->trace.stopped = false;
    if (tracee->life == TASK_ALIVE)
        signal_alert(tracee);
    return 0;
}

static int listen_for_changes(struct task_trace *trace)
{
    if (!trace->seized || !trace->info || trace->info->code >> 8 != LINUX_PTRACE_EVENT_STOP)
        return -EIO;
    trace->listening = true;
    if (trace->must_notify)
        trace->stopped = false;
    return 0;
}

static int resume(struct task *tracee, int64_t request, uint64_t signal)
{
    if (signal > LINUX_NSIG)
        return -EIO;
    struct task_trace *trace = &tracee->trace;
    trace->code = (int)signal;
    trace->stops_at_calls = request == LINUX_PTRACE_SYSCALL;
    trace->skips_calls =
        request == LINUX_PTRACE_SYSEMU || request == LINUX_PTRACE_SYSEMU_SINGLESTEP;
    cpu_set_stepping(tracee, request == LINUX_PTRACE_SINGLESTEP ||
                                 request == LINUX_PTRACE_SYSEMU_SINGLESTEP);
    if (request == LINUX_PTRACE_DETACH)
        ptrace_unlink(tracee);
    trace->stopped = false;
    return 0;
}

/* A program that is not dumpable keeps its memory from a tracer without privilege. */
static bool may_touch_memory(const struct task *tracee)
{
    return tracee->trace.privileged || mm_image(tracee->mm)->dumpable == 1;
}

static int peek(struct task *task, struct task *tracee, guest_addr addr, guest_addr result)
{
    uint64_t word;
    if (!may_touch_memory(tracee) ||
        mm_read_forced(tracee->mm, &word, addr, sizeof(word)) != sizeof(word))
        return -EIO;
    return guest_write(task, result, &word, sizeof(word));
}

static int poke(struct task *tracee, guest_addr addr, uint64_t word)
{
    if (!may_touch_memory(tracee))
        return -EIO;
    return mm_write_forced(tracee->mm, addr, &word, sizeof(word)) == sizeof(word) ? 0 : -EIO;
}

static int set_siginfo(struct task *task, struct task *tracee, guest_addr data)
{
    struct linux_siginfo info;
    int err = guest_read(task, &info, data, sizeof(info));
    if (err < 0)
        return err;
    if (!tracee->trace.info)
        return -EINVAL;
    *tracee->trace.info = info;
    return 0;
}

static int64_t peek_siginfo(struct task *task, struct task *tracee, guest_addr addr,
                            guest_addr data)
{
    struct linux_peeksiginfo_args range;
    int err = guest_read(task, &range, addr, sizeof(range));
    if (err < 0)
        return err;
    if ((range.flags & ~LINUX_PTRACE_PEEKSIGINFO_SHARED) || range.count < 0)
        return -EINVAL;
    struct signal_queue *queue =
        range.flags ? &tracee->process->signals.queue : &tracee->signals.queue;
    int64_t copied = 0;
    uint64_t index = 0;
    list_for_each (entry, &queue->entries, struct queued_signal, link) {
        if (index++ < range.offset)
            continue;
        if (copied == range.count)
            break;
        err = guest_write(task, data, &entry->info, sizeof(entry->info));
        if (err < 0)
            return copied ? copied : err;
        data = guest_plus(data, sizeof(entry->info));
        copied++;
    }
    return copied;
}

static int get_mask(struct task *task, const struct task *tracee, uint64_t size, guest_addr data)
{
    const struct task_signals *signals = &tracee->signals;
    uint64_t mask = signals->has_saved_mask ? signals->saved_mask : signals->blocked;
    return size == sizeof(mask) ? guest_write(task, data, &mask, sizeof(mask)) : -EINVAL;
}

static int set_mask(struct task *task, struct task *tracee, uint64_t size, guest_addr data)
{
    uint64_t mask;
    int err = signal_read_set(task, data, size, &mask);
    if (err < 0)
        return err;
    tracee->signals.has_saved_mask = false;
    signal_set_mask(tracee, mask);
    return 0;
}

static int64_t get_syscall_info(struct task *task, const struct task *tracee, uint64_t room,
                                guest_addr data)
{
    const struct task_trace *trace = &tracee->trace;
    struct linux_syscall_info info;
    memset(&info, 0, sizeof(info));
    info.arch = CPU_AUDIT_ARCH;
    info.instruction_pointer = cpu_instruction(tracee);
    info.stack_pointer = cpu_stack(tracee);
    int code = trace->info ? trace->info->code : 0;
    if (code == LINUX_PTRACE_CALL_STOP)
        info.op = (uint8_t)trace->message;
    else if (code == LINUX_PTRACE_EVENT_CODE(LINUX_PTRACE_EVENT_SECCOMP, LINUX_SIGTRAP))
        info.op = LINUX_PTRACE_SYSCALL_SECCOMP;

    size_t size = offsetof(struct linux_syscall_info, entry);
    if (info.op == LINUX_PTRACE_SYSCALL_EXIT) {
        info.exit.result = cpu_result(tracee);
        info.exit.is_error = info.exit.result < 0 && info.exit.result >= -CPU_ERRNO_MAX;
        size = offsetof(struct linux_syscall_info, exit.is_error) + sizeof(info.exit.is_error);
    } else if (info.op != LINUX_PTRACE_SYSCALL_NONE) {
        info.entry.number = (uint64_t)(int64_t)cpu_call_number(tracee);
        cpu_call_args(tracee, info.entry.args);
        info.entry.seccomp_data = (uint32_t)trace->message;
        size = offsetof(struct linux_syscall_info, entry.seccomp_data);
        if (info.op == LINUX_PTRACE_SYSCALL_SECCOMP)
            size += sizeof(info.entry.seccomp_data);
    }
    int err = guest_write(task, data, &info, MIN(size, room));
    return err < 0 ? err : (int64_t)size;
}

static int64_t request_of_stopped(struct task *task, struct task *tracee, int64_t request,
                                  guest_addr addr, guest_addr data)
{
    struct task_trace *trace = &tracee->trace;
    switch (request) {
    case LINUX_PTRACE_PEEKTEXT:
    case LINUX_PTRACE_PEEKDATA:
        return peek(task, tracee, addr, data);
    case LINUX_PTRACE_POKETEXT:
    case LINUX_PTRACE_POKEDATA:
        return poke(tracee, addr, data.raw);
    case LINUX_PTRACE_CONT:
    case LINUX_PTRACE_SYSCALL:
    case LINUX_PTRACE_SINGLESTEP:
    case LINUX_PTRACE_SYSEMU:
    case LINUX_PTRACE_SYSEMU_SINGLESTEP:
    case LINUX_PTRACE_DETACH:
        return resume(tracee, request, data.raw);
    case LINUX_PTRACE_LISTEN:
        return listen_for_changes(trace);
    case LINUX_PTRACE_SETOPTIONS:
        if (data.raw & ~(uint64_t)LINUX_PTRACE_O_MASK)
            return -EINVAL;
        trace->options = (uint32_t)data.raw;
        return 0;
    case LINUX_PTRACE_GETEVENTMSG:
        return guest_write(task, data, &trace->message, sizeof(trace->message));
    case LINUX_PTRACE_GETSIGINFO:
        return trace->info ? guest_write(task, data, trace->info, sizeof(*trace->info)) : -EINVAL;
    case LINUX_PTRACE_SETSIGINFO:
        return set_siginfo(task, tracee, data);
    case LINUX_PTRACE_PEEKSIGINFO:
        return peek_siginfo(task, tracee, addr, data);
    case LINUX_PTRACE_GETSIGMASK:
        return get_mask(task, tracee, addr.raw, data);
    case LINUX_PTRACE_SETSIGMASK:
        return set_mask(task, tracee, addr.raw, data);
    case LINUX_PTRACE_GET_SYSCALL_INFO:
        return get_syscall_info(task, tracee, addr.raw, data);
    default:
        return cpu_ptrace(task, tracee, request, addr, data);
    }
}

int64_t ptrace_request(struct task *task, int64_t request, int32_t tid, guest_addr addr,
                       guest_addr data)
{
    if (request == LINUX_PTRACE_TRACEME)
        return trace_me(task);
    struct task *tracee = task_find(tid);
    if (!tracee)
        return -ESRCH;
    if (request == LINUX_PTRACE_ATTACH)
        return attach(task, tracee, false, 0);
    if (request == LINUX_PTRACE_SEIZE) {
        bool valid = !addr.raw && !(data.raw & ~(uint64_t)LINUX_PTRACE_O_MASK);
        return valid ? attach(task, tracee, true, data.raw) : -EIO;
    }

    struct task_trace *trace = &tracee->trace;
    if (trace->tracer != task)
        return -ESRCH;
    if (request == LINUX_PTRACE_INTERRUPT)
        return interrupt(tracee);
    if (request == LINUX_PTRACE_KILL) {
        process_kill(tracee->process, LINUX_SIGKILL);
        return 0;
    }
    if (!trace->stopped || trace->listening || signal_fatal_pending(tracee))
        return -ESRCH;

    trace->pinned = true;
    int64_t result = request_of_stopped(task, tracee, request, addr, data);
    trace->pinned = false;
    if (!trace->stopped)
        fiber_wake(tracee->fiber);
    return result;
}
