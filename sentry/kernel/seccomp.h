/* The guest's own seccomp: strict mode and filters, which the sentry applies to its calls. */
#pragma once

#include "sentry/mm/guest.h"

struct seccomp_filter;

struct task_seccomp {
    int mode; /* as PR_GET_SECCOMP and /proc give it */
    unsigned filter_count;
    bool lets_stub_answer; /* it has only the sandbox's filter, which allows all such calls */
    struct seccomp_filter *filter; /* the newest, or NULL */
};

/* prctl(PR_SET_SECCOMP). */
MUST_CHECK int64_t seccomp_prctl(struct task *task, uint64_t mode, guest_addr program);
/* seccomp(2). */
MUST_CHECK int64_t seccomp_control(struct task *task, uint32_t operation, uint32_t flags,
                                   guest_addr argument);

/* Gives a command's first task the sandbox's filter, if it has one. */
MUST_CHECK int seccomp_start(struct task *task);
/* Gives `child` its parent's mode and filters. */
void seccomp_inherit(struct task *child, const struct task *parent);
void seccomp_forget(struct task *task);
/* Judges the call that the task is entering. If it may not run, its result is in place. Blocks. */
bool seccomp_permits(struct task *task);
