/* The workloads that stress one thing each. The argument names one. */
#include <inttypes.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bench/timing.h"

#define GETPID_CALLS 1000000
#define FSTAT_CALLS 200000
#define ARITHMETIC_STEPS 1000000000
#define ALLOC_BYTES ((size_t)256 << 20)
#define ALLOC_ROUNDS 8
#define PAGE_BYTES 4096
#define ROUND_TRIPS 50000

static void run_getpid(void)
{
    pid_t own = getpid();
    long right = 0;
    int64_t start_ns = now_ns();
    for (long i = 0; i < GETPID_CALLS; i++)
        right += getpid() == own;
    report_time_each(start_ns, GETPID_CALLS);
    printf("%ld\n", right);
}

static void run_syscall(void)
{
    int ends[2];
    require(pipe(ends) == 0, "pipe");
    long right = 0;
    int64_t start_ns = now_ns();
    for (long i = 0; i < FSTAT_CALLS; i++) {
        struct stat status;
        right += fstat(ends[0], &status) == 0 && S_ISFIFO(status.st_mode);
    }
    report_time_each(start_ns, FSTAT_CALLS);
    printf("%ld\n", right);
}

static void run_cpu(void)
{
    uint64_t state = 1;
    for (long i = 0; i < ARITHMETIC_STEPS; i++)
        state = (state ^ state >> 29) * UINT64_C(6364136223846793005) + 1;
    printf("%" PRIu64 "\n", state);
}

static void run_alloc(void)
{
    long sum = 0;
    for (int round = 0; round < ALLOC_ROUNDS; round++) {
        unsigned char *memory =
            mmap(NULL, ALLOC_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        require(memory != MAP_FAILED, "mmap");
        for (size_t at = 0; at < ALLOC_BYTES; at += PAGE_BYTES)
            memory[at] = 1;
        sum += memory[ALLOC_BYTES - PAGE_BYTES];
        require(munmap(memory, ALLOC_BYTES) == 0, "munmap");
    }
    printf("%ld\n", sum);
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t turn_changed = PTHREAD_COND_INITIALIZER;
static long turns;

static void *take_turns(void *parity)
{
    pthread_mutex_lock(&lock);
    for (long i = 0; i < ROUND_TRIPS; i++) {
        while (turns % 2 != *(const int *)parity)
            pthread_cond_wait(&turn_changed, &lock);
        turns++;
        pthread_cond_signal(&turn_changed);
    }
    pthread_mutex_unlock(&lock);
    return NULL;
}

static void run_threads(void)
{
    int even = 0, odd = 1;
    pthread_t other;
    require(pthread_create(&other, NULL, take_turns, &odd) == 0, "pthread_create");
    take_turns(&even);
    pthread_join(other, NULL);
    printf("%ld\n", turns);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } workloads[] = {
        {"getpid", run_getpid}, {"syscall", run_syscall}, {"cpu", run_cpu},
        {"alloc", run_alloc},   {"threads", run_threads},
    };
    for (size_t i = 0; argc == 2 && i < sizeof(workloads) / sizeof(workloads[0]); i++) {
        if (strcmp(argv[1], workloads[i].name) == 0) {
            workloads[i].run();
            return EXIT_SUCCESS;
        }
    }
    fputs("usage: bench-micro getpid|syscall|cpu|alloc|threads\n", stderr);
    return EXIT_FAILURE;
}
