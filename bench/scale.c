/* Makes COUNT objects of one kind, uses each while all exist, and removes them. Reports the time
 * for each object, which stays level as COUNT grows if nothing scans them all. */
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench/timing.h"

#define COUNT_MAX 1000000
#define PAGE_BYTES 4096
#define THREAD_STACK_BYTES ((size_t)64 << 10)

/* What stands for each object. */
static union {
    int fd;
    pid_t pid;
    pthread_t thread;
    char *page;
} objects[COUNT_MAX];

static const char *file_name(long index)
{
    static char name[32];
    snprintf(name, sizeof(name), "file-%ld", index);
    return name;
}

static void scale_files(long count)
{
    for (long i = 0; i < count; i++)
        require(close(open(file_name(i), O_CREAT | O_EXCL | O_WRONLY, 0600)) == 0, "open");
    DIR *dir = opendir(".");
    require(dir, "opendir");
    long listed = 0;
    for (const struct dirent *entry; (entry = readdir(dir));) {
        struct stat status;
        listed += stat(entry->d_name, &status) == 0 && S_ISREG(status.st_mode);
    }
    closedir(dir);
    require(listed == count, "readdir");
    for (long i = 0; i < count; i++)
        require(unlink(file_name(i)) == 0, "unlink");
}

static void scale_epoll(long count)
{
    struct rlimit limit;
    require(getrlimit(RLIMIT_NOFILE, &limit) == 0, "getrlimit");
    limit.rlim_cur = limit.rlim_max;
    require(setrlimit(RLIMIT_NOFILE, &limit) == 0, "setrlimit");
    int set = epoll_create1(0);
    for (long i = 0; i < count; i++) {
        struct epoll_event event = {.events = EPOLLIN, .data.u64 = (uint64_t)i};
        objects[i].fd = eventfd(0, 0);
        require(objects[i].fd >= 0, "eventfd");
        require(epoll_ctl(set, EPOLL_CTL_ADD, objects[i].fd, &event) == 0, "epoll_ctl");
    }
    for (long i = 0; i < count; i++) {
        struct epoll_event event;
        eventfd_t value;
        require(eventfd_write(objects[i].fd, 1) == 0, "write");
        require(epoll_wait(set, &event, 1, -1) == 1 && event.data.u64 == (uint64_t)i, "epoll_wait");
        require(eventfd_read(objects[i].fd, &value) == 0, "read");
    }
    for (long i = 0; i < count; i++)
        close(objects[i].fd);
}

static void *wait_for_all(void *barrier)
{
    pthread_barrier_wait(barrier);
    return NULL;
}

static void scale_threads(long count)
{
    pthread_barrier_t barrier;
    pthread_attr_t attributes;
    pthread_barrier_init(&barrier, NULL, (unsigned)count + 1);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    for (long i = 0; i < count; i++)
        require(pthread_create(&objects[i].thread, &attributes, wait_for_all, &barrier) == 0,
                "pthread_create");
    wait_for_all(&barrier);
    for (long i = 0; i < count; i++)
        pthread_join(objects[i].thread, NULL);
}

static void scale_processes(long count)
{
    int gate[2];
    require(pipe(gate) == 0, "pipe");
    for (long i = 0; i < count; i++) {
        objects[i].pid = fork();
        require(objects[i].pid >= 0, "fork");
        if (objects[i].pid == 0) {
            char byte;
            close(gate[1]);
            _exit((int)read(gate[0], &byte, 1));
        }
    }
    close(gate[1]);
    for (long i = 0; i < count; i++) {
        int status;
        require(waitpid(objects[i].pid, &status, 0) > 0 && status == 0, "waitpid");
    }
}

static void scale_mappings(long count)
{
    for (long i = 0; i < count; i++) {
        objects[i].page =
            mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        require(objects[i].page != MAP_FAILED, "mmap");
        objects[i].page[0] = 1;
        /* Neighbours differ, or they would merge into one mapping. */
        require(mprotect(objects[i].page, PAGE_BYTES, i % 2 ? PROT_READ : PROT_NONE) == 0,
                "mprotect");
    }
    for (long i = 0; i < count; i++)
        require(munmap(objects[i].page, PAGE_BYTES) == 0, "munmap");
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(long count);
    } kinds[] = {
        {"files", scale_files},         {"epoll", scale_epoll},       {"threads", scale_threads},
        {"processes", scale_processes}, {"mappings", scale_mappings},
    };
    long count = argc == 4 ? strtol(argv[2], NULL, 10) : 0;
    for (size_t i = 0; count > 0 && count <= COUNT_MAX && i < sizeof(kinds) / sizeof(*kinds); i++) {
        if (strcmp(argv[1], kinds[i].name) == 0) {
            require(chdir(argv[3]) == 0, argv[3]);
            int64_t start_ns = now_ns();
            kinds[i].run(count);
            report_time_each(start_ns, count);
            return EXIT_SUCCESS;
        }
    }
    fputs("usage: bench-scale files|epoll|threads|processes|mappings COUNT EMPTY_DIR\n", stderr);
    return EXIT_FAILURE;
}
