/* Resolves paths inside a tree and applies the policy to each component. */
#include "gofer/node.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "abi/fs.h"
#include "base/host.h"
#include "gofer/trees.h"

#define DELETED_SUFFIX " (deleted)"

/* Filesystems that show or steer the host's kernel. Some numbers are in no public header. */
static const uint32_t kernel_filesystems[] = {
    PROC_SUPER_MAGIC,     SYSFS_MAGIC,          CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC,
    DEBUGFS_MAGIC,        TRACEFS_MAGIC,        SECURITYFS_MAGIC,   SELINUX_MAGIC,
    SMACK_MAGIC,          AAFS_MAGIC,           DEVPTS_SUPER_MAGIC, BINFMTFS_MAGIC,
    BPF_FS_MAGIC,         PSTOREFS_MAGIC,       EFIVARFS_MAGIC,     NSFS_MAGIC,
    RDTGROUP_SUPER_MAGIC, BINDERFS_SUPER_MAGIC, XENFS_SUPER_MAGIC,  0x62656570, /* configfs */
    0x65735543,                                                                 /* fusectl */
    0x19800202,                                                                 /* mqueue */
    0x6e667364,                                                                 /* nfsd */
    0x67596969,                                                                 /* rpc_pipefs */
    0x50494446,                                                                 /* pidfs */
};

static const uint32_t slow_filesystems[] = {
    NFS_SUPER_MAGIC, FUSE_SUPER_MAGIC, V9FS_MAGIC,       SMB_SUPER_MAGIC,   CEPH_SUPER_MAGIC,
    AFS_SUPER_MAGIC, AFS_FS_MAGIC,     CODA_SUPER_MAGIC, OCFS2_SUPER_MAGIC, 0xff534d42, /* cifs */
    0xfe534d42,                                                                         /* smb2 */
    0x0bd00bd0,                                                                         /* lustre */
    0x47504653,                                                                         /* gpfs */
};

/* devtmpfs calls itself tmpfs, so it is known by its device number. */
static uint64_t devtmpfs_dev;

struct fd_path fd_path(int fd)
{
    struct fd_path path = {0};
    size_t digits = 1;
    for (int rest = fd; rest >= 10; rest /= 10)
        digits++;
    for (; digits; fd /= 10)
        path.text[--digits] = (char)('0' + fd % 10);
    return path;
}

int fd_place(int fd, char place[PATH_MAX])
{
    int64_t length = host_call(SYS_readlinkat, AT_FDCWD, fd_path(fd).text, place, PATH_MAX);
    if (length < 0 || length == PATH_MAX)
        return length < 0 ? (int)length : -ENAMETOOLONG;
    place[length] = '\0';
    return 0;
}

static struct linux_timespec time_of(struct statx_timestamp time)
{
    return (struct linux_timespec){time.tv_sec, time.tv_nsec};
}

/* Leaves `attr->flags` alone. */
static int read_attr(int dirfd, const char *name, struct gofer_attr *attr)
{
    struct statx host = {0};
    int err = (int)host_call(SYS_statx, dirfd, name,
                             AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT,
                             STATX_BASIC_STATS | STATX_BTIME, &host);
    if (err < 0)
        return err;
    uint64_t birth = (uint64_t)host.stx_btime.tv_sec * NS_PER_SEC + host.stx_btime.tv_nsec;
    *attr = (struct gofer_attr){
        .id = {LINUX_MKDEV(host.stx_dev_major, host.stx_dev_minor), host.stx_ino},
        .birth = host.stx_mask & STATX_BTIME ? birth : 0,
        .mode = host.stx_mode,
        .nlink = host.stx_nlink,
        .uid = host.stx_uid,
        .gid = host.stx_gid,
        .rdev = LINUX_MKDEV(host.stx_rdev_major, host.stx_rdev_minor),
        .flags = attr->flags,
        .size = (int64_t)host.stx_size,
        .blocks = (int64_t)host.stx_blocks,
        .atime = time_of(host.stx_atime),
        .mtime = time_of(host.stx_mtime),
        .ctime = time_of(host.stx_ctime),
    };
    return 0;
}

void node_setup(void)
{
    struct gofer_attr root = {0};
    struct gofer_attr dev = {0};
    if (read_attr(AT_FDCWD, "/", &root) == 0 && read_attr(AT_FDCWD, "/dev", &dev) == 0 &&
        dev.id.dev != root.id.dev)
        devtmpfs_dev = dev.id.dev;
}

void node_cleanup(struct node *node)
{
    if (node->owns_fd)
        host_close(node->fd);
    node->owns_fd = false;
    node->fd = -1;
}

int node_refresh(struct node *node)
{
    return read_attr(node->fd, "", &node->attr);
}

struct gofer_attr node_describe(const struct node *node)
{
    struct gofer_attr attr = node->attr;
    if (node->rules.matched & RULE_PROTECT)
        attr.flags |= GOFER_ATTR_PROTECTED;
    if (node->rules.pending & RULE_PROTECT)
        attr.flags |= GOFER_ATTR_RULED;
    if (node->tree->is_system)
        attr.flags |= GOFER_ATTR_SYSTEM;
    if (node->birth_is_unstable)
        attr.birth = 0;
    return attr;
}

static bool is_one_of(uint32_t magic, const uint32_t *list, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (list[i] == magic)
            return true;
    return false;
}

static int classify_filesystem(struct node *node)
{
    struct statfs status = {0};
    int err = (int)host_call(SYS_fstatfs, node->fd, &status);
    uint32_t magic = (uint32_t)status.f_type;
    node->is_kernel = node->attr.id.dev == devtmpfs_dev ||
                      is_one_of(magic, kernel_filesystems, ARRAY_SIZE(kernel_filesystems));
    bool is_slow = is_one_of(magic, slow_filesystems, ARRAY_SIZE(slow_filesystems));
    node->attr.flags = is_slow ? GOFER_ATTR_SLOW : 0;
    /* overlayfs changes a file's time of birth when it copies it up, and servers may too. */
    node->birth_is_unstable = is_slow || magic == OVERLAYFS_SUPER_MAGIC;
    return err;
}

/* Takes `fd`, which may be an error, and reads the attributes. */
static int adopt(struct node *node, int fd)
{
    node_cleanup(node);
    if (fd < 0)
        return fd;
    node->fd = fd;
    node->owns_fd = true;
    return node_refresh(node);
}

int node_init_root(struct node *node, int fd)
{
    int err = adopt(node, fd);
    return err < 0 ? err : classify_filesystem(node);
}

bool name_is_valid(const char *name)
{
    size_t length = strcspn(name, "/");
    return length <= NAME_MAX && !name[length] && (length > 2 || strncmp(name, "..", length) != 0);
}

int path_take_name(const char **path, char name[NAME_MAX + 1])
{
    size_t length = strcspn(*path, "/");
    if (length > NAME_MAX)
        return -EPROTO;
    memcpy(name, *path, length);
    name[length] = '\0';
    *path += length;
    if (**path == '/' && !*++*path)
        return -EPROTO;
    return name_is_valid(name) ? 0 : -EPROTO;
}

static bool is_hidden(const struct rule_state *rules, bool is_directory)
{
    if (rules->matched & RULE_HIDE)
        return true;
    return !(rules->matched & RULE_ALLOW) && !(is_directory && (rules->pending & RULE_ALLOW));
}

/* The last check of a node, once its attributes are known. */
static int admit(struct node *node)
{
    node->rules.matched |= tree_rules_for_file(node->tree, node->attr.id);
    return is_hidden(&node->rules, S_ISDIR(node->attr.mode)) ? -ENOENT : 0;
}

bool node_shows_entry(const struct node *dir, const char *name, uint64_t ino, uint32_t type)
{
    struct rule_state rules;
    rules_step(&dir->rules, name, &rules);
    rules.matched |= tree_rules_for_file(dir->tree, (struct gofer_id){dir->attr.id.dev, ino});
    return !is_hidden(&rules, S_ISDIR(type));
}

/* All that can be settled without the host. */
static int begin_child(const struct node *dir, const char *name, struct node *child)
{
    if (!name_is_valid(name))
        return -EPROTO;
    if (!S_ISDIR(dir->attr.mode))
        return -ENOTDIR;
    if (dir->is_kernel || (dir->tree->is_system && !(dir->attr.mode & S_IXOTH)))
        return -EACCES;
    child->tree = dir->tree;
    child->is_kernel = false;
    child->birth_is_unstable = dir->birth_is_unstable;
    child->attr.flags = dir->attr.flags;
    rules_step(&dir->rules, name, &child->rules);
    return is_hidden(&child->rules, true) ? -ENOENT : 0;
}

int node_child(const struct node *dir, const char *name, struct node *child)
{
    uint64_t dev = dir->attr.id.dev;
    int err = begin_child(dir, name, child);
    if (err == 0)
        err = adopt(child, (int)host_call(SYS_openat, dir->fd, name, O_PATH | O_NOFOLLOW));
    if (err == 0 && child->attr.id.dev != dev)
        err = classify_filesystem(child);
    return err < 0 ? err : admit(child);
}

int node_descend(struct node *node, const char *name)
{
    return node_child(node, name, node);
}

int node_peek(const struct node *dir, const char *name, struct node *child)
{
    node_cleanup(child);
    int err = begin_child(dir, name, child);
    if (err == 0)
        err = read_attr(dir->fd, name, &child->attr);
    if (err < 0)
        return err;
    return child->attr.id.dev == dir->attr.id.dev ? admit(child) : node_child(dir, name, child);
}

static void start_at_root(const struct host_tree *tree, struct node *node)
{
    node_cleanup(node);
    *node = tree->root;
    node->owns_fd = false;
}

static int step_rules(struct rule_state *rules, const char *path)
{
    while (*path) {
        char name[NAME_MAX + 1];
        int err = path_take_name(&path, name);
        if (err < 0)
            return err;
        rules_step(rules, name, rules);
    }
    return 0;
}

/* In one host call, where only their names matter of the directories on the way. */
static int resolve_at_once(const char *path, struct node *node)
{
    int err = step_rules(&node->rules, path);
    if (err < 0 || is_hidden(&node->rules, true))
        return err < 0 ? err : -ENOENT;
    struct open_how how = {.flags = O_PATH | O_NOFOLLOW,
                           .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV};
    uint64_t dev = node->attr.id.dev;
    err = adopt(node, (int)host_call(SYS_openat2, node->fd, path, &how, sizeof(how)));
    if (err == 0 && node->attr.id.dev != dev)
        err = classify_filesystem(node);
    return err < 0 ? err : admit(node);
}

/* Whether every user may search the directories on the way to `path`, which has been resolved. */
static bool way_is_public(const struct node *root, const char *path)
{
    char way[PATH_MAX];
    bool is_public = root->attr.mode & S_IXOTH;
    for (const char *slash = path; is_public && (slash = strchr(slash, '/')); slash++) {
        struct gofer_attr attr = {0};
        *(char *)mempcpy(way, path, MIN((size_t)(slash - path), sizeof(way) - 1)) = '\0';
        is_public =
            read_attr(root->fd, way, &attr) == 0 && S_ISDIR(attr.mode) && attr.mode & S_IXOTH;
    }
    return is_public;
}

int node_resolve(const struct host_tree *tree, const char *path, struct node *node)
{
    start_at_root(tree, node);
    if (!*path)
        return node_refresh(node);
    if (!tree->knows_directories) {
        int err = resolve_at_once(path, node);
        if (tree->is_system ? err == 0 && way_is_public(&tree->root, path)
                            : err == 0 || err == -ENOENT)
            return err;
        start_at_root(tree, node);
    }
    int err = 0;
    while (err == 0 && *path) {
        char name[NAME_MAX + 1];
        err = path_take_name(&path, name);
        if (err == 0)
            err = node_descend(node, name);
    }
    return err;
}

/* Judges a regular file by its place, if that is in `tree`. */
static int place_in_tree(const struct host_tree *tree, char *place, struct node *node)
{
    char *below = tree->is_writable ? (char *)path_below(tree->place, place) : NULL;
    if (!below)
        return -EROFS;
    node->tree = tree;
    node->rules = tree->root.rules;
    if (step_rules(&node->rules, below) < 0)
        return -EROFS;

    /* The host marks a lost name in a way that a real name can copy: the rules of both hold. */
    size_t length = strlen(below);
    size_t mark = length - MIN(length, strlen(DELETED_SUFFIX));
    if (strcmp(below + mark, DELETED_SUFFIX) == 0) {
        struct rule_state unmarked = tree->root.rules;
        below[mark] = '\0';
        int err = step_rules(&unmarked, below);
        below[mark] = DELETED_SUFFIX[0];
        if (err == 0)
            node->rules.matched |= unmarked.matched & (RULE_HIDE | RULE_PROTECT);
    }
    return admit(node);
}

int node_from_descriptor(const struct host_tree *tree, int fd, struct node *node)
{
    char place[PATH_MAX];
    node->fd = fd;
    int err = node_refresh(node);
    if (err == 0 && !S_ISREG(node->attr.mode))
        err = -EPROTO;
    if (err == 0)
        err = classify_filesystem(node);
    if (err == 0)
        err = fd_place(fd, place);
    return err < 0 ? err : place_in_tree(tree, place, node);
}

int node_may_read(const struct node *node)
{
    bool is_private = node->tree->is_system && !(node->attr.mode & S_IROTH);
    return node->is_kernel || is_private ? -EACCES : 0;
}

int node_may_write(const struct node *node)
{
    if (!node->tree->is_writable || (node->rules.matched & RULE_PROTECT))
        return -EROFS;
    return node->is_kernel ? -EACCES : 0;
}

/* A write through a shared mapping would leave a program its privileges, so they go first. */
static int drop_privilege_bits(const struct node *node)
{
    uint32_t mode = node->attr.mode;
    struct fd_path path = fd_path(node->fd);
    if ((mode & (S_IXUSR | S_IXGRP | S_IXOTH)) &&
        host_call(SYS_getxattr, path.text, "security.capability", NULL, 0) >= 0)
        return -EPERM;
    if (!(mode & (S_ISUID | S_ISGID)))
        return 0;
    return (int)host_call(SYS_fchmodat, AT_FDCWD, path.text, mode & ACCESSPERMS);
}

int node_open(const struct node *node, int access)
{
    if (!S_ISREG(node->attr.mode))
        return S_ISDIR(node->attr.mode) ? -EISDIR : -EACCES;
    int err = node_may_read(node);
    if (err == 0 && access != O_RDONLY)
        err = node_may_write(node);
    if (err == 0 && access != O_RDONLY && !node->tree->is_container_root)
        err = drop_privilege_bits(node);
    return err < 0 ? err : (int)host_call(SYS_openat, AT_FDCWD, fd_path(node->fd).text, access);
}

/* Opening by name is much cheaper than through /proc, but finds out too late if the name has just
 * become a FIFO or a device. So it is done only where the guest can change no name at all. */
int node_open_peeked(const struct node *dir, const char *name, const struct node *seen,
                     struct node *opened)
{
    if (!S_ISREG(seen->attr.mode))
        return -EACCES;
    if (trees_any_writable() || seen->attr.id.dev != dir->attr.id.dev) {
        int err = node_child(dir, name, opened);
        return err < 0 ? err : node_open(opened, O_RDONLY);
    }
    int err = node_may_read(seen);
    AUTO(fd)
    int fd = err < 0 ? err
                     : (int)host_call(SYS_openat, dir->fd, name,
                                      O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
    struct stat status = {0};
    err = fd < 0 ? fd : (int)host_call(SYS_fstat, fd, &status);
    if (err < 0)
        return err;
    if (status.st_ino != seen->attr.id.ino || status.st_dev != seen->attr.id.dev ||
        status.st_mode != seen->attr.mode)
        return -ESTALE;
    *opened = *seen;
    return fd_take(&fd);
}

int node_open_directory(const struct node *node)
{
    int err = node_may_read(node);
    if (err < 0)
        return err;
    return (int)host_call(SYS_openat, AT_FDCWD, fd_path(node->fd).text, O_RDONLY | O_DIRECTORY);
}
