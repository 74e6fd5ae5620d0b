/* What several targets need. */
#include "tests/fuzz/support.h"

#include <dirent.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/log.h"

#define ORDINARY_ID 4242

static int first_directory;

void check_failed(const char *file, int line, const char *condition)
{
    IGNORE(fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition));
    abort();
}

static char *copy_with_room(struct input input, size_t room)
{
    char *copy = mem_alloc(input.left + room);
    CHECK(copy);
    input_fill(&input, copy, input.left + room);
    return copy;
}

char *input_copy(struct input input)
{
    return copy_with_room(input, 0);
}

char *input_text(struct input input)
{
    return copy_with_room(input, 1);
}

static void drop_message(UNUSED bool is_error, UNUSED const char *text)
{
}

void silence_log(void)
{
    log_set_sink(drop_message);
}

void scratch_remove_entries(int dirfd, const char *path, bool (*may_go)(uint64_t ino))
{
    CHECK(fchmodat(dirfd, path, 0755, 0) == 0);
    AUTO(fd) int fd = openat(dirfd, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    _Alignas(struct dirent64) char chunk[1024];
    for (ssize_t length; (length = getdents64(fd, chunk, sizeof(chunk)));) {
        CHECK(length > 0);
        for (ssize_t at = 0; at < length;) {
            const struct dirent64 *entry = (const struct dirent64 *)(chunk + at);
            const char *name = entry->d_name;
            at += entry->d_reclen;
            if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0 ||
                (may_go && !may_go(entry->d_ino)) || unlinkat(fd, name, 0) == 0)
                continue;
            CHECK(errno == EISDIR);
            scratch_remove_entries(fd, name, NULL);
            CHECK(unlinkat(fd, name, AT_REMOVEDIR) == 0);
        }
    }
}

void scratch_write(int dirfd, const char *path, const void *bytes, size_t length)
{
    AUTO(fd)
    int fd = openat(dirfd, path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0644);
    CHECK(write(fd, bytes, length) == (ssize_t)length);
}

/* Only for a while, since the inputs may lie where only root can read. */
static void act_as(long id)
{
    if (getuid() == 0)
        CHECK(host_call(SYS_setresgid, -1, id, -1) == 0 &&
              host_call(SYS_setresuid, -1, id, -1) == 0);
}

void scratch_enter(const char *path)
{
    act_as(ORDINARY_ID);
    CHECK(chdir(path) == 0);
}

void scratch_leave(void)
{
    act_as(0);
    CHECK(fchdir(first_directory) == 0);
}

const char *scratch_make(void)
{
    static char path[PATH_MAX];
    char name[PATH_MAX];
    const char *temporary = getenv("TMPDIR");
    IGNORE(snprintf(name, sizeof(name), "%s/stockade-fuzz-XXXXXX", temporary ? temporary : "/tmp"));
    CHECK(mkdtemp(name) && realpath(name, path));
    if (getuid() == 0)
        CHECK(setgroups(0, NULL) == 0 && chown(path, ORDINARY_ID, ORDINARY_ID) == 0);
    first_directory = open(".", O_PATH | O_CLOEXEC);
    umask(022);
    pid_t child = fork();
    if (child == 0)
        return path;
    int status = 0;
    IGNORE(signal(SIGINT, SIG_IGN));
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    scratch_enter("/");
    scratch_remove_entries(AT_FDCWD, path, NULL);
    CHECK(rmdir(path) == 0);
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE);
}

struct descriptors descriptors_open(void)
{
    struct pollfd all[DESCRIPTORS_SEEN];
    for (int fd = 0; fd < DESCRIPTORS_SEEN; fd++)
        all[fd] = (struct pollfd){.fd = fd};
    CHECK(poll(all, DESCRIPTORS_SEEN, 0) >= 0);
    struct descriptors found = {0};
    for (int fd = 0; fd < DESCRIPTORS_SEEN; fd++) {
        found.is_open[fd] = !(all[fd].revents & POLLNVAL);
        found.count += found.is_open[fd];
    }
    return found;
}
