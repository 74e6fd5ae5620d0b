/* A stub thread's life: it starts, then reports events and obeys commands until it is killed. */
#include <sys/mman.h>

#include "platform/stub/stub.h"

void stub_exit(void)
{
    for (;;)
        host_call(SYS_exit, 1);
}

void stub_thread_init(struct mailbox *mailbox)
{
    stack_t stack = {.ss_sp = (char *)mailbox + SLOT_BYTES - SLOT_STACK_BYTES,
                     .ss_size = SLOT_STACK_BYTES};
    /* EPERM: a forked child is already on this very stack, which it inherited. */
    int64_t err = host_call(SYS_sigaltstack, &stack, NULL);
    if (err < 0 && err != -EPERM)
        stub_exit();
    mailbox->entry = (uint64_t)stub_site_entry;
    mailbox->self = (uint64_t)mailbox;
    atomic_store(&mailbox->takes_signals, true);
}

static _Noreturn void stop_for_tracer(void)
{
    for (;;)
        __asm__ volatile("int3" ::: "memory");
}

static _Noreturn void obey(struct mailbox *mailbox)
{
    for (;;) {
        stub_await_command(mailbox);
        mailbox_warm(mailbox);
        stub_execute(mailbox);
        if (mailbox->command == COMMAND_RESUME)
            break;
        mailbox->event = EVENT_DONE;
        stub_post(mailbox);
    }
    mailbox->regs.rax = (uint64_t)mailbox->result;
    stub_uncount_waiter(mailbox);
    if (unlikely(mailbox->move_to))
        stub_move(mailbox);
    stub_take_offer(mailbox);
    if (mailbox->loan.gathered)
        mailbox->loan.gathered = 0;
    stub_load_segments(mailbox);
    mailbox->resumed_at = (uint32_t)cpu_ticks();
    stub_resume(mailbox);
}

void stub_report(struct mailbox *mailbox)
{
    if (stub.settings.traced)
        stop_for_tracer();
    stub_post(mailbox);
    obey(mailbox);
}

void stub_report_interrupt(struct mailbox *mailbox)
{
    stub_save_segments(mailbox);
    mailbox->event = EVENT_INTERRUPTED;
    stub_report(mailbox);
}

void stub_obey_tracer(struct mailbox *mailbox)
{
    stub_execute(mailbox);
    stop_for_tracer();
}

void stub_child(struct mailbox *mailbox, int arena_fd, int channel)
{
    if (arena_fd >= 0) {
        host_call(SYS_madvise, stub.arena, stub_arena_bytes, MADV_DONTFORK);
        host_close(arena_fd);
        host_close(stub.channel);
        stub.channel = channel;
    }
    stub_thread_init(mailbox);
    if (stub.settings.traced)
        stop_for_tracer();
    obey(mailbox);
}
