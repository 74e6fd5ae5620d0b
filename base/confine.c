/* Namespaces, capabilities, Landlock and seccomp. Landlock's numbers are spelled out here, because
 * the build machine's headers can be older than the kernel that we run on. */
#include "base/confine.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/host.h"

#define LANDLOCK_ASK_VERSION 1
#define LANDLOCK_PATH_BENEATH 1
#define LANDLOCK_ABI_TRUNCATE 3
#define LANDLOCK_ABI_TCP 4
#define LANDLOCK_ABI_IOCTL 5

enum {
    FS_EXECUTE = 1 << 0,
    FS_WRITE_FILE = 1 << 1,
    FS_READ_FILE = 1 << 2,
    FS_READ_DIR = 1 << 3,
    FS_MAKE_CHAR = 1 << 6,
    FS_MAKE_BLOCK = 1 << 11,
    FS_FIRST_ABI = (1 << 13) - 1,
    FS_REFER = 1 << 13,
    FS_TRUNCATE = 1 << 14,
    FS_IOCTL_DEV = 1 << 15,
    FS_FOR_FILES = FS_EXECUTE | FS_WRITE_FILE | FS_READ_FILE | FS_TRUNCATE,
    NET_BIND_AND_CONNECT = 3,
    SCOPE_ABSTRACT_SOCKETS = 1 << 0,
    SCOPE_SIGNALS = 1 << 1,
};

struct landlock_ruleset {
    uint64_t files, network, scopes;
};

struct __attribute__((packed)) landlock_beneath {
    uint64_t access;
    int32_t fd;
};

static int write_setting(const char *path, const char *text)
{
    AUTO(fd) int fd = (int)host_call(SYS_openat, AT_FDCWD, path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return fd;
    int64_t written = host_call(SYS_write, fd, text, strlen(text));
    return written < 0 ? (int)written : 0;
}

static int map_to_itself(const char *path, uint32_t id)
{
    char line[32];
    IGNORE(snprintf(line, sizeof(line), "%u %u 1", id, id));
    return write_setting(path, line);
}

int confine_map_ids(uint32_t uid, uint32_t gid)
{
    int err = write_setting("/proc/self/setgroups", "deny");
    if (err == 0)
        err = map_to_itself("/proc/self/uid_map", uid);
    return err < 0 ? err : map_to_itself("/proc/self/gid_map", gid);
}

int confine_unshare(int flags)
{
    uint32_t uid = geteuid();
    uint32_t gid = getegid();
    int err = (int)host_call(SYS_unshare, CLONE_NEWUSER | flags);
    return err < 0 ? err : confine_map_ids(uid, gid);
}

int confine_empty_root(void)
{
    /* Any directory serves as the mount point, and mapping ids has shown that this one exists.
     * Unlike pivot_root and an unmount, chroot does not wait for an RCU grace period. */
    static const char where[] = "/proc";
    unsigned flags = MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC;
    int64_t err = host_call(SYS_mount, "none", where, "tmpfs", flags, "mode=0555");
    if (err == 0)
        err = host_call(SYS_chroot, where);
    return (int)(err < 0 ? err : host_call(SYS_chdir, "/"));
}

int confine_keep_only(uint32_t capabilities)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {
        {.effective = capabilities, .permitted = capabilities}};
    /* This empties the ambient set too, and with no_new_privs no execve gives any back. */
    int err = (int)host_call(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1);
    return err < 0 ? err : (int)host_call(SYS_capset, &header, sets);
}

int confine_drop_privileges(void)
{
    return confine_keep_only(0);
}

int confine_landlock_abi(void)
{
    int abi = (int)host_call(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_ASK_VERSION);
    return MAX(abi, 0);
}

static int landlock_grant(int ruleset, uint64_t handled, const struct confine_grant *grant)
{
    static const uint64_t rights[] = {
        [CONFINE_EXECUTE] = FS_EXECUTE | FS_READ_FILE,
        [CONFINE_READ] = FS_READ_FILE | FS_READ_DIR,
        [CONFINE_WRITE] = ~(uint64_t)(FS_EXECUTE | FS_MAKE_CHAR | FS_MAKE_BLOCK | FS_IOCTL_DEV),
    };
    struct stat status = {0};
    int err = (int)host_call(SYS_fstat, grant->fd, &status);
    if (err < 0)
        return err;
    struct landlock_beneath rule = {.access = rights[grant->access] & handled, .fd = grant->fd};
    if (!S_ISDIR(status.st_mode))
        rule.access &= FS_FOR_FILES;
    return (int)host_call(SYS_landlock_add_rule, ruleset, LANDLOCK_PATH_BENEATH, &rule, 0);
}

static int enter_domain(const struct confine_grant *grants, size_t count, bool scope_signals,
                        bool keep_tcp)
{
    int abi = confine_landlock_abi();
    if (abi == 0)
        return -ENOSYS;

    struct landlock_ruleset handled = {.files = FS_FIRST_ABI};
    if (abi >= LANDLOCK_ABI_RENAMES)
        handled.files |= FS_REFER;
    if (abi >= LANDLOCK_ABI_TRUNCATE)
        handled.files |= FS_TRUNCATE;
    if (abi >= LANDLOCK_ABI_TCP && !keep_tcp)
        handled.network = NET_BIND_AND_CONNECT;
    if (abi >= LANDLOCK_ABI_IOCTL)
        handled.files |= FS_IOCTL_DEV;
    if (abi >= LANDLOCK_ABI_SCOPES)
        handled.scopes = SCOPE_ABSTRACT_SOCKETS | (scope_signals ? SCOPE_SIGNALS : 0);

    AUTO(fd) int ruleset = (int)host_call(SYS_landlock_create_ruleset, &handled, sizeof(handled));
    if (ruleset < 0)
        return ruleset;
    for (size_t i = 0; i < count; i++) {
        int err = landlock_grant(ruleset, handled.files, &grants[i]);
        if (err < 0)
            return err;
    }
    return (int)host_call(SYS_landlock_restrict_self, ruleset, 0);
}

int confine_landlock(const struct confine_grant *grants, size_t count, bool scope_signals)
{
    return enter_domain(grants, count, scope_signals, false);
}

int confine_landlock_with_tcp(const struct confine_grant *grants, size_t count)
{
    return enter_domain(grants, count, true, true);
}

int confine_install_filter(const struct filter_program *program, unsigned flags)
{
    struct sock_fprog filter = {.len = program->length,
                                .filter = (struct sock_filter *)program->code};
    return (int)host_call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter);
}
