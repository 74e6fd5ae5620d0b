/* Tasks (guest threads), processes, process groups and sessions.
 *
 * Each task is a fiber whose owner is the task. It always ends by returning through its callers, so
 * cleanups run. A pointer to another task or process is good until the next block, unless counted.
 */
#pragma once

#include "base/fiber.h"
#include "platform/platform.h"
#include "sentry/kernel/clock.h"
#include "sentry/kernel/cred.h"
#include "sentry/kernel/futex.h"
#include "sentry/kernel/limits.h"
#include "sentry/kernel/signal.h"

struct fdtable;
struct fs_context;
struct mm;
struct tty;

struct session {
    unsigned refs;
    int32_t id;
    struct tty *tty; /* the controlling terminal, or NULL; terminal code sets it */
};

struct pgroup {
    unsigned refs;
    int32_t id;
    struct session *session;
    struct list members; /* of process.pgroup_link */
};

struct process {
    unsigned refs;
    int32_t pid;
    struct process *parent; /* NULL for the first */
    struct task *leader;
    struct list tasks; /* of task.process_link */
    size_t task_count;
    struct pgroup *pgroup;
    struct list pgroup_link;
    bool has_tty; /* its session's terminal is its own; inherited by fork, cleared by setsid */
    bool is_subreaper;
    int64_t start_ns;
    struct process_limits limits;
    struct process_timers *timers;
    struct platform_usage past_usage;     /* of its ended threads */
    struct platform_usage children_usage; /* of the children that it has waited for */
};

/* How to go on with a call that returned -ERESTART_RESTARTBLOCK. */
struct restart_block {
    int64_t (*resume)(struct task *task, const struct restart_block *block);
    int64_t deadline_ns;
    uint64_t words[5];
};

struct task {
    unsigned refs;
    int32_t tid;
    struct process *process;
    struct list process_link;
    struct fiber *fiber; /* NULL once it has ended */
    char name[16];
    int64_t start_ns;
    bool sleeping; /* in a wait; wait queues set it */
    uint64_t sleeps;

    /* These four are NULL once it has exited. */
    struct mm *mm;
    struct platform_thread *thread;
    struct fdtable *fds;
    struct fs_context *fs;

    /* Memory code keeps these. */
    struct list mm_link;
    bool in_guest, thread_lent;
    struct platform_usage past_usage; /* of the platform threads that it no longer has */

    struct cred *cred;
    bool no_new_privs;
    int parent_death_signal;
    struct task_tuning tuning;
    struct task_futex futex;
    struct sem_undo_list *sem_undo;
    struct restart_block restart;
};

/* The task whose fiber is running; NULL in a callback. */
static inline struct task *task_current(void)
{
    struct fiber *fiber = fiber_current();
    return fiber ? fiber_owner(fiber) : NULL;
}

struct task *task_get(struct task *task);
void task_put(struct task *task);
DEFINE_AUTO(task, struct task, task_put)
struct process *process_get(struct process *process);
void process_put(struct process *process);
DEFINE_AUTO(process, struct process, process_put)
struct pgroup *pgroup_get(struct pgroup *pgroup);
void pgroup_put(struct pgroup *pgroup);
struct session *session_get(struct session *session);
void session_put(struct session *session);

/* Borrowed, or NULL. Zombies are found until they are reaped. */
struct task *task_find(int32_t tid);
struct process *process_find(int32_t pid);
struct pgroup *pgroup_find(int32_t id);
/* The one with the lowest id above the given one, or NULL. */
struct task *task_after(int32_t tid);
struct process *process_after(int32_t pid);
bool pgroup_is_orphaned(const struct pgroup *pgroup);

/* Makes the first process, in a session of its own, with credentials and limits from
 * sandbox_config, an empty descriptor table, and no `fs` or `mm`. Its fiber calls `setup`, which
 * must end with a successful exec_program, and then runs the guest. */
MUST_CHECK int task_start_first(void (*setup)(struct task *task));

/* The point of no return of exec: ends the other threads, makes the task the leader, and releases
 * its futexes and a parent waiting in vfork. Fails only if the task is being killed. Blocks. */
MUST_CHECK int task_exec_begin(struct task *task);
/* Once the new image is in place: installs `cred`, which it takes, and `name`; resets signals and
 * timers; unshares the descriptor table and closes what is close-on-exec; tells a tracer. Blocks.
 */
void task_exec_finish(struct task *task, struct cred *cred, const char *name);
