/* Builds and enters the supervisor's view. The image may be hostile and may change meanwhile, so
 * each path is resolved by the kernel as if `root` were "/", and each mount goes onto a descriptor.
 */
#include "cli/oci/tree.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/confine.h"
#include "base/host.h"

#define LINKS_MAX 40
#define RESOLVE_TRIES 100
#define PASSWD_BYTES_MAX (4 * MIB)
#define INERT (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC)

enum {
    PASSWD_UID = 2,
    PASSWD_HOME = 5,
};

int tree_open(int root, const char *path, int flags)
{
    struct open_how how = {.flags = (uint64_t)flags | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    /* A mount or a rename anywhere on the host makes the kernel give up on "..". */
    int fd = -EAGAIN;
    for (int tries = 0; fd == -EAGAIN && tries < RESOLVE_TRIES; tries++)
        fd = (int)host_call(SYS_openat2, root, path, &how, sizeof(how));
    return fd;
}

/* Makes `name` in the directory `parent`. If it is a link, `target` gets its text. */
static int make_entry(int root, const char *parent, const char *name, bool is_directory,
                      char target[PATH_MAX])
{
    AUTO(fd) int directory = tree_open(root, parent, O_PATH | O_DIRECTORY);
    if (directory < 0)
        return directory;
    int64_t length = host_call(SYS_readlinkat, directory, name, target, PATH_MAX - 1);
    target[MAX(length, 0)] = '\0';
    if (length != -ENOENT)
        return length >= 0 || length == -EINVAL ? 0 : (int)length;
    int64_t err = is_directory ? host_call(SYS_mkdirat, directory, name, 0755)
                               : host_call(SYS_mknodat, directory, name, S_IFREG | 0755, 0);
    return err == -EEXIST ? 0 : (int)err;
}

/* Opens `path`, and first makes what is missing of it, also behind links that lead nowhere. */
static int make_path(int root, const char *path, bool is_directory)
{
    int fd = tree_open(root, path, O_PATH);
    if (fd != -ENOENT)
        return fd;
    const char *done = "/";
    for (int links = 0; *(path += strspn(path, "/"));) {
        const char *name = text_format("%.*s", (int)strcspn(path, "/"), path);
        path += strlen(name);
        char target[PATH_MAX] = "";
        int err = strcmp(name, "..") == 0
                      ? 0
                      : make_entry(root, done, name, is_directory || *path, target);
        if (err < 0 || (*target && ++links > LINKS_MAX))
            return err < 0 ? err : -ELOOP;
        if (*target)
            path = text_format("%s%s", target, path);
        if (*target == '/')
            done = "/";
        else if (!*target)
            done = path_absolute(done, name);
    }
    return tree_open(root, done, O_PATH);
}

static int restrict_mount(int tree, uint64_t attributes, bool is_recursive)
{
    struct mount_attr change = {.attr_set = attributes};
    return (int)host_call(SYS_mount_setattr, tree, "",
                          AT_EMPTY_PATH | (is_recursive ? AT_RECURSIVE : 0), &change,
                          sizeof(change));
}

static int clone_tree(const char *path, bool is_recursive, uint64_t attributes)
{
    unsigned flags = OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | (is_recursive ? AT_RECURSIVE : 0);
    AUTO(fd) int tree = (int)host_call(SYS_open_tree, AT_FDCWD, path, flags);
    int err = tree < 0 ? tree : restrict_mount(tree, INERT | attributes, true);
    return err < 0 ? err : fd_take(&tree);
}

static int new_stand_in(void)
{
    AUTO(fd) int context = (int)host_call(SYS_fsopen, "tmpfs", FSOPEN_CLOEXEC);
    int err = context < 0 ? context : (int)host_call(SYS_fsconfig, context, FSCONFIG_CMD_CREATE);
    return err < 0 ? err : (int)host_call(SYS_fsmount, context, FSMOUNT_CLOEXEC, INERT);
}

static int attach(int root, const char *destination, int tree)
{
    struct stat status, top;
    if (fstat(tree, &status) < 0 || fstat(root, &top) < 0)
        return -errno;
    bool is_directory = S_ISDIR(status.st_mode);
    AUTO(fd) int point = make_path(root, destination, is_directory);
    if (point < 0 || fstat(point, &status) < 0)
        return point < 0 ? point : -errno;
    if (is_directory != S_ISDIR(status.st_mode))
        return is_directory ? -ENOTDIR : -EISDIR;
    if (status.st_dev == top.st_dev && status.st_ino == top.st_ino)
        return -EBUSY; /* A link of the image's leads back to the root. */
    return (int)host_call(SYS_move_mount, tree, "", point, "",
                          MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH);
}

/* Returns a descriptor of the mount. */
static int add_mount(int root, const struct oci_mount *mount)
{
    uint64_t attributes = mount->flags & MS_RDONLY ? MOUNT_ATTR_RDONLY : 0;
    int tree =
        mount->source ? clone_tree(mount->source, mount->is_recursive, attributes) : new_stand_in();
    int err = tree < 0 ? tree : attach(root, mount->destination, tree);
    if (err < 0)
        FAIL("error mounting \"%s\" to rootfs at \"%s\": %s",
             mount->source ? mount->source : "a filesystem", mount->destination, error_text(err));
    return tree;
}

static void need(int64_t result, const char *what)
{
    if (result < 0)
        FAIL("cannot %s: %s", what, error_text(result));
}

int tree_build(const struct oci_config *config)
{
    need(host_call(SYS_unshare, CLONE_NEWNS), "create the container's mount namespace");
    need(host_call(SYS_mount, NULL, "/", NULL, MS_REC | MS_SLAVE),
         "keep the container's mounts from the host");
    int root = clone_tree(config->root, true, 0);
    need(root, "mount the container's root");
    need(host_call(SYS_move_mount, root, "", AT_FDCWD, config->root, MOVE_MOUNT_F_EMPTY_PATH),
         "mount the container's root");

    mode_t own_mask = umask(0);
    int *stand_ins = NULL;
    size_t count = 0;
    for (size_t i = 0; i < config->mount_count; i++) {
        int tree = add_mount(root, &config->mounts[i]);
        if (config->mounts[i].source)
            close(tree);
        else
            APPEND(stand_ins, count, tree);
    }
    AUTO(fd) int cwd = make_path(root, config->process.cwd, true);
    if (cwd < 0)
        FAIL("cannot make the working directory \"%s\": %s", config->process.cwd, error_text(cwd));
    umask(own_mask);

    for (size_t i = 0; i < count; i++) {
        need(restrict_mount(stand_ins[i], MOUNT_ATTR_RDONLY, false), "make a mount read-only");
        close(stand_ins[i]);
    }
    free(stand_ins);
    return root;
}

void tree_enter(int root, const struct oci_config *config, bool may_pivot)
{
    if (config->root_is_read_only)
        need(restrict_mount(root, MOUNT_ATTR_RDONLY, false), "make the root read-only");
    need(restrict_mount(root, INERT, true), "restrict the mounts that hooks have made");
    need(host_call(SYS_fchdir, root), "enter the container's root");
    if (may_pivot) {
        need(host_call(SYS_pivot_root, ".", "."), "pivot_root; on a ramdisk, use --no-pivot");
        need(host_call(SYS_umount2, ".", MNT_DETACH), "let go of the host's root");
    } else {
        need(host_call(SYS_mount, ".", "/", NULL, MS_MOVE), "move the container's root");
        need(host_call(SYS_chroot, "."), "change the root directory");
    }
    need(host_call(SYS_chdir, "/"), "enter the container's root");
    need(host_call(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1), "give up new privileges");
    if (confine_landlock_abi() > 0)
        need(confine_landlock(NULL, 0, false), "give up access to files");
}

/* NULL if it cannot be read. */
static char *read_passwd(int root)
{
    /* It may be a FIFO or a device, which must not even be opened. */
    AUTO(fd) int place = tree_open(root, "/etc/passwd", O_PATH);
    struct stat status;
    if (place < 0 || fstat(place, &status) < 0 || !S_ISREG(status.st_mode))
        return NULL;
    AUTO(fd)
    int fd = open(text_format("/proc/self/fd/%d", place), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    size_t size = MIN((size_t)status.st_size, PASSWD_BYTES_MAX);
    char *text = mem_zalloc(size + 1);
    if (text)
        IGNORE(read(fd, text, size));
    return text;
}

const char *tree_find_home(int root, uint32_t uid)
{
    const char *wanted = text_format(":%u:", uid);
    AUTO(mem) char *passwd = read_passwd(root);
    for (const char *line = passwd ? passwd : ""; *line; line += strspn(line, "\n")) {
        const char *field = line, *end = strchrnul(line, '\n');
        bool matches = false;
        for (int i = 1; (field = memchr(field, ':', (size_t)(end - field))); i++, field++) {
            matches |= i == PASSWD_UID && text_after(field, wanted);
            size_t length = strcspn(field + 1, ":\n");
            if (matches && i == PASSWD_HOME && length && length < PATH_MAX)
                return text_format("%.*s", (int)length, field + 1);
        }
        line = end;
    }
    return "/";
}
