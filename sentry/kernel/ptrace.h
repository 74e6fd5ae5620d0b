/* The guest's own ptrace: one task of the sandbox tracing another. */
#pragma once

#include "abi/signal.h"
#include "base/list.h"

struct task;

struct task_trace {
    struct task *tracer; /* or NULL */
    struct list link;    /* in the tracer's `tracees` */
    struct list tracees; /* of task.trace.link */
    uint32_t options;
    bool seized;
    bool privileged;     /* the tracer had CAP_SYS_PTRACE when it attached */
    bool stops_at_calls; /* PTRACE_SYSCALL */
    bool skips_calls;    /* PTRACE_SYSEMU */
    bool stepping;       /* PTRACE_SINGLESTEP */
    bool set_trap_flag;  /* the tracer set it, not the program */
    bool must_trap;      /* PTRACE_INTERRUPT, or a change of group stop, awaits its report */
    bool listening;      /* PTRACE_LISTEN */

    /* Of the current stop: */
    bool stopped;
    bool unwaited; /* the tracer has yet to see it */
    int code;      /* what wait4 reports; then the signal that the tracer resumes it with */
    uint64_t message;
    struct linux_siginfo *info; /* on the stopped task's stack; NULL in a plain group stop */
};
