/* How signals reach a task; private to signal, task and tracing code.
 *
 * 1. A task's `attention` is set whenever it has something to do here. Anyone may set it, with
 *    signal_alert; only the task itself clears it, with signal_review.
 * 2. A signal for a process alerts one thread that does not block it. A thread that then blocks it
 *    or exits passes the alert on.
 * 3. A task that must end has SIGKILL pending in its own queue. */
#pragma once

#include "sentry/kernel/task.h"

#define SIGNALS_UNBLOCKABLE (LINUX_SIGBIT(LINUX_SIGKILL) | LINUX_SIGBIT(LINUX_SIGSTOP))
#define SIGNALS_STOPPING                                                                           \
    (LINUX_SIGBIT(LINUX_SIGSTOP) | LINUX_SIGBIT(LINUX_SIGTSTP) | LINUX_SIGBIT(LINUX_SIGTTIN) |     \
     LINUX_SIGBIT(LINUX_SIGTTOU))
/* Those that an instruction can cause. */
#define SIGNALS_SYNCHRONOUS                                                                        \
    (LINUX_SIGBIT(LINUX_SIGSEGV) | LINUX_SIGBIT(LINUX_SIGBUS) | LINUX_SIGBIT(LINUX_SIGILL) |       \
     LINUX_SIGBIT(LINUX_SIGTRAP) | LINUX_SIGBIT(LINUX_SIGFPE) | LINUX_SIGBIT(LINUX_SIGSYS))

static inline bool signal_valid(int64_t signal)
{
    return signal >= 1 && signal <= LINUX_NSIG;
}

static inline struct linux_sigaction *signal_action(const struct process *process, int signal)
{
    return &process->signals.actions->of[signal - 1];
}

enum signal_effect {
    SIGNAL_IGNORED,
    SIGNAL_HANDLED,
    SIGNAL_STOPS,
    SIGNAL_KILLS,
    SIGNAL_CRASHES, /* kills, and may dump core */
};
enum signal_effect signal_effect(const struct process *process, int signal);

/* Dispositions, masks and stacks. */

/* A copy of `source`, or the defaults if that is NULL. NULL without memory. */
MUST_CHECK struct signal_actions *signal_actions_new(const struct signal_actions *source);
void signal_actions_put(struct signal_actions *actions);
/* Makes the handled signals take their default actions. */
void signal_actions_reset(struct signal_actions *actions);
void signal_set_action(struct process *process, int signal, const struct linux_sigaction *action);
/* Reads a signal set whose stated size is `size`. */
MUST_CHECK int signal_read_set(struct task *task, guest_addr addr, uint64_t size, uint64_t *set);
/* Undoes signal_use_temporary_mask, if that is in force. */
void signal_restore_mask(struct task *task);

static inline bool stack_contains(const struct linux_stack *stack, uint64_t pointer)
{
    return pointer > stack->base && pointer - stack->base <= stack->size;
}

bool signal_on_alt_stack(const struct task *task, uint64_t pointer);
MUST_CHECK int signal_set_alt_stack(struct task *task, const struct linux_stack *stack);
void signal_clear_alt_stack(struct task *task);

/* Queues. */

/* Makes a signal pending in `queue`, which `target` or its process has. */
MUST_CHECK int signal_queue_add(struct signal_queue *queue, struct task *target,
                                const struct linux_siginfo *info);
void signal_queue_link(struct signal_queue *queue, struct queued_signal *entry);
void signal_queue_discard(struct signal_queue *queue, uint64_t set);
/* Drops the signals in `set` from the queues of a process and its threads. */
void signal_discard(struct process *process, uint64_t set);
/* All that is pending for the task or its process. */
uint64_t signal_pending_set(const struct task *task);
/* Takes the calling task's next signal in `set`. False if there is none. */
bool signal_take(struct task *task, uint64_t set, struct linux_siginfo *info);

/* Sending. */

void signal_alert(struct task *task);
void signal_review(struct task *task);
/* Alerts other threads to the process's pending signals in `set`, which `task` will not take. */
void signal_pass_on(struct task *task, uint64_t set);
/* What a signal from `sender` carries. */
struct linux_siginfo signal_info_from(const struct task *sender, int signal, int code);

/* With kill(2)'s checks. Signal 0 only checks. */
MUST_CHECK int kill_task(struct task *sender, struct task *target,
                         const struct linux_siginfo *info);
MUST_CHECK int kill_process(struct task *sender, struct process *target,
                            const struct linux_siginfo *info);
/* `pid` is as kill(2) takes it. */
MUST_CHECK int kill_by_pid(struct task *sender, int32_t pid, const struct linux_siginfo *info);
/* Reads the siginfo that a sender made for the thread or process `target_id`. Only to itself may it
 * pose as the kernel or as kill(2). */
MUST_CHECK int kill_read_info(struct task *sender, guest_addr addr, int32_t target_id,
                              struct linux_siginfo *info);

/* Receiving. */

/* Does all that `attention` stands for, and settles an interrupted call. False if the task must
 * end. Blocks. */
bool signal_deliver(struct task *task);
/* sigtimedwait(2). Returns the signal. Blocks. */
MUST_CHECK int signal_await(struct task *task, uint64_t set, int64_t deadline_ns,
                            struct linux_siginfo *info);
/* rt_sigreturn(2). Blocks. */
int64_t signal_return(struct task *task);
/* signalfd4(2). */
MUST_CHECK int signalfd_set(struct task *task, int fd, uint64_t set, uint32_t flags);

/* Job control. */

/* Has all threads stop, as the calling one has taken a signal that asks for it. */
void group_stop_begin(struct task *task, int signal);
/* Has a new or no longer traced thread join the group stop, if there is one. */
void group_stop_enlist(struct task *task);
/* Counts the task as stopped. The last one tells the parent. */
void group_stop_join(struct task *task);
/* Joins, and blocks until the stop is over. */
void group_stop_wait(struct task *task);
/* What sending SIGCONT does, whatever the disposition. */
void group_stop_end(struct process *process);

/* signal_loan.c */
/* Call at the end of rt_sigaction. */
void signal_lend_actions(struct task *task);
/* Makes the changes that its stub has gathered. */
void signal_take_back_actions(struct task *task, uint32_t progress);
/* Brings the actions up to date, for someone outside the process. */
void signal_recall_actions(struct process *process);
