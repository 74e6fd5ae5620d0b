/* Finds, makes, joins and removes control groups. */
#include "cli/limits/cgroup.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/host.h"
#include "cli/limits/kernel_files.h"
#include "cli/text.h"

#define PRIVATE_PREFIX "stockade-run-"
#define REMOVAL_TRIES 200
#define REMOVAL_PAUSE_US 5000

enum {
    MOUNTINFO_ROOT = 3,
    MOUNTINFO_POINT,
    MOUNTINFO_FIELDS_MIN = 10
};

/* In v2, what has no name here is part of every group. */
static const struct {
    const char *v1, *v2;
} names[CGROUP_CONTROLLERS] = {
    [CGROUP_MEMORY] = {"memory", "memory"}, [CGROUP_CPU] = {"cpu", "cpu"},
    [CGROUP_CPUACCT] = {"cpuacct", NULL},   [CGROUP_CPUSET] = {"cpuset", "cpuset"},
    [CGROUP_PIDS] = {"pids", "pids"},       [CGROUP_FREEZER] = {"freezer", NULL},
    [CGROUP_BLKIO] = {"blkio", "io"},
};

static bool has_word(const char *list, const char *word)
{
    size_t length = strlen(word);
    for (const char *at = list; (at = strstr(at, word)); at++) {
        if ((at == list || strchr(", ", at[-1])) && strchr(", \n", at[length]))
            return true;
    }
    return false;
}

/* Our cgroup in the v1 hierarchy of `controller`, or with NULL in the unified one. */
static const char *own_path(const struct strings *membership, const char *controller)
{
    for (size_t i = 0; i < membership->count; i++) {
        const char *list = strchr(membership->items[i], ':');
        const char *path = list ? strchr(++list, ':') : NULL;
        if (path &&
            (controller ? has_word(text_format("%.*s", (int)(path - list), list), controller)
                        : path == list))
            return path + 1;
    }
    return NULL;
}

static struct cgroup_place find_place(const struct strings *mounts, const char *own,
                                      const char *v1_name, const char *path)
{
    for (size_t i = mounts->count; own && i-- > 0;) {
        if (!strstr(mounts->items[i], v1_name ? " - cgroup " : " - cgroup2 "))
            continue;
        struct strings fields = text_split(mounts->items[i], ' ');
        if (fields.count < MOUNTINFO_FIELDS_MIN ||
            (v1_name && !has_word(fields.items[fields.count - 1], v1_name)))
            continue;
        const char *root = fields.items[MOUNTINFO_ROOT], *mount = fields.items[MOUNTINFO_POINT];
        if (*path != '/' && (!path_within(own, root) || text_after(own, "/..")))
            continue;
        const char *start = *path == '/' ? "" : own + strlen(root);
        const char *directory = path_absolute("/", text_format("%s/%s/%s", mount, start, path));
        return (struct cgroup_place){mount, directory, !v1_name};
    }
    return (struct cgroup_place){0};
}

int cgroup_locate_in(struct cgroup *group, const char *path, unsigned controllers,
                     const char *mountinfo, const char *membership)
{
    *group = (struct cgroup){.culprit = path};
    if (strstr(text_format("/%s/", path), "/../"))
        return -EINVAL;
    struct strings mounts = text_lines(mountinfo), groups = text_lines(membership);
    struct cgroup_place unified = find_place(&mounts, own_path(&groups, NULL), NULL, path);
    struct kernel_text offered = {""};
    if (unified.mount)
        kernel_file_read(unified.mount, "cgroup.controllers", &offered);

    for (int i = 0; i < CGROUP_CONTROLLERS; i++) {
        if (!(controllers & CGROUP_BIT(i)))
            continue;
        const char *own = names[i].v1 ? own_path(&groups, names[i].v1) : NULL;
        if (own)
            group->places[i] = find_place(&mounts, own, names[i].v1, path);
        else if (!names[i].v2 || has_word(offered.bytes, names[i].v2))
            group->places[i] = unified;
    }
    return 0;
}

int cgroup_locate(struct cgroup *group, const char *path, unsigned controllers)
{
    const char *mountinfo = text_read_file("/proc/self/mountinfo");
    const char *membership = text_read_file("/proc/self/cgroup");
    return cgroup_locate_in(group, path, controllers, mountinfo ? mountinfo : "",
                            membership ? membership : "");
}

/* Whether no earlier controller shares this one's directory. */
static bool is_first_there(const struct cgroup *group, int controller)
{
    const char *directory = group->places[controller].directory;
    for (int i = 0; directory && i < controller; i++) {
        if (cgroup_has(group, i) && strcmp(group->places[i].directory, directory) == 0)
            return false;
    }
    return directory;
}

static int enable_below(const char *directory, const char *name)
{
    struct kernel_text enabled;
    kernel_file_read(directory, "cgroup.subtree_control", &enabled);
    if (has_word(enabled.bytes, name))
        return 0;
    /* The host would take "cpu" or "pids" in a group with members, and make it a threaded one,
     * whose new children no process can join. Only the root has no type. */
    if (path_exists(directory, "cgroup.type") && kernel_file_value(directory, "cgroup.procs", ""))
        return -EBUSY;
    return kernel_file_write(directory, "cgroup.subtree_control", text_format("+%s", name));
}

/* A v1 cpuset starts empty, and takes no member until it has both. */
static int inherit_cpuset(const char *directory)
{
    static const char *const files[] = {"cpuset.cpus", "cpuset.mems"};
    int err = 0;
    for (size_t i = 0; i < ARRAY_SIZE(files) && err == 0; i++) {
        struct kernel_text text;
        if (kernel_file_read(directory, files[i], &text) == 0 && text.bytes[0] == '\n' &&
            kernel_file_read(path_parent(directory), files[i], &text) == 0)
            err = kernel_file_write(directory, files[i], text.bytes);
    }
    return err;
}

/* Nothing above `top` is changed. */
static int make_place(const struct cgroup_place *place, int controller, const char *top)
{
    const char *parent = top;
    struct strings steps = text_split(place->directory + strlen(top), '/');
    int err = 0;
    for (size_t i = 1; i < steps.count && err == 0; i++) {
        const char *directory = path_absolute(parent, steps.items[i]);
        if (place->is_v2 && names[controller].v2)
            err = enable_below(parent, names[controller].v2);
        if (err == 0 && mkdir(directory, 0755) < 0 && errno != EEXIST)
            err = -errno;
        if (err == 0 && !place->is_v2 && controller == CGROUP_CPUSET)
            err = inherit_cpuset(directory);
        parent = directory;
    }
    return err;
}

static void drop_place(struct cgroup *group, int controller, int err, int *first_error)
{
    if (*first_error == 0) {
        *first_error = err;
        group->culprit = group->places[controller].directory;
    }
    group->places[controller] = (struct cgroup_place){0};
}

int cgroup_make(struct cgroup *group)
{
    int first_error = 0;
    for (int i = 0; i < CGROUP_CONTROLLERS; i++) {
        const struct cgroup_place *place = &group->places[i];
        int err = place->directory ? make_place(place, i, place->mount) : 0;
        if (err < 0)
            drop_place(group, i, err, &first_error);
    }
    return first_error;
}

/* A private group's owner holds a lock on its directory for life. */
static void remove_abandoned(DIR *parent)
{
    for (const struct dirent *entry; (entry = readdir(parent));) {
        if (!text_after(entry->d_name, PRIVATE_PREFIX))
            continue;
        AUTO(fd) int fd = openat(dirfd(parent), entry->d_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
            unlinkat(dirfd(parent), entry->d_name, AT_REMOVEDIR);
    }
}

static int make_private_place(const struct cgroup_place *place, int controller, bool is_first)
{
    const char *top = path_parent(place->directory);
    DIR *parent = is_first && access(top, W_OK) == 0 ? opendir(top) : NULL;
    if (parent) {
        remove_abandoned(parent);
        closedir(parent);
    }
    /* Until it is locked, another process may take it for abandoned. */
    for (int tries = 0; tries < REMOVAL_TRIES; tries++) {
        int err = make_place(place, controller, top);
        if (err < 0 || !is_first)
            return err;
        int lock = open(place->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (lock >= 0 && flock(lock, LOCK_SH | LOCK_NB) == 0 && access(place->directory, F_OK) == 0)
            return 0;
        host_close(lock);
        usleep(REMOVAL_PAUSE_US);
    }
    return -EBUSY;
}

int cgroup_make_private(struct cgroup *group, unsigned controllers)
{
    uint64_t id = 0;
    host_random(&id, sizeof(id));
    int first_error =
        cgroup_locate(group, text_format(PRIVATE_PREFIX "%016" PRIx64, id), controllers);
    for (int i = 0; i < CGROUP_CONTROLLERS; i++) {
        const struct cgroup_place *place = &group->places[i];
        int err = place->directory ? make_private_place(place, i, is_first_there(group, i)) : 0;
        if (err < 0)
            drop_place(group, i, err, &first_error);
    }
    return first_error;
}

int cgroup_remove(struct cgroup *group)
{
    int first_error = 0, tries = 0;
    for (int i = 0; i < CGROUP_CONTROLLERS; i++) {
        int err = 0;
        while (cgroup_has(group, i) &&
               (err = (int)host_call(SYS_rmdir, group->places[i].directory)) == -EBUSY &&
               tries++ < REMOVAL_TRIES)
            usleep(REMOVAL_PAUSE_US);
        drop_place(group, i, err == -ENOENT ? 0 : err, &first_error);
    }
    return first_error;
}

int cgroup_join(struct cgroup *group, pid_t pid)
{
    char text[16];
    IGNORE(snprintf(text, sizeof(text), "%d", pid));
    for (int i = 0; i < CGROUP_CONTROLLERS; i++) {
        const struct cgroup_place *place = &group->places[i];
        const char *file = place->is_v2 || pid ? "cgroup.procs" : "tasks";
        int err = is_first_there(group, i) ? kernel_file_write(place->directory, file, text) : 0;
        if (err < 0) {
            group->culprit = place->directory;
            return err;
        }
    }
    return 0;
}

int cgroup_write(struct cgroup *group, enum cgroup_controller controller, const char *file,
                 const char *text)
{
    const char *directory = group->places[controller].directory;
    if (!directory) {
        group->culprit = names[controller].v1 ? names[controller].v1 : "unified";
        return -ENOTSUP;
    }
    int err = kernel_file_write(directory, file, text);
    if (err < 0)
        group->culprit = path_absolute(directory, file);
    return err;
}
