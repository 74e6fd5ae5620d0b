/* usage: deaf_thread kill|recall
 *
 * A guest whose child has a thread that spins, and has told the sentry not to signal it. The child
 * is then sent SIGKILL, or asks for a memory barrier, which recalls its threads. Prints how many
 * milliseconds it took to be killed. */
#include <linux/membarrier.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/host.h"
#include "tests/tools/own_mailbox.h"

static _Atomic int64_t *deaf_since_ns;

static void *spin(UNUSED void *argument)
{
    struct mailbox *mailbox = own_mailbox();
    int64_t now_ns = host_monotonic_ns();
    mailbox->takes_signals = false;
    *deaf_since_ns = now_ns;
    while (*deaf_since_ns)
        continue;
    return NULL;
}

static void await_deafness(void)
{
    while (!*deaf_since_ns)
        continue;
}

static int recall(void)
{
    pthread_t thread;
    if (syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) < 0 ||
        pthread_create(&thread, NULL, spin, NULL) != 0)
        return 1;
    await_deafness();
    syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0);
    return pause();
}

int main(int argc, char **argv)
{
    bool kills = argc > 1 && strcmp(argv[1], "kill") == 0;
    deaf_since_ns = mmap(NULL, sizeof(*deaf_since_ns), PROT_READ | PROT_WRITE,
                         MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = fork();
    if (child == 0)
        return kills ? spin(NULL) != NULL : recall();
    await_deafness();
    int status = 0;
    if (child < 0 || (kills && kill(child, SIGKILL) < 0) || waitpid(child, &status, 0) != child ||
        status != SIGKILL)
        return 1;
    return printf("%d\n", (int)((host_monotonic_ns() - *deaf_since_ns) / NS_PER_MS)) < 0;
}
