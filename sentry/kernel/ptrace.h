/* The guest's own ptrace: one task of the sandbox tracing another. */
#pragma once

#include "abi/ptrace.h"
#include "abi/signal.h"
#include "base/list.h"
#include "sentry/mm/guest.h"

struct task_trace {
    struct task *tracer; /* or NULL */
    struct list link;    /* in `tracees` of the tracer's process */
    uint32_t options;
    bool seized;
    bool privileged;     /* the tracer had CAP_SYS_PTRACE when it attached */
    bool stops_at_calls; /* PTRACE_SYSCALL */
    bool skips_calls;    /* PTRACE_SYSEMU */
    bool stepping;       /* PTRACE_SINGLESTEP */
    bool set_trap_flag;  /* the tracer set it, not the program */
    bool must_trap;      /* it owes a stop of any kind, as after PTRACE_INTERRUPT */
    bool must_notify;    /* it owes a PTRACE_EVENT_STOP, as the group stop has changed */
    bool listening;      /* PTRACE_LISTEN */

    /* Of the current stop: */
    bool stopped;
    bool pinned; /* the tracer is working on it, so not even a kill ends the stop */
    int code;    /* for wait4, which clears it; then the signal that the tracer resumes it with */
    uint64_t message;
    struct linux_siginfo *info; /* on the stopped task's stack; NULL in a plain group stop */
};

/* ptrace(2). Blocks. */
MUST_CHECK int64_t ptrace_request(struct task *task, int64_t request, int32_t tid, guest_addr addr,
                                  guest_addr data);

void ptrace_link(struct task *tracee, struct task *tracer);
/* Lets the tracee run on, or rejoin its group's stop. */
void ptrace_unlink(struct task *tracee);
/* Lets go of all that an exiting task traces. */
void ptrace_tracer_exited(struct task *tracer);
/* Has the tracer of `parent`, if there is one, trace the new `child` too. */
void ptrace_inherit(struct task *child, const struct task *parent);
/* Has a seized tracee report that its group's stop has begun or ended. */
void ptrace_group_stop_changed(struct task *tracee);

/* Whether the task's tracer has asked for `event`. */
bool ptrace_wants(const struct task *task, int event);

/* The stops of the calling task. Each blocks until the tracer resumes it or it is killed. */

/* Stops only if the tracer wants `event`. */
void ptrace_report_event(struct task *task, int event, uint64_t message);
void ptrace_report_exec(struct task *task);
/* False if the call is to be skipped. */
bool ptrace_report_call_entry(struct task *task);
void ptrace_report_call_exit(struct task *task);
/* The tracer may change `info`. False if it leaves nothing to deliver now. */
bool ptrace_report_signal(struct task *task, struct linux_siginfo *info);
/* A single step has ended at the start of a signal handler. */
void ptrace_report_handler(struct task *task);
/* A group stop, or what `must_trap` and `must_notify` ask for. */
void ptrace_report_trap(struct task *task);
