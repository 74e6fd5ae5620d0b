/* The life of the built-in process: it builds the guest's tree, sleeps, and finishes the sandbox.
 */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/host.h"
#include "base/log.h"
#include "sentry/boot/boot.h"
#include "sentry/fs/mounts.h"
#include "sentry/fs/proc/proc.h"
#include "sentry/fs/projects.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/vfs.h"

#define ENDING_POLL_NS (2 * NS_PER_MS)
#define KILLING_NS_MAX NS_PER_SEC

static uint32_t run_facts;
static struct fs_context *tree;
static struct waitq changes; /* to `tree` and `finishes` */
static bool finishes;
static int32_t finish_patience_ms;

int init_enter_tree(struct task *task)
{
    while (!tree) {
        if (waitq_wait_killable(&changes, task) < 0)
            return -EINTR;
    }
    task->fs = fs_context_copy(tree);
    return task->fs ? 0 : -ENOMEM;
}

bool init_signal_command(uint32_t id, int signal)
{
    bool found = false;
    for (struct process *p = process_after(0); p; p = process_after(p->pid)) {
        if (p->is_builtin || (id && p->command_id != id))
            continue;
        found |= p->leader->life < TASK_ZOMBIE || p->task_count > 1;
        if (signal)
            signal_kernel_process(p, signal);
    }
    return found;
}

struct nap {
    struct timer timer;
    struct fiber *fiber;
};

static void end_nap(struct timer *timer)
{
    fiber_wake(container_of(timer, struct nap, timer)->fiber);
}

void init_await_command(uint32_t id, int64_t deadline_ns)
{
    struct nap nap = {.timer.fire = end_nap, .fiber = fiber_current()};
    while (init_signal_command(id, 0) && host_monotonic_ns() < deadline_ns) {
        timer_arm(&nap.timer, deadline_after(ENDING_POLL_NS));
        fiber_park();
    }
    timer_cancel(&nap.timer);
}

static void end_processes(int64_t patience_ns)
{
    if (patience_ns && init_signal_command(0, LINUX_SIGTERM)) {
        init_signal_command(0, LINUX_SIGCONT);
        init_await_command(0, deadline_after(patience_ns));
    }
    init_signal_command(0, LINUX_SIGKILL);
    init_await_command(0, deadline_after(KILLING_NS_MAX));
    fiber_yield(); /* so that commands tell how they ended */
}

/* When pid 1 exits, the host discards the rest of its namespace along with their CPU times, which
 * the user's `time` should see. Without a namespace, the supervisor inherits and reaps them. */
static void reap_guests(void)
{
    host_call(SYS_kill, -1, SIGKILL);
    while (host_call(SYS_wait4, -1, NULL, __WALL, NULL) != -ECHILD)
        continue;
}

static _Noreturn void finish(void)
{
    if (finish_patience_ms >= 0)
        end_processes(finish_patience_ms * NS_PER_MS);
    store_finish();
    uint32_t facts = run_facts | (projects_changed() ? FACT_PROJECT_CHANGED : 0);
    control_tell(&(struct control_message){.kind = CONTROL_FINISHED, .facts = facts});
    if (facts & FACT_PID_NAMESPACE)
        reap_guests();
    _exit(0);
}

static void live(void *owner)
{
    struct task *task = owner;
    if (proc_sysctls_configure() < 0 || mounts_build(task) < 0)
        _exit(EXIT_STOCKADE_FAILED);
    tree = TAKE(task->fs);
    waitq_wake_all(&changes, WAIT_ALL_EVENTS);
    platform_await_start();
    control_tell(&(struct control_message){.kind = CONTROL_READY});
    while (!finishes)
        IGNORE(waitq_wait_killable(&changes, task));
    finish();
}

void init_start(uint32_t facts)
{
    run_facts = facts;
    waitq_init(&changes);
    int err = task_start_builtin(live);
    if (err < 0)
        log_fatal("cannot make the first task: %s", error_text(err));
}

void init_finish(int32_t patience_ms)
{
    if (finishes)
        return;
    finishes = true;
    finish_patience_ms = patience_ms;
    waitq_wake_all(&changes, WAIT_ALL_EVENTS);
}
