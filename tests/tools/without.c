/* without FEATURE... -- COMMAND...
 *
 * Runs a command as a poorer host would, by means of a seccomp filter:
 *   namespaces     user namespaces are refused, as in a default Docker container
 *   mounts         they are granted but useless, as on Ubuntu 24.04
 *   landlock       the kernel has none
 *   ptrace         it is refused
 *   guest-memory   process_vm_readv and process_vm_writev are refused
 *   privilege      Docker's default profile: no namespaces, mounts or other administration, and no
 *                  call that is newer than Linux 5.15
 *   listener       a seccomp listener is taken already, as on WSL2
 *   signal-scopes  Landlock is older than Linux 6.12; this takes the listener too */
#include <err.h>
#include <poll.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/confine.h"

#define FIRST_NEW_CALL 449 /* futex_waitv, of Linux 5.16 */

static void check(int result)
{
    if (result < 0)
        errx(1, "libseccomp: %s", strerror(-result));
}

static void refuse_namespaces(scmp_filter_ctx filter)
{
    struct scmp_arg_cmp new_user = SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_NEWUSER, CLONE_NEWUSER);
    check(seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(clone), 1, new_user));
    check(seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(unshare), 0));
    check(seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0));
}

static void refuse(scmp_filter_ctx filter, const char *names)
{
    char name[32];
    for (int length; sscanf(names, "%31s%n", name, &length) == 1; names += length) {
        int call = seccomp_syscall_resolve_name(name);
        check(seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), call, 0));
    }
}

static void refuse_privilege(scmp_filter_ctx filter)
{
    refuse_namespaces(filter);
    refuse(filter, "acct add_key bpf clock_settime fanotify_init fsconfig fsmount fsopen fspick "
                   "get_mempolicy io_uring_enter io_uring_register io_uring_setup ioperm iopl kcmp "
                   "keyctl mbind migrate_pages mount mount_setattr move_mount move_pages "
                   "open_by_handle_at open_tree perf_event_open personality pidfd_getfd pivot_root "
                   "process_madvise quotactl request_key set_mempolicy setdomainname sethostname "
                   "setns syslog umount2 userfaultfd vhangup");
    for (int call = FIRST_NEW_CALL; call < FIRST_NEW_CALL + 60; call++)
        check(seccomp_rule_add_exact(filter, SCMP_ACT_ERRNO(ENOSYS), call, 0));
}

/* Returns whether the feature needs a listener. */
static bool take_away(scmp_filter_ctx filter, const char *feature)
{
    const int landlock = SCMP_SYS(landlock_create_ruleset);
    if (strcmp(feature, "namespaces") == 0) {
        refuse_namespaces(filter);
    } else if (strcmp(feature, "mounts") == 0) {
        check(seccomp_rule_add(filter, SCMP_ACT_ERRNO(EACCES), SCMP_SYS(mount), 0));
    } else if (strcmp(feature, "landlock") == 0) {
        check(seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), landlock, 0));
    } else if (strcmp(feature, "ptrace") == 0) {
        refuse(filter, "ptrace");
    } else if (strcmp(feature, "guest-memory") == 0) {
        refuse(filter, "process_vm_readv process_vm_writev");
    } else if (strcmp(feature, "privilege") == 0) {
        refuse_privilege(filter);
    } else if (strcmp(feature, "listener") == 0) {
        check(seccomp_rule_add(filter, SCMP_ACT_NOTIFY, SCMP_SYS(tuxcall), 0));
        return true;
    } else if (strcmp(feature, "signal-scopes") == 0) {
        check(seccomp_rule_add(filter, SCMP_ACT_NOTIFY, landlock, 1, SCMP_A0(SCMP_CMP_EQ, 0, 0)));
        return true;
    } else {
        errx(1, "unknown feature %s", feature);
    }
    return false;
}

/* Holds the listener while the parent lives, and tells whoever asks Landlock's version. */
static _Noreturn void serve(int listener, int landlock_abi, pid_t parent)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* A parent in a Landlock domain cannot send that signal. */
    struct pollfd sources[] = {{(int)syscall(SYS_pidfd_open, parent, 0), POLLIN, 0},
                               {listener, POLLIN, 0}};
    if (getppid() != parent)
        _exit(0);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        close(fd);
    for (;;) {
        if (poll(sources, 2, -1) > 0 && sources[0].revents)
            _exit(0);
        struct seccomp_notif *request = NULL;
        struct seccomp_notif_resp *response = NULL;
        check(seccomp_notify_alloc(&request, &response));
        if (seccomp_notify_receive(listener, request) == 0) {
            *response = (struct seccomp_notif_resp){.id = request->id, .val = landlock_abi};
            seccomp_notify_respond(listener, response);
        }
        seccomp_notify_free(request, response);
    }
}

int main(UNUSED int argc, char **argv)
{
    int abi = confine_landlock_abi();
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    bool listens = false;
    for (argv++; *argv && strcmp(*argv, "--") != 0; argv++)
        listens |= take_away(filter, *argv);
    if (!argv[0] || !argv[1])
        errx(1, "usage: without FEATURE... -- COMMAND...");

    check(seccomp_load(filter));
    pid_t parent = getpid();
    if (listens && fork() == 0)
        serve(seccomp_notify_fd(filter), MIN(abi, LANDLOCK_ABI_SCOPES - 1), parent);
    execvp(argv[1], argv + 1);
    err(1, "cannot run %s", argv[1]);
}
