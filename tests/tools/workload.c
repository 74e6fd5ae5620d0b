/* usage: workload work PORT DIRECTORY... | kept DIRECTORY... | echo
 *
 * A guest for fault injection, which knows what each answer should be. It ends with FAILED at the
 * first error that a shortage or a bad disk can explain, and with WRONG at anything else. */
#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/macros.h"

#define FAILED 10
#define WRONG 11
#define LIBC_FAILED 127
#define SMALL_BYTES 1000
#define LARGE_BYTES 150000
#define SENT_BYTES 20000 /* fits in any socket or pipe */

/* Each file that the test provides, or that we write, is a prefix of this. */
static char pattern[LARGE_BYTES];

static long need(long result, const char *what)
{
    static const int explicable[] = {ENOMEM, EMFILE,     ENFILE,  ENOSPC,      EIO,         EAGAIN,
                                     EPIPE,  ECONNRESET, ENOBUFS, ENETUNREACH, ECONNREFUSED};
    if (result >= 0)
        return result;
    for (size_t i = 0; i < ARRAY_SIZE(explicable); i++) {
        if (errno == explicable[i])
            err(FAILED, "%s", what);
    }
    err(WRONG, "%s", what);
}

#define NEED(call) need(call, #call)
#define EXPECT(condition) ((condition) ? (void)0 : errx(WRONG, "false: %s", #condition))

static void put(int fd, size_t start, size_t end)
{
    while (start < end)
        start += NEED(write(fd, pattern + start, end - start));
}

/* Returns how many bytes came before the end. */
static size_t take(int fd)
{
    static char bytes[LARGE_BYTES + 1];
    size_t total = 0;
    for (long got; (got = NEED(read(fd, bytes + total, sizeof(bytes) - total)));)
        total += got;
    EXPECT(total <= LARGE_BYTES && memcmp(bytes, pattern, total) == 0);
    return total;
}

static char *map(size_t size, int protection, int flags, int fd)
{
    char *mapped = mmap(NULL, size, protection, flags, fd, 0);
    need(mapped == MAP_FAILED ? -1 : 0, "mmap");
    return mapped;
}

static void check_file(const char *name, size_t size)
{
    int fd = NEED(open(name, O_RDONLY));
    struct stat status;
    NEED(fstat(fd, &status));
    EXPECT((size_t)status.st_size == size);
    EXPECT(take(fd) == size);
    EXPECT(memcmp(map(size, PROT_READ, MAP_PRIVATE, fd), pattern, size) == 0);
    NEED(close(fd));
}

static void write_file(const char *name, int flags, size_t start, size_t end)
{
    int fd = NEED(open(name, O_WRONLY | flags, 0644));
    put(fd, start, end);
    NEED(fsync(fd));
    NEED(close(fd));
}

static size_t count_entries(const char *path)
{
    int fd = NEED(open(path, O_RDONLY | O_DIRECTORY));
    size_t count = 0;
    _Alignas(struct dirent64) char entries[PAGE_BYTES];
    for (long got; (got = NEED(getdents64(fd, entries, sizeof(entries))));) {
        for (long at = 0; at < got; at += ((struct dirent64 *)(entries + at))->d_reclen)
            count++;
    }
    NEED(close(fd));
    return count - 2;
}

static void check_results(void)
{
    check_file("small", SENT_BYTES);
    check_file("made/link", LARGE_BYTES);
    EXPECT(count_entries("made") == 2);
    EXPECT(count_entries(".") == 2);
}

/* The directory holds "small" and "large", or nothing. */
static void use_files(void)
{
    if (count_entries(".") == 0) {
        write_file("small", O_CREAT, 0, SMALL_BYTES);
        write_file("large", O_CREAT, 0, LARGE_BYTES);
    }
    check_file("small", SMALL_BYTES);
    check_file("large", LARGE_BYTES);
    write_file("small", O_APPEND, SMALL_BYTES, SENT_BYTES);
    NEED(mkdir("made", 0755));
    NEED(chmod("large", 0600));
    NEED(link("large", "made/first"));
    NEED(unlink("large"));
    NEED(rename("made/first", "made/second"));
    NEED(symlink("second", "made/link"));
    check_results();
}

static void *do_nothing(void *argument)
{
    return argument;
}

static void use_processes(const char *self)
{
    int pipe_ends[2];
    int pair[2];
    NEED(pipe2(pipe_ends, O_CLOEXEC));
    NEED(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair));
    put(pipe_ends[1], 0, SENT_BYTES);
    NEED(close(pipe_ends[1]));
    char *shared = map(PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
    pid_t child = NEED(fork());
    if (child == 0) {
        *shared = 1;
        NEED(dup2(pipe_ends[0], STDIN_FILENO));
        NEED(dup2(pair[1], STDOUT_FILENO));
        NEED(execl(self, self, "echo", NULL));
    }
    NEED(close(pair[1]));
    int epoll = NEED(epoll_create1(0));
    struct epoll_event event = {.events = EPOLLIN};
    NEED(epoll_ctl(epoll, EPOLL_CTL_ADD, pair[0], &event));
    EXPECT(NEED(epoll_wait(epoll, &event, 1, -1)) == 1);
    size_t echoed = take(pair[0]);
    int status = 0;
    NEED(waitpid(child, &status, 0));
    if (status == W_EXITCODE(FAILED, 0) || status == W_EXITCODE(LIBC_FAILED, 0) ||
        status == SIGKILL)
        errx(FAILED, "the child ended with status %#x", status);
    EXPECT(status == 0);
    EXPECT(echoed == SENT_BYTES && *shared == 1);

    pthread_t thread;
    errno = pthread_create(&thread, NULL, do_nothing, NULL);
    need(-errno, "pthread_create");
    EXPECT(pthread_join(thread, NULL) == 0);
}

/* The server sends back what it gets. */
static void use_network(const char *port)
{
    struct sockaddr_in server = {.sin_family = AF_INET,
                                 .sin_port = htons(strtol(port, NULL, 10)),
                                 .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = NEED(socket(AF_INET, SOCK_STREAM, 0));
    NEED(connect(fd, (struct sockaddr *)&server, sizeof(server)));
    put(fd, 0, SENT_BYTES);
    if (shutdown(fd, SHUT_WR) < 0)
        err(errno == ENOTCONN ? FAILED : WRONG, "shutdown"); /* after a reset */
    EXPECT(take(fd) == SENT_BYTES);
}

int main(int argc, char **argv)
{
    static char line[BUFSIZ]; /* so that a message of Stockade's never lands inside one of ours */
    IGNORE(setvbuf(stderr, line, _IOLBF, sizeof(line)));
    for (size_t i = 0; i < sizeof(pattern); i++)
        pattern[i] = (char)(i % 251);
    IGNORE(signal(SIGPIPE, SIG_IGN));
    if (argc == 2) {
        put(STDOUT_FILENO, 0, take(STDIN_FILENO));
        return 0;
    }
    bool works = argc > 3 && strcmp(argv[1], "work") == 0;
    for (int i = works ? 3 : 2; i < argc; i++) {
        NEED(chdir(argv[i]));
        (works ? use_files : check_results)();
    }
    if (works) {
        use_processes(argv[0]);
        use_network(argv[2]);
    }
    NEED(write(STDOUT_FILENO, "done\n", 5));
    return 0;
}
