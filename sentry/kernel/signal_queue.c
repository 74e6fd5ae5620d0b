/* Queues of pending signals. A signal is pending while its bit is set; its entries, oldest first,
 * carry the details. */
#include "base/alloc.h"
#include "sentry/kernel/delivery.h"
#include "sentry/kernel/lifecycle.h"

void signal_queue_link(struct signal_queue *queue, struct queued_signal *entry)
{
    entry->queue = queue;
    list_append(&queue->entries, &entry->link);
    queue->pending |= LINUX_SIGBIT(entry->info.signo);
}

int signal_queue_add(struct signal_queue *queue, struct task *target,
                     const struct linux_siginfo *info)
{
    bool is_realtime = info->signo >= LINUX_SIGRTMIN;
    if (!is_realtime && (queue->pending & LINUX_SIGBIT(info->signo)))
        return 0;
    bool fits = target->owner->signals < task_rlimit(target, LINUX_RLIMIT_SIGPENDING) ||
                (!is_realtime && info->code >= 0);
    struct queued_signal *entry = fits ? mem_alloc(sizeof(*entry)) : NULL;
    if (entry) {
        *entry = (struct queued_signal){.info = *info, .payer = target->owner};
        entry->payer->signals++;
        signal_queue_link(queue, entry);
    } else if (is_realtime && info->code != LINUX_SI_USER) {
        return -EAGAIN;
    } else { /* kill(2) cannot fail this way, so the signal goes without its details. */
        queue->pending |= LINUX_SIGBIT(info->signo);
    }
    return 0;
}

static struct queued_signal *oldest_entry(struct signal_queue *queue, int signal)
{
    list_for_each (entry, &queue->entries, struct queued_signal, link) {
        if (entry->info.signo == signal)
            return entry;
    }
    return NULL;
}

/* Unlinks the entry, copies out its details, and frees it unless its sender keeps it. */
static void consume(struct queued_signal *entry, struct linux_siginfo *info)
{
    list_remove(&entry->link);
    if (entry->taken)
        entry->taken(entry);
    *info = entry->info;
    if (entry->payer) {
        account_remove_signal(entry->payer);
        mem_free(entry);
    }
}

static void clear_if_drained(struct signal_queue *queue, int signal)
{
    if (!oldest_entry(queue, signal))
        queue->pending &= ~LINUX_SIGBIT(signal);
}

void signal_cancel_queued(struct queued_signal *signal)
{
    if (list_empty(&signal->link))
        return;
    list_remove(&signal->link);
    clear_if_drained(signal->queue, signal->info.signo);
}

void signal_queue_discard(struct signal_queue *queue, uint64_t set)
{
    if (!(queue->pending & set))
        return;
    queue->pending &= ~set;
    list_for_each_safe (entry, &queue->entries, struct queued_signal, link) {
        struct linux_siginfo lost;
        if (set & LINUX_SIGBIT(entry->info.signo))
            consume(entry, &lost);
    }
}

void signal_discard(struct process *process, uint64_t set)
{
    signal_queue_discard(&process->signals.queue, set);
    list_for_each (task, &process->tasks, struct task, process_link)
        signal_queue_discard(&task->signals.queue, set);
}

uint64_t signal_pending_set(const struct task *task)
{
    return task->signals.queue.pending | task->process->signals.queue.pending;
}

static bool take_from(struct signal_queue *queue, uint64_t set, struct linux_siginfo *info)
{
    uint64_t ready = queue->pending & set;
    if (!ready)
        return false;
    /* A fault goes first, so that its frame points at the instruction that caused it. */
    int signal =
        __builtin_ctzll(ready & SIGNALS_SYNCHRONOUS ? ready & SIGNALS_SYNCHRONOUS : ready) + 1;
    struct queued_signal *entry = oldest_entry(queue, signal);
    if (entry)
        consume(entry, info);
    else
        *info = (struct linux_siginfo){.signo = signal, .code = LINUX_SI_USER};
    clear_if_drained(queue, signal);
    return true;
}

bool signal_take(struct task *task, uint64_t set, struct linux_siginfo *info)
{
    set &= ~LINUX_SIGBIT(LINUX_SIGKILL);
    if (!take_from(&task->signals.queue, set, info) &&
        !take_from(&task->process->signals.queue, set, info))
        return false;
    if (LINUX_SIGBIT(info->signo) & SIGNALS_STOPPING)
        task->signals.may_stop = true;
    signal_review(task);
    return true;
}
