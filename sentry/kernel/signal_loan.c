/* posix_spawn's child asks for the action of every signal, and resets it, with all of them blocked.
 * No action matters while that is so, if the process has no other thread and no child. So its stub
 * answers those calls, and the changes are made at its next event, or when it is sent a signal. */
#include <string.h>

#include "sentry/kernel/delivery.h"

#define TERM_NS (10 * NS_PER_MS)

void signal_lend_actions(struct task *task)
{
    const struct process *process = task->process;
    if (~task->signals.blocked & ~SIGNALS_UNBLOCKABLE || signal_pending_set(task) ||
        task != process->leader || process->task_count > 1 || process->signals.actions->refs > 1 ||
        !list_empty(&process->children))
        return;
    struct lent_actions *lent = platform_loan_room(task->thread, LOAN_BYTES);
    if (!lent)
        return;
    lent->changed = 0;
    memcpy(lent->of, process->signals.actions->of, sizeof(lent->of));
    loan_lend(task, LOAN_ACTIONS, 0, platform_paths_epoch(), TERM_NS);
}

void signal_take_back_actions(struct task *task, uint32_t progress)
{
    uint32_t done = 0;
    struct gathered_write write;
    for (const void *bytes; (bytes = platform_gathered(task->thread, progress, &done, &write));) {
        struct linux_sigaction action;
        if (write.length != sizeof(action) || write.offset < 1 || write.offset > LINUX_NSIG ||
            LINUX_SIGBIT(write.offset) & SIGNALS_UNBLOCKABLE)
            continue;
        memcpy(&action, bytes, sizeof(action));
        signal_set_action(task->process, (int)write.offset, &action);
    }
}

void signal_recall_actions(struct process *process)
{
    if (unlikely(process->leader->loan.kind == LOAN_ACTIONS))
        loan_recall(process->leader);
}
