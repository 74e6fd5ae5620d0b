/* Makes host calls under the filters that our processes really install. An outer filter fails every
 * call that the inner one lets through, so that none of them does anything. */
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "abi/syscall_table.h"
#include "base/confine.h"
#include "base/host.h"
#include "syscall-tests/testing.h"

#define PASSED_ERRNO EHWPOISON
#define X32_BIT 0x40000000
/* Recent kernels let these past any filter; outside a probe they do nothing of use. */
#define URETPROBE 335
#define UPROBE 336

extern const struct filter_program sentry_host_filters[], gofer_host_filters[],
    egress_host_filters[], guest_host_filters[];
extern const struct host_rule sentry_host_rules[], gofer_host_rules[], egress_host_rules[],
    guest_host_rules[];

enum verdict {
    PASSES,
    FAILS_WITH_ENOSYS,
    ENDS_THE_PROCESS,
};

struct call {
    int64_t number;
    uint64_t args[6];
};

static _Noreturn void make_call(const struct filter_program *filter, const struct call *call,
                                volatile int64_t *result)
{
    static const struct sock_filter outer[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_seccomp, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | PASSED_ERRNO),
    };
    IGNORE(signal(SIGSYS, SIG_DFL));
    IGNORE(signal(SIGILL, SIG_DFL));
    if (prctl(PR_SET_DUMPABLE, 0) == 0 && confine_drop_privileges() == 0 &&
        confine_install_filter(&(struct filter_program){outer, ARRAY_SIZE(outer)}, 0) == 0 &&
        confine_install_filter(filter, 0) == 0) {
        const uint64_t *args = call->args;
        *result = host_call(call->number, args[0], args[1], args[2], args[3], args[4], args[5]);
    }
    __builtin_trap();
}

static enum verdict judge(const struct filter_program *filter, const struct call *call)
{
    int64_t *shared =
        mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(shared, MAP_FAILED);
    pid_t child = fork();
    if (child == 0)
        make_call(filter, call, shared);
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    int64_t result = *shared;
    munmap(shared, sizeof(*shared));

    assert_true(WIFSIGNALED(status));
    if (WTERMSIG(status) == SIGSYS)
        return ENDS_THE_PROCESS;
    assert_true(result == -PASSED_ERRNO || result == -ENOSYS);
    return result == -ENOSYS ? FAILS_WITH_ENOSYS : PASSES;
}

static enum verdict table_verdict(const struct host_rule *rules, unsigned when,
                                  const struct call *call)
{
    for (const struct host_rule *rule = rules; rule->name; rule++) {
        bool holds = rule->number == call->number && (rule->when & ~when) == 0;
        for (size_t i = 0; i < ARRAY_SIZE(rule->args); i++)
            holds &= (call->args[rule->args[i].index] & rule->args[i].mask) == rule->args[i].value;
        if (holds)
            return rule->action == HOST_RULE_ENOSYS ? FAILS_WITH_ENOSYS : PASSES;
    }
    return ENDS_THE_PROCESS;
}

static void check_against_table(const struct filter_program *filters, const struct host_rule *rules,
                                unsigned when, const struct call *call)
{
    if (judge(&filters[when], call) != table_verdict(rules, when, call))
        fail_msg("call %ld differs from the table in variant %u", (long)call->number, when);
}

/* Every number; each rule as it stands; and each condition missed by its lowest and highest bit. */
static void check_filter(const struct filter_program *filters, const struct host_rule *rules,
                         unsigned when)
{
    for (int number = 0; number < LINUX_SYSCALL_LIMIT; number++) {
        if (number != URETPROBE && number != UPROBE)
            check_against_table(filters, rules, when, &(struct call){.number = number});
    }
    for (const struct host_rule *rule = rules; rule->name; rule++) {
        struct call call = {.number = rule->number};
        for (size_t i = 0; i < ARRAY_SIZE(rule->args); i++)
            call.args[rule->args[i].index] |= rule->args[i].value;
        check_against_table(filters, rules, when, &call);

        for (size_t i = 0; i < ARRAY_SIZE(rule->args) && rule->args[i].mask; i++) {
            uint64_t mask = rule->args[i].mask;
            const int bits[] = {__builtin_ctzll(mask), 63 - __builtin_clzll(mask)};
            for (size_t j = 0; j < ARRAY_SIZE(bits); j++) {
                struct call miss = call;
                miss.args[rule->args[i].index] ^= UINT64_C(1) << bits[j];
                check_against_table(filters, rules, when, &miss);
            }
        }
    }
    assert_int_equal(judge(&filters[when], &(struct call){.number = X32_BIT | SYS_close}),
                     ENDS_THE_PROCESS);
}

static void the_sentrys_filters_do_what_the_table_says(UNUSED void **state)
{
    check_filter(sentry_host_filters, sentry_host_rules, WHEN_SECCOMP | WHEN_SIGNALS_SCOPED);
    check_filter(sentry_host_filters, sentry_host_rules, WHEN_PTRACE | WHEN_SIGNALS_UNSCOPED);
}

static void the_guests_filters_do_what_the_table_says(UNUSED void **state)
{
    check_filter(guest_host_filters, guest_host_rules, WHEN_SECCOMP);
    check_filter(guest_host_filters, guest_host_rules, WHEN_PTRACE);
}

static void the_brokers_filters_do_what_the_tables_say(UNUSED void **state)
{
    check_filter(gofer_host_filters, gofer_host_rules, 0);
    check_filter(gofer_host_filters, gofer_host_rules, WHEN_CONTAINER);
    check_filter(egress_host_filters, egress_host_rules, 0);
    check_filter(egress_host_filters, egress_host_rules, WHEN_CONTAINER);
}

static void assert_all_refused(const struct filter_program *filter, const struct call *calls,
                               size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (judge(filter, &calls[i]) == PASSES)
            fail_msg("%s passes", syscall_table[calls[i].number].name);
    }
}

/* These lists do not come from the tables, so a careless new rule fails here. */
static const struct call for_nobody[] = {
    {.number = SYS_execve},
    {.number = SYS_execveat},
    {.number = SYS_fork},
    {.number = SYS_clone3},
    {.number = SYS_connect},
    {.number = SYS_bind},
    {.number = SYS_mount},
    {.number = SYS_unshare},
    {.number = SYS_setns},
    {.number = SYS_bpf},
    {.number = SYS_io_uring_setup},
    {.number = SYS_userfaultfd},
    {.number = SYS_keyctl},
    {.number = SYS_pidfd_getfd},
    {.number = SYS_open_by_handle_at},
    {SYS_socket, {AF_INET, SOCK_STREAM}},
    {SYS_clone, {SIGCHLD}},
    {SYS_ioctl, {0, TIOCSTI}},
    {SYS_ptrace, {PTRACE_ATTACH}},
    {SYS_ptrace, {PTRACE_SEIZE}},
    {SYS_futex, {0, FUTEX_LOCK_PI}},
    {SYS_sendmsg, {0, 0, MSG_FASTOPEN}},
};

static const struct call for_the_gofer_at_most[] = {
    {.number = SYS_open},      {.number = SYS_openat},       {.number = SYS_openat2},
    {.number = SYS_stat},      {.number = SYS_newfstatat},   {.number = SYS_statx},
    {.number = SYS_readlink},  {.number = SYS_readlinkat},   {.number = SYS_unlinkat},
    {.number = SYS_utimensat}, {.number = SYS_fchmod},       {.number = SYS_fchown},
    {.number = SYS_fsetxattr}, {.number = SYS_socket},       {.number = SYS_socketpair},
    {.number = SYS_setsid},    {.number = SYS_setpgid},      {.number = SYS_prctl},
    {.number = SYS_tgkill},    {.number = SYS_pidfd_open},   {SYS_fcntl, {0, F_SETLEASE}},
    {SYS_prlimit64, {1}},      {SYS_sched_setaffinity, {1}}, {SYS_madvise, {0, 0, MADV_REMOVE}},
};

static void no_filter_opens_a_way_out(UNUSED void **state)
{
    assert_all_refused(&gofer_host_filters[0], for_nobody, ARRAY_SIZE(for_nobody));
    for (unsigned when = 0; when < FILTER_VARIANTS; when++) {
        const struct filter_program *filters[] = {&sentry_host_filters[when],
                                                  &guest_host_filters[when]};
        for (size_t i = 0; i < ARRAY_SIZE(filters) && filters[i]->code; i++) {
            assert_all_refused(filters[i], for_nobody, ARRAY_SIZE(for_nobody));
            assert_all_refused(filters[i], for_the_gofer_at_most,
                               ARRAY_SIZE(for_the_gofer_at_most));
        }
    }
}

static void the_sentry_maps_no_code_and_sends_no_unscoped_signal(UNUSED void **state)
{
    const struct call calls[] = {
        {SYS_mmap, {0, PAGE_BYTES, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS}},
        {SYS_mprotect, {0, PAGE_BYTES, PROT_EXEC}},
        {SYS_ptrace, {PTRACE_CONT}},
        {.number = SYS_kill},
    };
    assert_all_refused(&sentry_host_filters[WHEN_SECCOMP | WHEN_SIGNALS_UNSCOPED], calls,
                       ARRAY_SIZE(calls));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_sentrys_filters_do_what_the_table_says),
        cmocka_unit_test(the_guests_filters_do_what_the_table_says),
        cmocka_unit_test(the_brokers_filters_do_what_the_tables_say),
        cmocka_unit_test(no_filter_opens_a_way_out),
        cmocka_unit_test(the_sentry_maps_no_code_and_sends_no_unscoped_signal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
