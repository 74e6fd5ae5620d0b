/* Most futex wakes find nobody. So each thread counts itself in while it is in a call that may
 * wait, and a private wake whose count is zero is answered here.
 *
 * A waiter is counted before its word is read, and a waker has changed the word before it reads the
 * count. So the waker sees the waiter, or the waiter sees the change. */
#include "abi/futex.h"
#include "abi/syscall_table.h"
#include "platform/stub/stub.h"

static struct futex_census *census(void)
{
    return &((struct mailbox *)stub.arena)->census;
}

static size_t place_of(uint64_t addr)
{
    return addr * UINT64_C(0x9e3779b97f4a7c15) >> 32 & (CENSUS_PLACES - 1);
}

bool stub_wakes_nobody(const struct linux_regs *regs)
{
    if ((uint32_t)regs->rsi != (LINUX_FUTEX_WAKE | LINUX_FUTEX_PRIVATE_FLAG) ||
        regs->rdi % sizeof(uint32_t) || regs->rdi >= LOWER_HALF_END)
        return false;
    atomic_thread_fence(memory_order_seq_cst);
    return !census()->waiters[place_of(regs->rdi)] && !census()->waiters[CENSUS_ANYWHERE] &&
           !census()->has_requeued;
}

void stub_count_waiter(struct mailbox *mailbox)
{
    const struct linux_regs *regs = &mailbox->regs;
    size_t place = CENSUS_ANYWHERE;
    if (regs->orig_rax == SYS_futex) {
        uint32_t op = regs->rsi & ~(LINUX_FUTEX_PRIVATE_FLAG | LINUX_FUTEX_CLOCK_REALTIME);
        if (op == LINUX_FUTEX_WAKE || op == LINUX_FUTEX_WAKE_BITSET)
            return;
        if (op == LINUX_FUTEX_REQUEUE || op == LINUX_FUTEX_CMP_REQUEUE ||
            op == LINUX_FUTEX_CMP_REQUEUE_PI)
            census()->has_requeued = true; /* A waiter may now be where it is not counted. */
        place = place_of(regs->rdi);
    } else if (regs->orig_rax != LINUX_SYS_futex_waitv && regs->orig_rax != SYS_restart_syscall) {
        return;
    }
    mailbox->counted_at = (uint8_t)(place + 1);
    atomic_fetch_add(&census()->waiters[place], 1);
}

void stub_uncount_waiter(struct mailbox *mailbox)
{
    if (!mailbox->counted_at)
        return;
    atomic_fetch_sub(&census()->waiters[mailbox->counted_at - 1], 1);
    mailbox->counted_at = 0;
}
