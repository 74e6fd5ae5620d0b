/* Starts a program as vfork does: the child borrows our memory until it calls execve. */
#include "cli/spawn.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/confine.h"
#include "base/host.h"
#include "cli/text.h"

#define CHILD_STACK_BYTES (32 * KIB)
#define INSTALLED_PROGRAMS "../libexec/stockade"

struct child {
    const struct spawn *spawn;
    uint32_t uid, gid;
    int error;
};

static int (*first_step)(void);

void spawn_prepare_with(int (*step)(void))
{
    first_step = step;
}

const char *spawn_find_program(const char *name)
{
    static const char *directory;
    if (!directory) {
        char self[PATH_MAX];
        ssize_t length = readlink("/proc/self/exe", self, sizeof(self));
        if (length < 0)
            FAIL("cannot find my own program: %s; /proc must be mounted", error_text(errno));
        directory = path_parent(text_format("%.*s", (int)length, self));
    }
    if (path_exists(directory, name))
        return path_absolute(directory, name);
    const char *installed = path_absolute(directory, INSTALLED_PROGRAMS);
    if (!path_exists(installed, name))
        FAIL("cannot find %s in \"%s\" or \"%s\"; build or install all of Stockade", name,
             directory, installed);
    return path_absolute(installed, name);
}

/* Capabilities outlive execve only if they are ambient, as our uid is not the namespace's root. */
static int keep_capabilities(void)
{
    static const int kept[] = {CAP_SYS_ADMIN, CAP_SYS_CHROOT};
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    /* The others stay: root would get them back from execve, and lose its death signal with that.
     */
    int64_t err = host_call(SYS_capget, &header, sets);
    for (size_t i = 0; i < ARRAY_SIZE(kept); i++)
        sets[0].inheritable |= CAP_TO_MASK(kept[i]);
    if (err == 0)
        err = host_call(SYS_capset, &header, sets);
    for (size_t i = 0; i < ARRAY_SIZE(kept) && err == 0; i++)
        err = host_call(SYS_prctl, PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, kept[i]);
    return (int)err;
}

static int arrange_descriptors(const struct spawn *spawn)
{
    /* First out of the way, since one's source can be another's place. */
    int moved[SPAWN_FDS_MAX];
    for (int i = 0; i < spawn->fd_count; i++) {
        moved[i] = spawn->fds[i] < 0 ? -1 : fcntl(spawn->fds[i], F_DUPFD, spawn->fd_count);
        if (spawn->fds[i] >= 0 && moved[i] < 0)
            return -errno;
    }
    for (int i = 0; i < spawn->fd_count; i++) {
        if (moved[i] < 0)
            close(i);
        else if (dup2(moved[i], i) < 0)
            return -errno;
    }
    closefrom(spawn->fd_count);
    return 0;
}

static void reset_signals(void)
{
    for (int number = 1; number < NSIG; number++)
        IGNORE(signal(number, SIG_DFL));
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

/* Our programs hold every guest's descriptors, and reserve large sparse files and mappings. The
 * user's soft limits still bind the guest, since the sentry applies them. */
static void raise_soft_limits(void)
{
    static const int resources[] = {RLIMIT_NOFILE, RLIMIT_FSIZE, RLIMIT_AS};
    for (size_t i = 0; i < ARRAY_SIZE(resources); i++) {
        struct rlimit limit;
        if (getrlimit(resources[i], &limit) == 0 && limit.rlim_cur < limit.rlim_max)
            setrlimit(resources[i], &(struct rlimit){limit.rlim_max, limit.rlim_max});
    }
}

/* A host may keep a new process on its parent's core, or bring it back there as it executes. */
static void keep_off_this_cpu(cpu_set_t *allowed)
{
    if (sched_getaffinity(0, sizeof(*allowed), allowed) < 0)
        return;
    cpu_set_t others = *allowed;
    CPU_CLR((size_t)sched_getcpu(), &others);
    sched_setaffinity(0, sizeof(others), &others);
}

static int prepare_child(const struct child *child)
{
    if (child->spawn->runs_beside)
        keep_off_this_cpu(child->spawn->runs_beside);
    if (setsid() < 0)
        return -errno;
    int err = 0;
    if (child->spawn->in_namespaces) {
        err = confine_map_ids(child->uid, child->gid);
        if (err == 0)
            err = keep_capabilities();
    }
    if (err == 0 && child->spawn->dies_with_parent)
        err = (int)host_call(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
    reset_signals();
    raise_soft_limits();
    return err < 0 ? err : arrange_descriptors(child->spawn);
}

static int run_child(void *argument)
{
    struct child *child = argument;
    const char *const *argv = child->spawn->argv;
    child->error = first_step ? first_step() : 0;
    if (child->error == 0)
        child->error = prepare_child(child);
    if (child->error == 0 && child->spawn->lie_dormant)
        child->spawn->lie_dormant();
    if (child->error == 0)
        child->error = (int)host_call(SYS_execve, argv[0], argv, (const char *[]){NULL});
    return EXIT_STOCKADE_FAILED;
}

pid_t spawn_program(const struct spawn *spawn)
{
    alignas(max_align_t) char stack[CHILD_STACK_BYTES];
    struct child child = {.spawn = spawn, .uid = geteuid(), .gid = getegid()};
    int namespaces = spawn->in_namespaces ? CLONE_NEWUSER | CLONE_NEWPID : 0;
    int borrowing = spawn->lie_dormant ? 0 : CLONE_VM | CLONE_VFORK;
    pid_t pid = clone(run_child, stack + sizeof(stack), borrowing | SIGCHLD | namespaces, &child);
    if (pid < 0)
        return -errno;
    if (child.error < 0)
        waitpid(pid, NULL, 0);
    return child.error < 0 ? child.error : pid;
}
