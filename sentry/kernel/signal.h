/* Sending signals and waiting for them. Sending never blocks, so timers and wakers may do it. */
#pragma once

#include "abi/signal.h"
#include "sentry/kernel/waitq.h"
#include "sentry/mm/guest.h"

struct process;
struct pgroup;

/* No permission is checked. -EAGAIN if a real-time signal does not fit the queue. */
int signal_send_task(struct task *target, const struct linux_siginfo *info);
int signal_send_process(struct process *target, const struct linux_siginfo *info);
/* With SI_KERNEL, as a terminal or a timer sends them. */
void signal_kernel_process(struct process *target, int signal);
void signal_kernel_pgroup(struct pgroup *target, int signal);
/* To the calling task, as SIGPIPE and SIGXFSZ are sent. */
void signal_raise(struct task *task, int signal);
/* Delivered even if blocked or ignored, as a fault is. */
void signal_force(struct task *task, const struct linux_siginfo *info);

/* A queue entry that its owner keeps and sends again and again, as a POSIX timer does. */
struct queued_signal {
    struct list link; /* list_init it; not empty while it is pending */
    struct linux_siginfo info;
    /* Called as it is taken for delivery, to finish `info`. Must not block. */
    void (*taken)(struct queued_signal *signal);
    void *queue; /* private to signal code */
};
/* To `task`, or to `process` if that is NULL. False if the signal is ignored and was dropped. */
bool signal_send_queued(struct process *process, struct task *task, struct queued_signal *signal);
void signal_cancel_queued(struct queued_signal *signal);

/* Whether a wait must end: an unblocked signal, a stop or a kill is pending. */
bool signal_pending(const struct task *task);
bool signal_fatal_pending(const struct task *task);
bool signal_blocked_or_ignored(const struct task *task, int signal);

/* For ppoll, pselect and their kin: blocks the set at `mask`, unless that is null, for this call.
 * The old mask returns by itself when the call does, after any handler if it was interrupted. */
MUST_CHECK int signal_use_temporary_mask(struct task *task, guest_addr mask, uint64_t size);
