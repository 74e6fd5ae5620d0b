/* The sentry's start. The order matters: the zygote inherits the namespaces and the Landlock
 * domain, but must not inherit the sentry's filter, and no guest code runs before that filter. */
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/host.h"
#include "base/log.h"
#include "base/loop.h"
#include "sentry/boot/boot.h"
#include "sentry/kernel/budget.h"
#include "sentry/net/egress.h"

#define HEAP_SMALL_BYTES (384 * KIB)
#define HEAP_STEP_BYTES (16 * MIB)
/* With 0, the host would still hand a core to a piped handler. */
#define CORE_LIMIT_BYTES 1

static void tune_process(void)
{
    /* The kernel lock serialises allocation anyway, and further arenas read host files. */
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, HEAP_STEP_BYTES / 4);
    mem_use_huge_pages(HEAP_SMALL_BYTES, HEAP_STEP_BYTES);
    IGNORE(signal(SIGPIPE, SIG_IGN));
    IGNORE(signal(SIGXFSZ, SIG_IGN));

    for (int fd = 0; fd < SENTRY_FD_COUNT; fd++)
        fcntl(fd, F_SETFD, FD_CLOEXEC); /* None of them is for the zygote. */

    setrlimit(RLIMIT_CORE, &(struct rlimit){CORE_LIMIT_BYTES, CORE_LIMIT_BYTES});
}

static const char *advice_for(int err)
{
    if (err == -EFBIG || err == -ENOMEM)
        return "raise any `ulimit -f` or `ulimit -v` on Stockade itself, and use --ulimit instead";
    return "run `stockade doctor`";
}

static enum platform_kind start_platform(const struct boot *boot, uint32_t facts)
{
    static struct platform_services services = {
        .make_sealed_memory = gofer_make_sealed_memory,
        .make_channel = gofer_make_channel,
    };
    if (!(facts & FACT_SIGNALS_SCOPED))
        services.open_pidfd = control_open_pidfd;

    enum platform_choice choice = boot->config->platform;
    enum platform_kind kind = choice == PLATFORM_CHOICE_PTRACE ? PLATFORM_PTRACE : PLATFORM_SECCOMP;
    const char *step = "start";
    int err = platform_start(kind, boot->stub, &services, &step);
    if (err == -EBUSY && choice == PLATFORM_CHOICE_BEST) {
        kind = PLATFORM_PTRACE;
        err = platform_start(kind, boot->stub, &services, &step);
    }
    if (err < 0)
        log_fatal("cannot start the %s platform (%s): %s; %s",
                  kind == PLATFORM_PTRACE ? "ptrace" : "seccomp", step, error_text(err),
                  advice_for(err));
    host_close(boot->stub);
    return kind;
}

int main(int argc, char **argv)
{
    static struct boot boot;
    tune_process();
    crash_reports_enable();
    bool in_namespaces = argc > 1 && strcmp(argv[1], SENTRY_IN_NAMESPACES) == 0;
    uint32_t facts = in_namespaces ? ladder_enter_namespaces() : 0;
    facts |= getpid() == 1 ? FACT_PID_NAMESPACE : 0;

    control_receive_start(&boot);
    sched_setaffinity(0, sizeof(boot.config->cpus), &boot.config->cpus);
    log_set_quiet(boot.config->quiet);
    budget_apply();
    facts |= ladder_restrict(facts, boot.stub);

    int err = loop_init();
    if (err < 0)
        log_fatal("cannot start the sentry's event loop: %s", error_text(err));
    err = gofer_connect(boot.gofer);
    if (err < 0)
        log_fatal("cannot reach the gofer: %s", error_text(err));
    if (boot.egress >= 0 && (err = egress_start(boot.egress, sandbox_config()->shares_network)) < 0)
        log_fatal("cannot reach egress: %s", error_text(err));
    ladder_install_filter(facts, start_platform(&boot, facts));

    init_start(facts);
    control_listen();
    loop_run();
}
