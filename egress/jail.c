/* Egress's climb up the confinement ladder. It keeps the host's network namespace, and takes no pid
 * or IPC namespace, because its filter reaches neither. */
#include "egress/jail.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/confine.h"
#include "base/host.h"
#include "base/log.h"
#include "egress/granted.h"
#include "egress/report.h"

/* Any directory serves as the mount point of the new root, and this one is known to exist. */
#define NEW_ROOT "/proc"
#define HOSTS_FILE "/etc/hosts"
#define TARGET_BYTES 64

extern const struct filter_program egress_host_filters[FILTER_VARIANTS];

void jail_need(int64_t result, const char *what)
{
    if (result < 0)
        report_start_failure("egress cannot %s: %s; see `stockade doctor`", what,
                             error_text(result));
}

/* Shows a socket in the new root, under the name that it has in /proc/self/fd, which is the working
 * directory. */
static void bind_in_new_root(int fd)
{
    char target[TARGET_BYTES];
    IGNORE(snprintf(target, sizeof(target), NEW_ROOT "/%d", fd));
    jail_need(host_call(SYS_mknodat, AT_FDCWD, target, S_IFREG, 0), "make a mount point");
    jail_need(host_call(SYS_mount, target + sizeof(NEW_ROOT), target, NULL, MS_BIND, NULL),
              "mount a granted socket");
}

/* A mount would not do: a container's hosts file can be a mount of a deleted file, which cannot be
 * mounted again. */
static void copy_hosts_file(void)
{
    AUTO(fd) int from = (int)host_call(SYS_openat, AT_FDCWD, HOSTS_FILE, O_RDONLY);
    if (from < 0)
        return;
    jail_need(host_call(SYS_mkdirat, AT_FDCWD, NEW_ROOT "/etc", S_IRWXU), "make a directory");
    AUTO(fd)
    int to = (int)host_call(SYS_openat, AT_FDCWD, NEW_ROOT HOSTS_FILE, O_WRONLY | O_CREAT, S_IRUSR);
    jail_need(to, "make its hosts file");
    char bytes[PAGE_BYTES];
    for (int64_t got; (got = host_call(SYS_read, from, bytes, sizeof(bytes))) > 0;)
        jail_need(host_call(SYS_write, to, bytes, got), "copy " HOSTS_FILE);
}

/* Moves into a root that holds only the hosts file and the granted sockets, if the host lets us
 * mount. */
static bool enter_new_root(void)
{
    if (host_call(SYS_mount, "none", NEW_ROOT, "tmpfs", MS_NOSUID | MS_NODEV, "mode=0700") < 0)
        return false;
    copy_hosts_file();
    for (uint32_t i = 0; granted_fd(i) >= 0; i++)
        bind_in_new_root(granted_fd(i));
    jail_need(host_call(SYS_chroot, NEW_ROOT), "change its root");
    jail_need(host_call(SYS_chdir, "/"), "change its directory");
    return true;
}

/* A user namespace of its own would cost a container's egress its say over low ports. */
static bool unshare_mounts(const struct settings *settings)
{
    if (!settings->resolver_file)
        return settings->in_namespaces && confine_unshare(CLONE_NEWNS) == 0;
    return host_call(SYS_unshare, CLONE_NEWNS) == 0 &&
           host_call(SYS_mount, NULL, "/", NULL, MS_REC | MS_SLAVE) == 0;
}

void jail_enter(const struct settings *settings)
{
    bool has_namespaces = unshare_mounts(settings);
    /* Only now: a file can be mounted only from the namespace that it was opened in. */
    granted_open();
    jail_need(host_call(SYS_chdir, "/proc/self/fd"), "enter /proc/self/fd");
    bool has_own_root = has_namespaces && enter_new_root();

    jail_need(host_call(SYS_prctl, PR_SET_DUMPABLE, 0), "guard its memory");
    if (!settings->binds_low_ports || confine_keep_only(CAP_TO_MASK(CAP_NET_BIND_SERVICE)) < 0)
        jail_need(confine_drop_privileges(), "drop its privileges");
    AUTO(fd) int hosts = (int)host_call(SYS_openat, AT_FDCWD, HOSTS_FILE, O_PATH);
    struct confine_grant grant = {hosts, CONFINE_READ};
    if (confine_landlock_abi() > 0)
        jail_need(confine_landlock_with_tcp(&grant, hosts >= 0), "enter its Landlock domain");
    else if (!has_own_root)
        jail_need(-ENOSYS, "be confined by either user namespaces or Landlock");
    unsigned when = settings->resolver_file ? WHEN_CONTAINER : 0;
    jail_need(confine_install_filter(&egress_host_filters[when], 0),
              "install its system call filter");
}
