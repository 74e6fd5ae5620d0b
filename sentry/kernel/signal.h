/* Sending signals and waiting for them. Sending never blocks, so timers and wakers may do it. */
#pragma once

#include "abi/signal.h"
#include "sentry/kernel/waitq.h"
#include "sentry/mm/guest.h"

struct process;
struct pgroup;
struct user_account;

struct signal_queue {
    uint64_t pending;
    struct list entries; /* of queued_signal.link; a pending signal may lack one */
};

/* The dispositions, which CLONE_SIGHAND shares. */
struct signal_actions {
    unsigned refs;
    struct linux_sigaction of[LINUX_NSIG]; /* indexed by the signal less one */
};

struct process_signals {
    struct signal_queue queue;
    struct signal_actions *actions;
    struct waitq arrivals;                 /* for signalfd; any of its threads' signals count */
    uint64_t broadcasts;                   /* counts the signals that came to it as one of many */
    int stop_signal;                       /* of the group stop that has begun or holds, or 0 */
    size_t stops_awaited;                  /* threads that have yet to join it */
    bool stopped;                          /* all have joined */
    bool stop_unwaited, continue_unwaited; /* wait4 has yet to report it */
};

struct task_signals {
    bool attention;   /* the task must look at its signals before it runs guest code */
    uint64_t blocked; /* only signal_set_mask changes it */
    uint64_t awaited; /* blocked signals that wake it all the same, in sigtimedwait */
    uint64_t saved_mask;
    bool has_saved_mask;
    bool must_stop; /* it has yet to join the group stop */
    bool owes_stop; /* it counts in `stops_awaited` */
    bool may_stop;  /* no SIGCONT has come since it took a stop signal */
    bool stopped;
    struct signal_queue queue;
    struct linux_stack alt_stack;
    uint64_t fault_trapno, fault_error, fault_addr; /* of its last fault, for frames */
};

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
    /* Called as it is taken or discarded; may finish `info`. Must not block or send. */
    void (*taken)(struct queued_signal *signal);
    /* Private to signal code: */
    struct signal_queue *queue;
    struct user_account *payer; /* NULL if the sender keeps the entry */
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

/* The one place where a task's mask changes. SIGKILL and SIGSTOP are left out of it. */
void signal_set_mask(struct task *task, uint64_t mask);

/* What /proc/PID/status shows. */
struct signal_summary {
    uint64_t pending, shared_pending, blocked, ignored, caught;
    uint64_t queued; /* for the task's user */
};
void signal_summarize(const struct task *task, struct signal_summary *summary);
