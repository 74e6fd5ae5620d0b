/* Walks a path one name at a time, and checks each against the host's mounts before touching it. */
#include "cli/audit/lookup.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <mntent.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define LINKS_MAX 40

static bool is_local(const struct mntent *mount)
{
    static const char *const types[] = {"ext2",  "ext3",     "ext4",  "xfs",   "btrfs", "zfs",
                                        "f2fs",  "bcachefs", "vfat",  "exfat", "ntfs3", "squashfs",
                                        "erofs", "overlay",  "tmpfs", "ramfs"};
    for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
        if (strcmp(mount->mnt_type, types[i]) == 0)
            return true;
    }
    return strcmp(mount->mnt_dir, "/") == 0; /* The supervisor depends on that one as it is. */
}

/* A container's supervisor has the image as its root, so there the name may lead to anything. */
static FILE *open_mount_table(void)
{
    struct statfs proc;
    bool is_real = statfs("/proc", &proc) == 0 && proc.f_type == PROC_SUPER_MAGIC;
    return is_real ? fopen("/proc/self/mounts", "re") : NULL;
}

/* As they were when first asked for. If they cannot be read, "/" is among them. */
static const struct strings *foreign_mounts(void)
{
    static struct strings places;
    static bool is_read;
    if (is_read)
        return &places;
    is_read = true;
    FILE *table = open_mount_table();
    if (!table) {
        strings_add(&places, "/");
        return &places;
    }
    for (const struct mntent *mount; (mount = getmntent(table));) {
        if (!is_local(mount))
            strings_add(&places, text_format("%s", mount->mnt_dir));
    }
    IGNORE(fclose(table));
    return &places;
}

static bool may_touch(const struct strings *trees, const char *path)
{
    const struct strings *mounts = foreign_mounts();
    bool is_foreign = false;
    for (size_t i = 0; i < mounts->count && !is_foreign; i++)
        is_foreign = path_within(path, mounts->items[i]);
    for (size_t i = 0; i < trees->count && is_foreign; i++)
        is_foreign = !path_within(path, trees->items[i]) && !path_within(trees->items[i], path);
    return !is_foreign;
}

/* Puts the target of `link` in front of `rest`. */
static bool prepend_target(const char *link, char rest[PATH_MAX])
{
    char target[PATH_MAX];
    ssize_t length = readlink(link, target, sizeof(target));
    if (length <= 0 || (size_t)length + strlen(rest) >= PATH_MAX)
        return false;
    memmove(rest + length, rest, strlen(rest) + 1);
    memcpy(rest, target, (size_t)length);
    return true;
}

/* Moves the first name of `rest` to the end of `real`, which is "" at the root. */
static bool step(char real[PATH_MAX], char rest[PATH_MAX])
{
    const char *name = rest + strspn(rest, "/");
    size_t length = strcspn(name, "/"), used = strlen(real);
    if (used + length + 2 > PATH_MAX)
        return false;
    if (length == 2 && strncmp(name, "..", 2) == 0)
        *(used ? strrchr(real, '/') : real) = '\0';
    else if (length > 1 || (length == 1 && name[0] != '.'))
        IGNORE(snprintf(real + used, PATH_MAX - used, "/%.*s", (int)length, name));
    memmove(rest, name + length, strlen(name + length) + 1);
    return true;
}

uint32_t lookup_on_host(const struct strings *trees, const char *path, char real[PATH_MAX])
{
    char rest[PATH_MAX];
    if (snprintf(rest, sizeof(rest), "%s", path) >= PATH_MAX)
        return 0;
    struct stat status = {0};
    real[0] = '\0';
    for (int links = 0; *rest;) {
        if (!step(real, rest) || !may_touch(trees, *real ? real : "/") ||
            fstatat(AT_FDCWD, *real ? real : "/", &status, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT) <
                0)
            return 0;
        if (!S_ISLNK(status.st_mode))
            continue;
        if (++links > LINKS_MAX || !prepend_target(real, rest))
            return 0;
        *(rest[0] == '/' ? real : strrchr(real, '/')) = '\0';
    }
    if (!*real)
        memcpy(real, "/", sizeof("/"));
    return status.st_mode;
}
