/* The host processes behind threads: their table, their signals, their usage and their end.
 *
 * All are the sentry's children, and are reaped only here, under the kernel lock. So the pid of a
 * thread that is not `dead` cannot have been reused. */
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/host.h"
#include "platform/internal.h"

/* Host processes that a hostile stub may hide from the sentry's count. */
#define STRAYS_MAX 64
/* How long a stub that is wanted may take over a command before it is killed. */
#define PATIENCE_NS (30 * NS_PER_SEC)
/* A kill needs a pidfd on some hosts, and descriptors can run out. */
#define KILL_RETRY_NS (50 * NS_PER_MS)

#define FEW_CHILDREN 32
#define SWEEP_DELAY_NS (10 * NS_PER_MS)

enum cpu_clock {
    CPU_CLOCK_TICKS,
    CPU_CLOCK_USER_TICKS,
    CPU_CLOCK_EXACT
};

static struct hash_table threads;
static struct list dying = LIST_INITIALIZER(dying); /* destroyed, and not yet reaped */
static unsigned stray_count;

static struct platform_thread *thread_find(int pid)
{
    hash_for_each_match (thread, &threads, hash_u64((uint64_t)pid), struct platform_thread,
                         pid_node) {
        if (thread->pid == pid)
            return thread;
    }
    return NULL;
}

static void thread_free(struct platform_thread *thread)
{
    list_remove(&thread->link);
    host_close(thread->pidfd);
    space_free_slot(thread->space, thread->mailbox);
    mem_free(thread);
}

void thread_parked(struct platform_thread *thread)
{
    thread->busy = thread->running = false;
    timer_cancel(&thread->patience);
    if (thread->waiter)
        fiber_wake(thread->waiter);
}

void thread_await(struct platform_thread *thread)
{
    assert(!thread->waiter);
    thread->waiter = fiber_current();
    while (thread->busy)
        fiber_park();
    thread->waiter = NULL;
}

void thread_note_usage(struct platform_thread *thread, const void *rusage)
{
    struct rusage host;
    memcpy(&host, rusage, sizeof(host));
    thread->usage.max_rss_kib = (uint32_t)host.ru_maxrss;
    thread->usage.minor_faults = (uint32_t)host.ru_minflt;
    thread->usage.major_faults = (uint32_t)host.ru_majflt;
    thread->usage.voluntary_switches = (uint32_t)host.ru_nvcsw;
    thread->usage.involuntary_switches = (uint32_t)host.ru_nivcsw;
}

/* Divides the time as Linux does: neither part ever goes back. */
static void note_times(struct platform_usage *usage, int64_t total_ns, int64_t system_ns)
{
    if (total_ns <= usage->user_ns + usage->system_ns)
        return;
    usage->system_ns = MIN(MAX(system_ns, usage->system_ns), total_ns - usage->user_ns);
    usage->user_ns = total_ns - usage->system_ns;
}

static int64_t timeval_ns(struct timeval time)
{
    return time.tv_sec * NS_PER_SEC + time.tv_usec * NS_PER_US;
}

static void thread_died(struct platform_thread *thread, const struct rusage *rusage)
{
    int64_t system_ns = timeval_ns(rusage->ru_stime);
    note_times(&thread->usage, timeval_ns(rusage->ru_utime) + system_ns, system_ns);
    hash_remove(&threads, &thread->pid_node);
    thread->dead = true;
    if (platform.backend->forget)
        platform.backend->forget(thread);
    thread_parked(thread);
    if (thread->destroyed)
        thread_free(thread);
}

/* Takes one report from the child `pid`, or from any; returns what wait4 does. */
static int collect(int pid)
{
    int status = 0;
    struct rusage rusage = {0};
    pid = (int)host_call(SYS_wait4, pid, &status, WNOHANG | __WALL, &rusage);
    struct platform_thread *thread = pid > 0 ? thread_find(pid) : NULL;
    if (!thread) {
        if (pid > 0 && !WIFSTOPPED(status) && stray_count)
            stray_count--;
        return pid;
    }
    thread_note_usage(thread, &rusage);
    if (!WIFSTOPPED(status))
        thread_died(thread, &rusage);
    else if (platform.backend->stopped)
        platform.backend->stopped(thread, status);
    return pid;
}

bool thread_poll(const struct platform_thread *thread)
{
    return thread->dead || collect(thread->pid) != 0;
}

static void sweep(UNUSED struct timer *timer)
{
    while (collect(-1) > 0)
        ;
}

/* Asking about any child takes time for each one, and signals merge. So with many children, only
 * the one that is named and those that were killed are asked now, and the rest a little later. */
static void on_child_signal(struct watch *watch, UNUSED uint32_t events)
{
    static struct timer sweeper = {.fire = sweep};
    struct signalfd_siginfo info = {0};
    host_call(SYS_read, watch->fd, &info, sizeof(info));
    if (threads.count <= FEW_CHILDREN || platform.backend->stopped) {
        sweep(NULL);
    } else {
        if (info.ssi_pid)
            collect((int)info.ssi_pid);
        for (const struct platform_thread *oldest;
             (oldest = list_first(&dying, struct platform_thread, link)) && thread_poll(oldest);)
            ;
        if (!sweeper.armed)
            timer_arm(&sweeper, host_monotonic_ns() + SWEEP_DELAY_NS);
    }
    int err = watch_arm(watch, POLLIN);
    assert(err == 0);
}

int threads_init(void)
{
    static struct watch watch = {.ready = on_child_signal};
    if (watch.registered)
        return 0; /* The other platform was tried first. */
    uint64_t mask = LINUX_SIGBIT(SIGCHLD), default_action[4] = {0};
    host_call(SYS_rt_sigaction, SIGCHLD, default_action, NULL, sizeof(mask));
    host_call(SYS_rt_sigprocmask, SIG_BLOCK, &mask, NULL, sizeof(mask));
    watch.fd = (int)host_call(SYS_signalfd4, -1, &mask, sizeof(mask), SFD_CLOEXEC | SFD_NONBLOCK);
    return watch.fd < 0 ? watch.fd : watch_arm(&watch, POLLIN);
}

static void lose_patience(struct timer *timer)
{
    platform_kill(container_of(timer, struct platform_thread, patience));
}

int thread_new(struct space *space, struct platform_thread **out)
{
    AUTO(mem) struct platform_thread *thread = MEM_NEW(struct platform_thread);
    int err = !thread ? -ENOMEM : space ? 0 : space_new(&space);
    if (err < 0)
        return err;
    thread->space = space;
    thread->mailbox = space_take_slot(space);
    if (!thread->mailbox)
        return -EAGAIN;
    thread->mailbox->turn = TURN_SENTRY_SLOW;
    thread->pidfd = -1;
    thread->dead = true;
    thread->patience.fire = lose_patience;
    list_init(&thread->link);
    *out = TAKE(thread);
    return 0;
}

void thread_adopt(struct platform_thread *thread, int pid, bool is_zygote)
{
    thread->pid = pid;
    thread->dead = false;
    hash_insert(&threads, &thread->pid_node, hash_u64((uint64_t)pid));
    platform.backend->adopt(thread, is_zygote);
}

bool thread_pid_is_unclaimed(int pid)
{
    return pid > 0 && !thread_find(pid) && collect(pid) == 0;
}

void thread_note_stray(void)
{
    stray_count++;
}

bool thread_strays_exceeded(void)
{
    return stray_count >= STRAYS_MAX;
}

static void thread_signal(struct platform_thread *thread, int signal)
{
    if (thread->dead)
        return;
    if (!platform.services.open_pidfd) {
        host_call(SYS_kill, thread->pid, signal);
        return;
    }
    if (thread->pidfd < 0)
        thread->pidfd = platform.services.open_pidfd(thread->pid);
    if (thread->pidfd >= 0)
        host_call(SYS_pidfd_send_signal, thread->pidfd, signal, NULL, 0);
}

void platform_kill(struct platform_thread *thread)
{
    thread_signal(thread, SIGKILL);
    if (!thread->dead && platform.services.open_pidfd && thread->pidfd < 0)
        timer_arm(&thread->patience, host_monotonic_ns() + KILL_RETRY_NS);
}

static void start_patience(struct platform_thread *thread)
{
    if (!thread->patience.armed)
        timer_arm(&thread->patience, host_monotonic_ns() + PATIENCE_NS);
}

void platform_interrupt(struct platform_thread *thread)
{
    if (thread->running) {
        if (!thread->interrupted) {
            thread->interrupted = true;
            atomic_store(&thread->mailbox->interrupt, 1);
            if (atomic_load(&thread->mailbox->takes_signals))
                thread_signal(thread, STUB_INTERRUPT_SIGNAL);
        }
    } else if (thread->busy) {
        start_patience(thread);
    }
}

struct mutex *thread_claim(struct platform_thread *thread)
{
    if (thread->running) {
        platform_interrupt(thread);
        start_patience(thread);
    }
    return mutex_locked(&thread->lock);
}

void platform_recall(struct platform_thread *thread)
{
    mutex_unlock(thread_claim(thread));
}

bool platform_alive(const struct platform_thread *thread)
{
    return !thread->dead;
}

static int64_t cpu_clock_ns(int pid, enum cpu_clock clock)
{
    struct timespec time = {0};
    host_call(SYS_clock_gettime, (int)(~(unsigned)pid << 3 | clock), &time);
    return time.tv_sec * NS_PER_SEC + time.tv_nsec;
}

void platform_usage(struct platform_thread *thread, struct platform_usage *usage)
{
    if (!thread->dead) {
        /* Ticks give the ratio, and the scheduler's clock the total. */
        int64_t total_ns = cpu_clock_ns(thread->pid, CPU_CLOCK_EXACT);
        int64_t ticked_ns = cpu_clock_ns(thread->pid, CPU_CLOCK_TICKS);
        int64_t user_ns = ticked_ns ? cpu_clock_ns(thread->pid, CPU_CLOCK_USER_TICKS) : 0;
        double share = ticked_ns > user_ns ? (double)(ticked_ns - user_ns) / (double)ticked_ns : 0;
        note_times(&thread->usage, total_ns, (int64_t)(share * (double)total_ns));
    }
    *usage = thread->usage;
}

void platform_destroy(struct platform_thread *thread, struct platform_usage *usage)
{
    if (thread->lock.owner)
        platform_recall(thread);
    if (usage)
        platform_usage(thread, usage);
    if (thread->dead) {
        thread_free(thread);
        return;
    }
    thread->destroyed = true;
    list_remove(&thread->link);
    list_append(&dying, &thread->link);
    platform_kill(thread);
}

struct linux_regs *platform_regs(struct platform_thread *thread)
{
    return &thread->regs;
}

unsigned platform_cpu(const struct platform_thread *thread)
{
    return thread->cpu;
}

void platform_run(struct platform_thread *thread, struct platform_event *event)
{
    /* An interrupt may come while we wait for the lock, so the caller must then look again. */
    bool waited = thread->lock.owner;
    MUTEX_GUARD(&thread->lock);
    event->kind = PLATFORM_INTERRUPTED;
    event->trapped = false;
    event->answered_trap_count = 0;
    if (!waited && !thread->dead && regs_sanitize(&thread->regs, event))
        platform.backend->run(thread, event);
    if (unlikely(thread->interrupted)) {
        thread->interrupted = false;
        atomic_store_explicit(&thread->mailbox->interrupt, 0, memory_order_relaxed);
    }
    if (thread->dead)
        event->kind = PLATFORM_DIED;
    if (event->kind != PLATFORM_SYSCALL)
        thread->regs.orig_rax = UINT64_MAX;
}
