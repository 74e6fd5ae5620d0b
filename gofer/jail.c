/* The gofer's climb up the confinement ladder. It takes no pid namespace, because it must be able
 * to kill the sentry, and no network or IPC namespace, because its filter reaches neither. */
#include "gofer/jail.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/mount.h>
#include <sched.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/confine.h"
#include "base/host.h"
#include "base/log.h"
#include "gofer/volumes.h"

/* Any directory serves as the mount point of the new root, and this one is known to exist. */
#define NEW_ROOT "/proc"

#define CONTAINER_CAPABILITIES                                                                     \
    (1U << CAP_CHOWN | 1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER | 1U << CAP_FSETID)

extern const struct filter_program gofer_host_filters[FILTER_VARIANTS];

static void need(int64_t result, const char *what)
{
    if (result < 0)
        start_failed(-1, "the gofer cannot %s: %s; see `stockade doctor`", what,
                     error_text(result));
}

/* Shows `fd`'s file as `name` in the new root, and returns a descriptor for it there. */
static int bind_in_new_root(int fd, const char *name, bool is_directory, bool writable,
                            bool is_alone)
{
    char target[sizeof(NEW_ROOT) + sizeof(struct fd_path)];
    IGNORE(snprintf(target, sizeof(target), NEW_ROOT "/%s", name));
    need(is_directory ? host_call(SYS_mkdirat, AT_FDCWD, target, S_IRWXU)
                      : host_call(SYS_mknodat, AT_FDCWD, target, S_IFREG, 0),
         "make a mount point");
    need(host_call(SYS_mount, fd_path(fd).text, target, NULL, MS_BIND | (is_alone ? 0 : MS_REC),
                   NULL),
         "mount a tree");
    struct mount_attr attr = {.attr_set = MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID |
                                          (writable ? 0 : MOUNT_ATTR_RDONLY)};
    need(host_call(SYS_mount_setattr, AT_FDCWD, target, AT_RECURSIVE, &attr, sizeof(attr)),
         "restrict a mount");
    int bound = (int)host_call(SYS_openat, AT_FDCWD, target, O_PATH);
    need(bound, "open a mount");
    return bound;
}

/* Moves into a root that holds only the trees, if the host lets us mount. */
static void enter_new_root(int descriptors)
{
    int64_t err =
        host_call(SYS_mount, "none", NEW_ROOT, "tmpfs", MS_NOSUID | MS_NODEV, "mode=0700");
    if (err < 0 && !trees_make_container())
        return;
    need(err, "make its root");
    /* Otherwise a tree of "/" would hold the other trees a second time, under other rules. */
    need(host_call(SYS_mount, NULL, NEW_ROOT, NULL, MS_UNBINDABLE, NULL), "isolate its root");

    for (uint32_t i = 0; tree_at(i); i++) {
        struct node *root = &tree_at(i)->root;
        AUTO(fd) int outside = root->fd;
        root->fd = bind_in_new_root(outside, fd_path((int)i).text, S_ISDIR(root->attr.mode),
                                    tree_at(i)->is_writable, tree_at(i)->is_alone);
    }
    if (*volumes_pool() >= 0) {
        AUTO(fd) int outside = *volumes_pool();
        *volumes_pool() = bind_in_new_root(outside, "pool", true, true, false);
    }
    AUTO(fd) int inside = bind_in_new_root(descriptors, "fd", true, false, false);
    need(host_call(SYS_chroot, NEW_ROOT), "change its root");
    need(host_call(SYS_fchdir, inside), "change its directory");
}

static void enter_landlock(void)
{
    struct confine_grant grants[GOFER_TREES_MAX + 1];
    uint32_t count = 0;
    int needed_abi = 1;
    for (; tree_at(count); count++) {
        const struct host_tree *tree = tree_at(count);
        grants[count].fd = tree->root.fd;
        grants[count].access = tree->is_writable ? CONFINE_WRITE : CONFINE_READ;
        if (tree->is_writable)
            needed_abi = LANDLOCK_ABI_RENAMES;
    }
    if (*volumes_pool() >= 0) {
        grants[count++] = (struct confine_grant){*volumes_pool(), CONFINE_WRITE};
        needed_abi = LANDLOCK_ABI_RENAMES;
    }
    if (confine_landlock_abi() >= needed_abi)
        need(confine_landlock(grants, count, false), "enter its Landlock domain");
}

/* There is no way back, and without its ids every file would seem to be a stranger's. */
static bool enter_user_namespace(void)
{
    uint32_t uid = geteuid();
    uint32_t gid = getegid();
    if (host_call(SYS_unshare, CLONE_NEWUSER | CLONE_NEWNS) < 0)
        return false;
    need(confine_map_ids(uid, gid), "map its ids");
    return true;
}

/* A container's gofer has its capabilities where it is, and must not go on without a new root. */
static bool enter_namespaces(bool in_namespaces)
{
    if (!trees_make_container())
        return in_namespaces && enter_user_namespace();
    need(host_call(SYS_unshare, CLONE_NEWNS), "make a mount namespace");
    need(host_call(SYS_mount, NULL, "/", NULL, MS_REC | MS_SLAVE), "keep its mounts to itself");
    return true;
}

static void open_trees(bool in_namespaces)
{
    bool has_namespaces = enter_namespaces(in_namespaces);
    AUTO(fd) int descriptors = (int)host_call(SYS_openat, AT_FDCWD, "/proc/self/fd", O_PATH);
    need(descriptors, "open /proc/self/fd");
    need(host_call(SYS_fchdir, descriptors), "change its directory");
    node_setup();
    trees_open();
    volumes_open_pool();
    if (has_namespaces)
        enter_new_root(descriptors);
    trees_finish();
    volumes_finish();
}

void jail_enter(bool in_namespaces)
{
    open_trees(in_namespaces);
    need(host_call(SYS_prctl, PR_SET_DUMPABLE, 0), "guard its memory");
    bool is_container = trees_make_container();
    need(confine_keep_only(is_container ? CONTAINER_CAPABILITIES : 0), "drop its privileges");
    enter_landlock();
    need(confine_install_filter(&gofer_host_filters[is_container ? WHEN_CONTAINER : 0], 0),
         "install its system call filter");
}
