/* How tasks and processes come and go; private to the code that makes, ends and waits for them.
 *
 *   task_new -> task_publish -> ALIVE -> task_exit -> EXITING -> ZOMBIE -> task_release -> REAPED
 *
 * 1. The table of ids holds a reference to a task from task_publish to task_release, and its fiber
 *    holds another.
 * 2. A leader stays a zombie until the other threads have been released. Any other thread is
 *    released as it exits, unless a tracer has yet to see that. */
#pragma once

#include "abi/clone.h"
#include "base/hash.h"
#include "sentry/kernel/task.h"

enum pid_kind {
    PID_TASK,
    PID_PGROUP,
    PID_SESSION,
    PID_KINDS,
};

/* The next id that no task, group or session has, or -EAGAIN. */
MUST_CHECK int32_t pid_next_free(void);
/* 0 if a new task may have `id`; else -EINVAL or -EEXIST. */
MUST_CHECK int pid_check_free(int32_t id);
void pid_insert(enum pid_kind kind, struct pid_entry *entry, int32_t id);
void pid_remove(enum pid_kind kind, struct pid_entry *entry);

/* What one real uid has. It goes when both counts are 0. */
struct user_account {
    struct hash_node node;
    uint32_t uid;
    uint64_t tasks, signals;
};
/* Counts one more task against `uid`. NULL without memory. */
MUST_CHECK struct user_account *account_add_task(uint32_t uid);
void account_remove_task(struct user_account *account);
void account_remove_signal(struct user_account *account);

/* A task with `cred` and nothing else, in `process` or, if that is NULL, leading a new one. It
 * counts against the limits on tasks, but nothing can find it. NULL without memory. */
MUST_CHECK struct task *task_new(struct process *process, struct cred *cred);
/* Whether the limits on tasks let `task` make another. */
bool task_may_create(const struct task *task);
/* Gives a new task its id and its place among its process's threads. */
void task_publish(struct task *task, int32_t tid);
/* Takes a task out of the counts that task_new put it in. */
void task_uncount(struct task *task);
/* Gives up the task's memory, files and filesystem context. Blocks. */
void task_drop_resources(struct task *task);
/* Makes the process a child of `parent`, and no longer of any other. NULL leaves it with none. */
void process_set_parent(struct process *process, struct task *parent);

static inline bool task_is_leader(const struct task *task)
{
    return task == task->process->leader;
}

/* Whether all its threads have exited, and all but the leader have been released. */
static inline bool process_has_ended(const struct process *process)
{
    return process->leader->life >= TASK_ZOMBIE && process->task_count <= 1;
}

/* The body of a task's fiber: runs guest code until the task ends, then puts a reference. */
void task_run(void *owner);

struct clone_request {
    uint64_t flags;
    int exit_signal;
    int32_t tid; /* 0 for any */
    uint64_t stack, tls;
    guest_addr pidfd, parent_tid, child_tid;
};
/* Returns the child's id. Blocks. */
MUST_CHECK int64_t task_clone(struct task *task, const struct clone_request *request);
/* unshare(2). Blocks. */
MUST_CHECK int task_unshare(struct task *task, uint64_t flags);
/* Lets a parent that waits in vfork for this task go on. */
void task_release_vfork(struct task *task);

/* Marks the process as ending with `wait_status`, unless it is ending already. */
void process_settle_status(struct process *process, int wait_status);
/* Has the task end, with `wait_status`, as soon as it is back in its loop. */
void task_kill(struct task *task, int wait_status);
/* Ends the calling task. Blocks. */
void task_exit(struct task *task);
/* Removes a zombie for good; with a leader goes its process. */
void task_release(struct task *task);
/* Tells whoever waits for a zombie, or releases it if nobody will. */
void task_announce_exit(struct task *task);
/* What wait4 gives for a task that is ending. */
int task_exit_status(const struct task *task);

void child_describe_exit(struct task *child, struct linux_siginfo *info);
/* Tells `parent`, which may be a tracer, that `child` has stopped or continued. */
void child_announce_change(struct task *child, struct process *parent, int code, int status);

struct wait_request {
    int kind; /* LINUX_P_ALL, LINUX_P_PID or LINUX_P_PGID */
    int32_t id;
    uint32_t options;
};
struct wait_result {
    struct linux_siginfo info;
    int status;
    struct platform_usage usage;
};
/* Returns the id of the child or tracee found, or 0 under WNOHANG. Blocks. */
MUST_CHECK int32_t child_wait(struct task *task, const struct wait_request *request,
                              struct wait_result *result);

/* The group `id` of `session`, even if it is empty; with NULL, the one that has members. */
struct pgroup *pgroup_find_in(const struct session *session, int32_t id);
/* Puts the process in `pgroup`, and in no other. */
void process_join_pgroup(struct process *process, struct pgroup *pgroup);
/* Has the process lead a group in `session` or, if that is NULL, in a new one with that `id`. */
MUST_CHECK int process_enter_session(struct process *process, struct session *session, int32_t id);
/* setsid(2) and setpgid(2). */
MUST_CHECK int process_new_session(struct process *process);
MUST_CHECK int process_set_pgroup(struct process *caller, int32_t pid, int32_t id);
/* Call once `child` or its former `parent` has ended: if that orphaned a group with stopped
 * members, hangs it up. */
void pgroup_check_orphaned(const struct process *child, const struct process *parent);
