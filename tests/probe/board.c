/* Maps the board, and brings every kind of report to it. */
#include <fcntl.h>
#include <limits.h>
#include <sanitizer/common_interface_defs.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/confine.h"
#include "base/host.h"
#include "tests/probe/probe.h"

#define CALLERS_MAX 14
#define CALLERS_COMPARED 5 /* of which about two are the probe's */

static struct board *board;
static char program[sizeof(board->program)];

/* The runtime's own leak checker needs ptrace and /proc, and its symbolizer needs files. */
const char *__asan_default_options(void)
{
    return "detect_leaks=0:symbolize=0:color=never:print_legend=0:allocator_may_return_null=1:"
           "detect_stack_use_after_return=0:quarantine_size_mb=32:malloc_context_size=16:"
           "fast_unwind_on_fatal=1:handle_sigill=1:intercept_tls_get_addr=0:allocator_release_to_"
           "os_interval_ms=-1";
}

const char *__ubsan_default_options(void)
{
    return "print_stacktrace=1:fast_unwind_on_fatal=1:symbolize=0:color=never";
}

__attribute__((constructor)) static void map_board(void)
{
    char path[PATH_MAX + sizeof(BOARD_NAME)] = "";
    if (readlink("/proc/self/exe", path, PATH_MAX) < 0)
        return;
    char *name = strrchr(path, '/') + 1;
    IGNORE(snprintf(program, sizeof(program), "%s", name));
    memcpy(name, BOARD_NAME, sizeof(BOARD_NAME));
    AUTO(fd) int fd = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
    void *mapped = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    board = mapped == MAP_FAILED ? NULL : mapped;
}

struct board *board_ordering(enum probe_order order)
{
    return board && board->order == order && strcmp(board->program, program) == 0 ? board : NULL;
}

bool probe_is_confined_part(void)
{
    return strstr(program, "-sentry") || strstr(program, "-gofer") || strstr(program, "-egress");
}

/* The runtime calls this with all that it prints. */
void __sanitizer_on_print(const char *text)
{
    size_t length = strlen(text);
    size_t start = board ? atomic_fetch_add(&board->report_length, length) : SIZE_MAX;
    for (size_t i = 0; i < length && start < sizeof(board->report) - i; i++)
        board->report[start + i] = text[i];
}

void probe_report(const char *format, ...)
{
    char text[KIB];
    char line[2 * KIB];
    va_list arguments;
    va_start(arguments, format);
    IGNORE(vsnprintf(text, sizeof(text), format, arguments));
    va_end(arguments);
    IGNORE(snprintf(line, sizeof(line), "ERROR: Sanitizer: %s: %s", program, text));
    __sanitizer_report_error_summary(line);
    __sanitizer_print_stack_trace();
}

/* Offsets into the program, for as long as the chain of frames is in our own code. */
static size_t find_callers(uint32_t callers[CALLERS_MAX])
{
    extern char __executable_start[], etext[];
    size_t count = 0;
    for (char **frame = __builtin_frame_address(0);
         count < CALLERS_MAX && frame[1] > __executable_start && frame[1] < etext;
         frame = (char **)frame[0]) {
        callers[count++] = (uint32_t)(frame[1] - __executable_start - 1);
        if ((uintptr_t)frame[0] - (uintptr_t)frame > MIB)
            break;
    }
    return count;
}

static bool is_repeat(const char *fault, const uint32_t *callers, size_t count)
{
    static atomic_bool seen[256 * KIB];
    uint64_t hash = (uintptr_t)fault;
    for (size_t i = 0; i < MIN(count, CALLERS_COMPARED); i++)
        hash = hash * 8191 + callers[i];
    return atomic_exchange(&seen[hash % (sizeof(seen) - 1)], true);
}

bool faults_take_chance(enum probe_order order, const char *call, const char *fault)
{
    if (!board_ordering(order))
        return false;
    uint32_t callers[CALLERS_MAX];
    size_t count = find_callers(callers);
    if ((board->skips_repeats && is_repeat(fault, callers, count)) ||
        atomic_fetch_add(&board->chances, 1) + 1 != board->chosen)
        return false;
    char *next = board->injected + sprintf(board->injected, "%s %s", call, fault);
    for (size_t i = 0; i < count; i++)
        next += sprintf(next, " %#x", callers[i]);
    return true;
}

WRAP(void, __assert_fail, const char *assertion, const char *file, unsigned line,
     const char *function)
{
    probe_report("`%s` is false in %s (%s:%u)", assertion, function, file, line);
    __real___assert_fail(assertion, file, line, function);
}

static void report_refusal(UNUSED int signal, siginfo_t *info, UNUSED void *context)
{
    probe_report("its filter refused host call %d", info->si_syscall);
    _exit(1);
}

/* The sentry's crash handlers would keep a fault from the runtime, and so from the board. */
WRAP(void, crash_reports_enable, void)
{
    sigaction(SIGSYS, &(struct sigaction){.sa_sigaction = report_refusal, .sa_flags = SA_SIGINFO},
              NULL);
}

/* The filters of the gofer and egress kill at once, so it is for their parent to tell. */
WRAP(pid_t, waitpid, pid_t wanted, int *status, int options)
{
    pid_t pid = __real_waitpid(wanted, status, options);
    if (pid > 0 && pid == wanted && status && WIFSIGNALED(*status) && WTERMSIG(*status) == SIGSYS)
        probe_report("a child's filter refused a host call");
    return pid;
}

/* A fault whose signal is blocked would end the process with no report. */
WRAP(int, confine_install_filter, const struct filter_program *filter, unsigned flags)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
        sigaddset(&signals, faults[i]);
    sigprocmask(SIG_UNBLOCK, &signals, NULL);
    int result = __real_confine_install_filter(filter, flags);
    bugs_commit();
    return result;
}

/* The command-line programs install no filter. */
WRAP(int, main, int argc, char **argv)
{
    if (!probe_is_confined_part())
        bugs_commit();
    return __real_main(argc, argv);
}

/* Of those, only a supervisor lives long enough for a leak to matter. */
WRAP(const struct outcome *, sandbox_supervise, void)
{
    const struct outcome *outcome = __real_sandbox_supervise();
    leaks_check();
    return outcome;
}

WRAP(void, _exit, int status)
{
    if (status == 0 && probe_is_confined_part())
        leaks_check();
    __real__exit(status);
}
