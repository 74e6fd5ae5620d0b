/* Tasks (guest threads), processes, process groups and sessions.
 *
 * Each task is a fiber whose owner is the task. It always ends by returning through its callers, so
 * cleanups run. A pointer to another task or process is good until the next block, unless counted.
 *
 * One process is built in: a root-owned task with no memory or files, which ignores signals and
 * reaps its children. Each command's first process is its child. It is pid 1 and leads session 1,
 * unless the first command takes that place: then it has the id 0, and no lookup finds it. */
#pragma once

#include "base/fiber.h"
#include "platform/platform.h"
#include "sentry/kernel/clock.h"
#include "sentry/kernel/cred.h"
#include "sentry/kernel/futex.h"
#include "sentry/kernel/limits.h"
#include "sentry/kernel/ptrace.h"
#include "sentry/kernel/seccomp.h"
#include "sentry/kernel/signal.h"
#include "sentry/kernel/tuning.h"
#include "sentry/vfs/loans.h"

struct command_config;
struct core_dump;
struct fdtable;
struct fs_context;
struct mm;
struct tty;
struct user_account;

#define INIT_PID 1

/* An object's place in one of the tables of ids. */
struct pid_entry {
    struct tree_node node;
    int32_t id;
};

struct session {
    unsigned refs;
    int32_t id;
    struct pid_entry entry;
    struct tty *tty; /* the controlling terminal, or NULL; terminal code sets it */
    int32_t job_pid; /* if it was made for a command that does not lead it: that one's; else 0 */
};

struct pgroup {
    unsigned refs;
    int32_t id;
    struct pid_entry entry;
    struct session *session;
    struct list members; /* of process.pgroup_link */
};

struct process {
    unsigned refs;
    int32_t pid;
    struct process *parent;   /* NULL for the built-in one, and once reaped */
    struct task *parent_task; /* the thread of `parent` that it belongs to */
    struct list children;     /* of process.sibling_link, oldest first */
    struct list sibling_link;
    struct list tracees; /* of task.trace.link, for all its threads */
    struct task *leader; /* valid as long as the process is, and so is its `cred` */
    struct list tasks;   /* of task.process_link; has the leader until it is reaped */
    size_t task_count;
    size_t live_count;     /* of the tasks that have not begun to exit */
    struct pgroup *pgroup; /* valid as long as the process is */
    struct list pgroup_link;
    bool has_tty; /* its session's terminal is its own; inherited by fork, cleared by setsid */
    uint32_t command_id; /* of the command that it comes from; fork passes it on */
    bool leads_command;
    bool is_builtin;
    bool is_unkillable; /* a guest's own pid 1, which gets only the signals that it handles */
    bool is_subreaper;
    bool has_execed;
    bool child_has_failed;       /* so its own failure may be only that one, passed on */
    bool exiting;                /* as a whole, with `exit_status` */
    int exit_status;             /* as wait4 gives it */
    int exit_signal;             /* for the parent */
    struct core_dump *core_dump; /* while one is being made */
    uint64_t exec_count, parent_exec_count;
    struct waitq child_events; /* a child or a tracee has changed state */
    struct waitq exit_events;  /* one of its own threads has ended */
    struct process_signals signals;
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

enum task_life {
    TASK_ALIVE,
    TASK_EXITING, /* giving up its resources */
    TASK_ZOMBIE,
    TASK_REAPED,
};

struct task {
    unsigned refs;
    int32_t tid;
    struct pid_entry entry;
    enum task_life life;
    int exit_status; /* as wait4 gives it */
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
    bool in_guest;
    struct platform_usage past_usage; /* of the platform threads that it no longer has */

    struct task_loan loan;
    struct cred *cred;
    bool no_new_privs;
    int parent_death_signal;
    struct task_tuning tuning;
    struct task_futex futex;
    struct sem_undo_list *sem_undo;
    struct restart_block restart;

    struct task_signals signals;
    struct timer kill_timer; /* bounds how long it can resist being killed */
    struct task_trace trace;
    struct task_seccomp seccomp;
    size_t child_count;         /* of the processes whose `parent_task` it is */
    struct task *vfork_parent;  /* waiting for it to exec or exit, or NULL */
    guest_addr set_child_tid;   /* where it stores its id as it starts */
    struct user_account *owner; /* of the real uid that it is counted against */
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

/* Ends all threads of the process, which leaves `wait_status` unless it is ending already. */
void process_kill(struct process *process, int wait_status);

/* The letter that ps shows: R, S, T, t, Z or X. */
char task_state(const struct task *task);

struct task_totals {
    size_t tasks;     /* now, zombies included */
    uint64_t created; /* since the sandbox started */
    int32_t last_pid;
    struct platform_usage ended_usage; /* of the tasks that have exited */
};
const struct task_totals *task_totals(void);

/* Call after installing credentials with another real uid: moves the task to that user's count for
 * RLIMIT_NPROC and RLIMIT_SIGPENDING. */
void task_uid_changed(struct task *task);

/* Makes the built-in process. Its fiber runs `body`, which never returns. */
MUST_CHECK int task_start_builtin(void (*body)(void *task));
/* Makes the first process of the command `id`, with an empty descriptor table and no `fs` or `mm`.
 * Its fiber runs `body`, which has a reference to the task, and ends with task_run after a
 * successful exec_program, or else with task_exit. */
MUST_CHECK int task_start_command(const struct command_config *config, uint32_t id,
                                  void (*body)(void *task), struct process **out);
/* What the kernel tells sentry/boot/ about the first process of a command. Neither blocks. */
void command_exited(const struct process *process);
void command_stopped(const struct process *process);

/* The point of no return of exec: ends the other threads, makes the task the leader, and releases
 * its futexes and a parent waiting in vfork. Fails only if the task is being killed. Blocks. */
MUST_CHECK int task_exec_begin(struct task *task);
/* Once the new image is in place: installs `cred`, which it takes, and `name`; resets signals and
 * timers; unshares the descriptor table and closes what is close-on-exec; tells a tracer. Blocks.
 */
void task_exec_finish(struct task *task, struct cred *cred, const char *name);
