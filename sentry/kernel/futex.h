/* What task exit and exec need from futexes. */
#pragma once

#include "sentry/mm/guest.h"

/* Zeroed in a new task. */
struct task_futex {
    guest_addr robust_list;
    guest_addr clear_child_tid;
    int32_t pi_owner;            /* the thread whose PI futex it waits for, or 0 */
    uint64_t searches_at_resume; /* futex_searches, when it last went back to guest code */
};

/* Counts the searches for a waiter to wake. */
extern uint64_t futex_searches;

/* Call at exit and exec while the task still has its memory: releases its robust and PI futexes,
 * then clears and wakes `clear_child_tid`. Blocks. */
void futex_task_release(struct task *task);
