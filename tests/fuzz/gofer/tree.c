/* The files that the fuzzed gofer serves. */
#include "tests/fuzz/gofer/tree.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "gofer/policy.h"

#define SEALED "pool/0000000000000001"
#define NEWEST "pool/0000000000000002"
#define NEXT "pool/0000000000000003"

/* Each level includes those before it. */
enum guard {
    FREE,
    PINNED, /* a directory that stays where it is */
    UNCHANGING,
    UNREADABLE,
    UNSEEN,
};

static struct file {
    const char *path;
    mode_t mode; /* 0: a hard link to `target` */
    enum guard guard;
    const char *target;
    struct stat first;
} files[] = {
    {"outside", S_IFDIR | 0755, .guard = UNSEEN},
    {"outside/a", S_IFREG | 0644, .guard = UNSEEN},
    {"read", S_IFDIR | 0755, .guard = UNCHANGING},
    {"read/a", S_IFREG | 0644, .guard = UNCHANGING},
    {"read/link", S_IFLNK, .guard = UNCHANGING, "../outside"},
    {"read/fifo", S_IFIFO | 0644, .guard = UNREADABLE},
    {"system", S_IFDIR | 0755, .guard = UNCHANGING},
    {"system/a", S_IFREG | 0644, .guard = UNCHANGING},
    {"system/b", S_IFREG | 0600, .guard = UNREADABLE},
    {"system/d", S_IFDIR | 0700, .guard = UNREADABLE},
    {"system/d/a", S_IFREG | 0644, .guard = UNSEEN},
    {"only", S_IFDIR | 0755, .guard = UNCHANGING},
    {"only/a", S_IFREG | 0644, .guard = UNSEEN},
    {"only/d", S_IFDIR | 0755, .guard = UNCHANGING},
    {"only/d/a", S_IFREG | 0644, .guard = UNCHANGING},
    {"only/d/b", S_IFREG | 0644, .guard = UNSEEN},
    {"write", S_IFDIR | 0755, .guard = PINNED},
    {"write/x.key", S_IFREG | 0644, .guard = UNSEEN},
    {"write/x.lock", S_IFREG | 0644, .guard = UNCHANGING},
    {"write/inner", S_IFDIR | 0755, .guard = UNCHANGING},
    {"write/inner/a", S_IFREG | 0644, .guard = UNCHANGING},
    {"write/d", S_IFDIR | 0755, .guard = PINNED},
    {"write/d/hidden", S_IFDIR | 0755, .guard = UNSEEN},
    {"write/d/hidden/a", S_IFREG | 0644, .guard = UNSEEN},
    {"write/d/kept", S_IFREG | 0644, .guard = UNCHANGING},
    {"write/alias", 0, .guard = UNCHANGING, "write/d/kept"},
    {"write/a", S_IFREG | 0644, .guard = FREE},
    {"write/link", S_IFLNK, .guard = FREE, "../outside"},
    {"write/e", S_IFDIR | 0755, .guard = FREE},
    {"write/e/a", S_IFREG | 0755, .guard = FREE},
    {"pool", S_IFDIR | 0755, .guard = UNSEEN},
    {SEALED, S_IFDIR | 0755, .guard = UNSEEN},
    {SEALED "/journal", S_IFREG | 0644, .guard = UNCHANGING},
    {SEALED "/1", S_IFREG | 0644, .guard = UNCHANGING},
    {SEALED "/length", S_IFLNK, .guard = UNSEEN, "8"},
    {NEWEST, S_IFDIR | 0755, .guard = PINNED},
    {NEWEST "/journal", S_IFREG | 0644, .guard = FREE},
    {NEWEST "/2", S_IFREG | 0644, .guard = FREE},
    {NEWEST "/parent", S_IFLNK, .guard = FREE, "0000000000000001"},
    {NEWEST "/next", S_IFLNK, .guard = FREE, "0000000000000003"},
    {NEXT, S_IFDIR | 0755, .guard = PINNED},
    {NEXT "/journal", S_IFREG | 0644, .guard = FREE},
};

static int top;

#define for_each_file(file)                                                                        \
    for (struct file *file = files; (file) < files + ARRAY_SIZE(files); (file)++)

static void make(const struct file *file)
{
    if (S_ISDIR(file->mode))
        CHECK(mkdirat(top, file->path, file->mode & ACCESSPERMS) == 0);
    else if (S_ISLNK(file->mode))
        CHECK(symlinkat(file->target, top, file->path) == 0);
    else if (file->mode)
        CHECK(mknodat(top, file->path, file->mode, 0) == 0);
    else
        CHECK(linkat(top, file->target, top, file->path, 0) == 0);
    if (S_ISREG(file->mode))
        scratch_write(top, file->path, "contents", strlen("contents"));
}

char **tree_make(const char *scratch)
{
    static char *policy[] = {
        GOFER_WRITE,     "/write",      GOFER_PROTECT_GLOB, "*.lock",     GOFER_READ,
        "/read",         GOFER_SYSTEM,  "/system",          GOFER_READ,   "/write/inner",
        GOFER_READ,      "/only",       GOFER_ONLY,         "*/a",        GOFER_PROTECT,
        "/write/d/kept", GOFER_PROTECT, "/write/b/kept",    GOFER_HIDE,   "/write/d/hidden",
        GOFER_HIDE_GLOB, "/**/*.key",   GOFER_VOLUME,       ("/" NEWEST), NULL};
    top = open(scratch, O_PATH | O_CLOEXEC);
    for_each_file(file) make(file);
    for_each_file(file) CHECK(fstatat(top, file->path, &file->first, AT_SYMLINK_NOFOLLOW) == 0);
    for (char **word = policy; *word; word++)
        CHECK(**word != '/' || asprintf(word, "%s%s", scratch, *word) > 0);
    return policy;
}

static bool same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

void tree_check(void)
{
    struct stat now;
    for_each_file(file)
    {
        if (file->guard == FREE)
            continue;
        CHECK(fstatat(top, file->path, &now, AT_SYMLINK_NOFOLLOW) == 0 &&
              now.st_ino == file->first.st_ino);
        if (file->guard != PINNED)
            CHECK(same_time(now.st_ctim, file->first.st_ctim) &&
                  now.st_mode == file->first.st_mode && now.st_size == file->first.st_size &&
                  now.st_nlink == file->first.st_nlink);
        else if (now.st_mode != file->mode)
            CHECK(fchmodat(top, file->path, file->mode & ACCESSPERMS, 0) == 0);
    }
    /* These are protected, and were not there. */
    CHECK(fstatat(top, "write/y.lock", &now, AT_SYMLINK_NOFOLLOW) < 0);
    if (fstatat(top, "write/b", &now, AT_SYMLINK_NOFOLLOW) == 0)
        CHECK(S_ISDIR(now.st_mode) && fstatat(top, "write/b/kept", &now, AT_SYMLINK_NOFOLLOW) < 0);
}

static enum guard guard_of(uint64_t ino)
{
    for_each_file(file)
    {
        if (file->guard != FREE && file->first.st_ino == ino)
            return file->guard;
    }
    return FREE;
}

static bool is_unguarded(uint64_t ino)
{
    return guard_of(ino) == FREE;
}

static void reset_below(const char *prefix)
{
    for_each_file(file)
    {
        if (strncmp(file->path, prefix, strlen(prefix)) != 0)
            continue;
        if (file->guard == PINNED)
            scratch_remove_entries(top, file->path, is_unguarded);
        else if (file->guard == FREE)
            make(file);
    }
}

void tree_reset(void)
{
    reset_below("write");
}

void tree_reset_pool(void)
{
    reset_below("pool");
}

bool tree_is_unseen(uint64_t ino)
{
    return guard_of(ino) >= UNSEEN;
}

bool tree_is_unreadable(uint64_t ino)
{
    return guard_of(ino) >= UNREADABLE;
}

bool tree_is_unchanging(uint64_t ino)
{
    return guard_of(ino) >= UNCHANGING;
}
