/* The seccomp platform: a guest's system call raises SIGSYS, and the stub's handler passes it to
 * the sentry through the thread's mailbox. */
#include "platform/seccomp/seccomp.h"

#include <string.h>

static void adopt(struct platform_thread *thread, bool is_zygote)
{
    /* No worker may start before the sentry's filter is in place, so the zygote waits. */
    if (!is_zygote)
        workers_adopt(thread);
}

static void await_zygote(struct platform_thread *thread)
{
    if (!thread->dead)
        workers_begin(thread);
    thread_await(thread);
}

static void command(struct platform_thread *thread)
{
    workers_send(thread);
    thread_await(thread);
}

static void read_event(struct platform_thread *thread, struct platform_event *event)
{
    const struct mailbox *mailbox = thread->mailbox;
    memcpy(&thread->reported_regs, &mailbox->regs, sizeof(mailbox->regs));
    atomic_signal_fence(memory_order_seq_cst);
    thread->regs = thread->reported_regs;

    uint8_t kind = READ_ONCE(mailbox->event);
    if (likely(kind == EVENT_SYSCALL || kind == EVENT_SYSCALL_TRAP)) {
        event->trapped = kind == EVENT_SYSCALL_TRAP;
        event->kind = PLATFORM_SYSCALL;
        event->answered_trap_count =
            MIN(READ_ONCE(mailbox->answered_trap_count), PLATFORM_ANSWERED_TRAPS_MAX);
        for (size_t i = 0; i < event->answered_trap_count; i++)
            event->answered_traps[i] = READ_ONCE(mailbox->answered_traps[i]);
        copy_accept_prefetch(thread);
        if (READ_ONCE(mailbox->has_usage))
            thread_note_usage(thread, mailbox->usage);
        return;
    }
    *event = (struct platform_event){.signal = READ_ONCE(mailbox->fault.signal),
                                     .code = READ_ONCE(mailbox->fault.code),
                                     .addr = READ_ONCE(mailbox->fault.addr),
                                     .trapno = READ_ONCE(mailbox->fault.trapno),
                                     .error = READ_ONCE(mailbox->fault.error)};
    bool faulted = kind == EVENT_FAULT && is_fault_signal(event->signal);
    event->kind = faulted ? PLATFORM_FAULT : PLATFORM_INTERRUPTED;
}

static void run(struct platform_thread *thread, struct platform_event *event)
{
    /* Mostly only rax has changed, and the other cache lines can stay where they are. */
    struct mailbox *mailbox = thread->mailbox;
    thread->reported_regs.rax = thread->regs.rax;
    thread->reported_regs.orig_rax = thread->regs.orig_rax;
    if (memcmp(&thread->regs, &thread->reported_regs, sizeof(thread->regs)) != 0)
        mailbox->regs = thread->regs;
    mailbox->result = (int64_t)thread->regs.rax;
    mailbox->answered_trap_count = 0;
    cores_note_carried(thread->stage_end);
    mailbox_prepare(thread, COMMAND_RESUME);
    thread->running = true;
    command(thread);
    read_event(thread, event);
}

const struct backend seccomp_backend = {
    .prepare_zygote = consent_prepare_zygote,
    .adopt = adopt,
    .await_zygote = await_zygote,
    .run = run,
    .command = command,
    .clone = consent_clone,
    .forget = workers_forget,
    .carries_arguments = true,
};
