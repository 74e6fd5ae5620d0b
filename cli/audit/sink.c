/* Opens and writes the audit log and the report. */
#include "cli/audit/sink.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/host.h"
#include "cli/own_limits.h"
#include "cli/policy/plan.h"

#define SINK_MODE 0600
/* Above those that a guest can be given, so that it is never taken for one of them. */
#define SINK_FD_MIN 64

/* -1 if it names none. */
static int named_descriptor(const char *name)
{
    if (strcmp(name, "/dev/stdout") == 0)
        return STDOUT_FILENO;
    if (strcmp(name, "/dev/stderr") == 0)
        return STDERR_FILENO;
    const char *digits = text_after(name, "/dev/fd/");
    digits = digits ? digits : text_after(name, "/proc/self/fd/");
    char *end = NULL;
    long number = digits ? strtol(digits, &end, 10) : -1;
    return number >= 0 && number <= INT_MAX && end != digits && !*end ? (int)number : -1;
}

bool sink_names_descriptor(const char *name)
{
    return named_descriptor(name) >= 0;
}

static int open_without_links(int directory, const char *path, uint64_t flags)
{
    struct open_how how = {.flags = flags | O_CLOEXEC,
                           .mode = flags & O_CREAT ? SINK_MODE : 0,
                           .resolve = RESOLVE_NO_SYMLINKS};
    return (int)host_call(SYS_openat2, directory, path, &how, sizeof(how));
}

/* The links by which the system is laid out, or by which the user came to be here. */
static bool is_users_link(const char *link)
{
    const char *parent = path_parent(link);
    const char *home = getenv("HOME");
    const char *here = getenv("PWD");
    return strcmp(parent, "/") == 0 || strcmp(parent, "/var") == 0 ||
           (home && path_within(home, link)) || (here && path_within(here, link));
}

static int open_named(const char *name, const char *flag, bool replaces)
{
    const char *cwd = getcwd(NULL, 0);
    if (!cwd && name[0] != '/')
        return -errno;
    struct route route = route_of(cwd, name);
    for (size_t i = 0; i < route.links.count; i++) {
        if (!is_users_link(route.links.items[i]))
            FAIL("refusing \"%s\": the link \"%s\", which a guest may have left, turns it into "
                 "\"%s\"; remove the link, or give that path to %s",
                 name, route.links.items[i], route.end, flag);
    }
    AUTO(fd)
    int fd = open_without_links(AT_FDCWD, route.end,
                                O_WRONLY | O_APPEND | O_CREAT | O_NOCTTY | O_NONBLOCK);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return fd < 0 ? fd : -errno;
    if (S_ISREG(status.st_mode) && status.st_nlink > 1)
        FAIL("refusing \"%s\": it is a hard link, which a guest may have left; remove it, or give "
             "another path to %s",
             name, flag);
    if (S_ISREG(status.st_mode) && replaces && ftruncate(fd, 0) < 0)
        return -errno;
    return fd_take(&fd);
}

int sink_open(const char *name, const char *flag, bool replaces)
{
    own_limits_require();
    int given = named_descriptor(name);
    AUTO(fd) int opened = given < 0 ? open_named(name, flag, replaces) : -1;
    int fd = given < 0 ? opened : given;
    if (fd >= 0 && (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY)
        fd = -EBADF;
    if (fd >= 0)
        fd = (int)host_call(SYS_fcntl, fd, F_DUPFD_CLOEXEC, SINK_FD_MIN);
    if (fd < 0)
        FAIL("cannot write \"%s\": %s; check the path given to %s", name, error_text(fd), flag);
    return fd;
}

int sink_reclaim(int *fd, const char *path)
{
    AUTO(fd) int directory = open_without_links(AT_FDCWD, path_parent(path), O_PATH | O_DIRECTORY);
    if (directory < 0)
        return directory;
    struct stat ours, found;
    if (fstat(*fd, &ours) == 0 && ours.st_nlink == 1 &&
        fstatat(directory, basename(path), &found, AT_SYMLINK_NOFOLLOW) == 0 &&
        ours.st_dev == found.st_dev && ours.st_ino == found.st_ino)
        return ftruncate(*fd, 0) < 0 ? -errno : 0;
    unlinkat(directory, basename(path), 0);
    close(*fd);
    *fd = open_without_links(directory, basename(path), O_WRONLY | O_CREAT | O_EXCL);
    return MIN(*fd, 0);
}

const char *sink_path(int fd)
{
    struct stat status;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || status.st_nlink == 0)
        return NULL;
    const char *path = link_target(text_format("/proc/self/fd/%d", fd));
    if (!path)
        FAIL("cannot find the file of --audit or --report, to hide it: %s", error_text(errno));
    return path;
}

int sink_write(int fd, const struct buffer *text)
{
    struct stat status;
    if (text->failed || fstat(fd, &status) < 0)
        return text->failed ? -ENOMEM : -errno;
    /* A pipe that is ready takes this much without blocking. */
    size_t most = S_ISREG(status.st_mode) ? SIZE_MAX : PIPE_BUF;
    int64_t deadline_ns = host_monotonic_ns() + SINK_PATIENCE_MS * NS_PER_MS;
    for (size_t done = 0; done < text->length;) {
        int64_t left_ms = MAX((deadline_ns - host_monotonic_ns()) / NS_PER_MS, 0);
        int64_t result = host_call(SYS_poll, &((struct pollfd){fd, POLLOUT, 0}), 1, left_ms);
        if (result == 0)
            return -ETIMEDOUT;
        if (result > 0)
            result = host_call(SYS_write, fd, text->data + done, MIN(text->length - done, most));
        if (result == -EINTR || result == -EAGAIN)
            continue;
        if (result <= 0)
            return result < 0 ? (int)result : -EIO;
        done += (size_t)result;
        deadline_ns = host_monotonic_ns() + SINK_PATIENCE_MS * NS_PER_MS;
    }
    return 0;
}
