/* Words a container's mounts and settings for the sentry and the gofer. */
#include "cli/oci/kernel.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>

#include "abi/fs.h"
#include "base/host.h"
#include "cli/oci/seccomp.h"
#include "cli/oci/tree.h"
#include "cli/policy/plan.h"
#include "egress/protocol.h"
#include "gofer/policy.h"

#define MQUEUE_MAGIC 0x19800202
#define TMPFS_MODE 01777
#define PASSED_FLAGS (LINUX_MS_NOSUID | LINUX_MS_NODEV | LINUX_MS_NOEXEC)

static const char *const *sysctls;
static struct seccomp_program filter;

static void add_entry(struct policy *policy, struct mount_config entry)
{
    APPEND(policy->mounts, policy->sandbox.mount_count, entry);
    policy->sandbox.mounts = policy->mounts;
}

static void add_tree(struct policy *policy, const char *host, struct mount_config entry)
{
    size_t count = policy->tree_paths.count;
    if (count == GOFER_TREES_MAX)
        FAIL("a container can have at most %d bind mounts", GOFER_TREES_MAX - 1);
    entry.kind = entry.read_only ? MOUNT_HOST_READ : MOUNT_HOST_WRITE;
    entry.tree = (uint32_t)count;
    add_entry(policy, entry);
    strings_add_pair(&policy->gofer_words, entry.read_only ? GOFER_READ : GOFER_WRITE, host);
    strings_add(&policy->tree_paths, host);
    strings_add(&policy->tree_flags, "the engine");
    APPEND(policy->tree_patterns, count, (struct strings){0});
}

/* The mount that `path` lies in so far, going by names alone. */
static const struct mount_config *mount_around(const struct policy *policy, const char *path)
{
    size_t i = policy->sandbox.mount_count - 1;
    while (!path_within(path, policy->mounts[i].path))
        i--;
    return &policy->mounts[i];
}

/* The real host path of what is at `path`; NULL unless it exists in a host tree. */
static const char *find_on_host(const struct policy *policy, const char *path, struct stat *status)
{
    const struct mount_config *mount = mount_around(policy, path);
    if (mount->kind != MOUNT_HOST_READ && mount->kind != MOUNT_HOST_WRITE)
        return NULL;
    AUTO(fd) int tree = open(policy->tree_paths.items[mount->tree], O_PATH | O_CLOEXEC);
    const char *rest = text_format("./%s", path + strlen(mount->path));
    AUTO(fd) int fd = tree_open(tree, rest, O_PATH);
    if (fd < 0 || fstat(fd, status) < 0)
        return NULL;
    return link_target(text_format("/proc/self/fd/%d", fd));
}

/* /dev comes with pts and mqueue, and /sys with fs/cgroup. */
static void add_kernel_mount(struct policy *policy, struct mount_config entry)
{
    const struct mount_config *around = mount_around(policy, entry.path);
    const char *rest = entry.path + strlen(around->path);
    const char *name = entry.kind == MOUNT_DEVPTS ? "/pts" : "/mqueue";
    bool is_there = entry.kind == MOUNT_CGROUP
                        ? around->kind == MOUNT_SYS && strcmp(rest, "/fs/cgroup") == 0
                        : (entry.kind == MOUNT_DEVPTS || entry.kind == MOUNT_MQUEUE) &&
                              around->kind == MOUNT_DEV && strcmp(rest, name) == 0;
    if (!is_there)
        add_entry(policy, entry);
}

/* Engines bind the host's where they may not mount a new one. The guest gets its own kernel's. */
static bool is_kernel_filesystem(const char *host, enum mount_kind *kind)
{
    static const struct {
        const char *path;
        uint32_t magic;
        enum mount_kind kind;
    } known[] = {
        {"/proc", PROC_SUPER_MAGIC, MOUNT_PROC},     {"/sys", SYSFS_MAGIC, MOUNT_SYS},
        {"/sys/fs/cgroup", 0, MOUNT_CGROUP},         {"/dev/pts", DEVPTS_SUPER_MAGIC, MOUNT_DEVPTS},
        {"/dev/mqueue", MQUEUE_MAGIC, MOUNT_MQUEUE},
    };
    struct statfs status;
    for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
        *kind = known[i].kind;
        if (strcmp(host, known[i].path) == 0 && statfs(host, &status) == 0)
            return !known[i].magic || (uint32_t)status.f_type == known[i].magic;
    }
    return false;
}

static bool is_own_device(dev_t device)
{
    const dev_t own[] = {makedev(1, 3), makedev(1, 5), makedev(1, 7), makedev(1, 8),
                         makedev(1, 9), makedev(5, 0), makedev(5, 2)};
    for (size_t i = 0; i < ARRAY_SIZE(own); i++) {
        if (device == own[i])
            return true;
    }
    return false;
}

static void add_bind(struct policy *policy, const struct oci_mount *mount,
                     struct mount_config entry)
{
    const char *host = realpath(mount->source, NULL);
    struct stat status;
    if (!host || stat(host, &status) < 0)
        FAIL("error mounting \"%s\" to rootfs at \"%s\": %s", mount->source, entry.path,
             text_lower(error_text(errno)));
    if (is_kernel_filesystem(host, &entry.kind)) {
        add_kernel_mount(policy, entry);
    } else if (S_ISDIR(status.st_mode) || S_ISREG(status.st_mode)) {
        add_tree(policy, host, entry);
        if (!mount->is_recursive)
            strings_add_pair(&policy->gofer_words, GOFER_ALONE, host);
    } else if (S_ISCHR(status.st_mode) && is_own_device(status.st_rdev)) {
        entry.kind = MOUNT_DEVICE;
        entry.tree = LINUX_MKDEV(major(status.st_rdev), minor(status.st_rdev));
        add_entry(policy, entry);
    } else if (S_ISSOCK(status.st_mode)) {
        if (policy->network.sockets.count == EGRESS_SOCKETS_MAX)
            FAIL("a container can have at most %d bind mounts of sockets", EGRESS_SOCKETS_MAX);
        add_entry(policy, (struct mount_config){.kind = MOUNT_MAKE_SOCKET,
                                                .path = entry.path,
                                                .tree = (uint32_t)policy->network.sockets.count,
                                                .mode = status.st_mode & ALLPERMS,
                                                .uid = status.st_uid,
                                                .gid = status.st_gid});
        strings_add(&policy->network.sockets, host);
    } else {
        FAIL("cannot mount \"%s\" at \"%s\": a container gets no device or FIFO of the host's",
             mount->source, entry.path);
    }
}

static void add_tmpfs(struct policy *policy, const struct oci_mount *mount,
                      struct mount_config entry)
{
    struct stat covered;
    entry.kind = strcmp(entry.path, "/dev") == 0 ? MOUNT_DEV : MOUNT_TMPFS;
    entry.mode = mount->mode;
    if (!mount->has_mode)
        entry.mode =
            find_on_host(policy, entry.path, &covered) ? covered.st_mode & ALLPERMS : TMPFS_MODE;
    entry.uid = mount->uid;
    entry.gid = mount->gid;
    entry.size = mount->size;
    entry.copies_up = mount->copies_up && entry.kind == MOUNT_TMPFS;
    add_entry(policy, entry);
}

static void add_mount(struct policy *policy, const struct oci_mount *mount)
{
    static const enum mount_kind kinds[] = {
        [OCI_MOUNT_PROC] = MOUNT_PROC,     [OCI_MOUNT_SYSFS] = MOUNT_SYS,
        [OCI_MOUNT_DEVPTS] = MOUNT_DEVPTS, [OCI_MOUNT_MQUEUE] = MOUNT_MQUEUE,
        [OCI_MOUNT_CGROUP] = MOUNT_CGROUP,
    };
    struct mount_config entry = {.kind = kinds[mount->type],
                                 .path = mount->destination,
                                 .flags = mount->flags & PASSED_FLAGS,
                                 .read_only = mount->flags & LINUX_MS_RDONLY};
    if (mount->type == OCI_MOUNT_BIND)
        add_bind(policy, mount, entry);
    else if (mount->type == OCI_MOUNT_TMPFS)
        add_tmpfs(policy, mount, entry);
    else
        add_kernel_mount(policy, entry);
}

static bool has_dev(const struct oci_config *config)
{
    for (size_t i = 0; i < config->mount_count; i++) {
        if (strcmp(config->mounts[i].destination, "/dev") == 0)
            return true;
    }
    return false;
}

/* In a host tree the gofer enforces these too, since the sentry may be taken over. Its rule would
 * also cover a tree at or below that place, which the configuration may mean to leave open. */
static struct mount_config plan_cover(struct policy *policy, enum mount_kind kind, const char *path)
{
    struct mount_config entry = {.kind = kind, .path = path};
    struct stat status;
    const char *host = find_on_host(policy, path, &status);
    for (size_t i = 0; host && i < policy->tree_paths.count; i++) {
        if (path_within(policy->tree_paths.items[i], host))
            return entry;
    }
    if (host)
        strings_add_pair(&policy->gofer_words, kind == MOUNT_MASK ? GOFER_HIDE : GOFER_PROTECT,
                         host);
    if (host && kind == MOUNT_MASK)
        entry.mode = status.st_mode & S_IFMT;
    return entry;
}

static void add_covers(const struct oci_config *config, struct policy *policy)
{
    struct mount_config *covers = NULL;
    size_t count = 0;
    for (size_t i = 0; i < config->read_only_paths.count; i++)
        APPEND(covers, count,
               plan_cover(policy, MOUNT_READ_ONLY, config->read_only_paths.items[i]));
    for (size_t i = 0; i < config->masked_paths.count; i++)
        APPEND(covers, count, plan_cover(policy, MOUNT_MASK, config->masked_paths.items[i]));
    for (size_t i = 0; i < count; i++)
        add_entry(policy, covers[i]);
    free(covers);
}

/* Those that Linux keeps for each namespace. */
static bool is_own_sysctl(const char *name)
{
    static const char *const prefixes[] = {"net.",       "fs.mqueue.", "kernel.shm",
                                           "kernel.msg", "kernel.sem", "kernel.domainname"};
    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
        if (text_after(name, prefixes[i]))
            return true;
    }
    return false;
}

static const char *const *list_sysctls(const struct oci_config *config)
{
    struct strings pairs = {0};
    if (config->domainname) {
        strings_add(&pairs, "kernel/domainname");
        strings_add(&pairs, config->domainname);
    }
    for (size_t i = 0; i < config->sysctls.count; i++) {
        const struct oci_pair *setting = &config->sysctls.items[i];
        if (!is_own_sysctl(setting->key))
            FAIL("sysctl \"%s\" is not in a separate kernel namespace", setting->key);
        char *path = text_format("%s", setting->key);
        char *text = text_format("%s\n", setting->value);
        oci_swap_separators(path);
        for (char *space = text; text_after(path, "net/") && (space = strchr(space, ' '));)
            *space = '\t'; /* as Linux shows several numbers */
        strings_add(&pairs, path);
        strings_add(&pairs, text);
    }
    return pairs.items;
}

static struct seccomp_program compile_profile(struct json_object *json)
{
    const char *fault = NULL;
    const struct field top = {.fault = &fault};
    const struct field profile = {json, &top, "linux.seccomp", .fault = &fault};
    struct seccomp_program program = seccomp_compile(&profile);
    if (fault)
        FAIL("%s", fault);
    return program;
}

void oci_prepare_kernel(const struct oci_config *config)
{
    sysctls = list_sysctls(config);
    filter = compile_profile(config->seccomp);
}

void oci_describe_kernel(const struct oci_config *config, struct policy *policy)
{
    add_tree(policy, config->root,
             (struct mount_config){.path = "/", .read_only = config->root_is_read_only});
    strings_add_pair(&policy->gofer_words, GOFER_CONTAINER, config->root);
    if (!has_dev(config))
        add_entry(policy, (struct mount_config){.kind = MOUNT_DEV, .path = "/dev"});
    for (size_t i = 0; i < config->mount_count; i++)
        add_mount(policy, &config->mounts[i]);
    add_covers(config, policy);
    /* If it lies in a tmpfs, nobody has made it yet. */
    add_entry(policy, (struct mount_config){.kind = MOUNT_MAKE_DIRECTORY,
                                            .path = path_absolute("/", config->process.cwd),
                                            .mode = 0755});
    /* Each command brings its own limits. This one is for copying up. */
    policy->sandbox.rlimits[LINUX_RLIMIT_FSIZE] = (struct linux_rlimit){UINT64_MAX, UINT64_MAX};
    policy->sandbox.keeps_owners = true;
    policy->sandbox.sysctls = sysctls;
    policy->sandbox.seccomp = filter;
}
