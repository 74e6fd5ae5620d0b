/* Entering the kernel: what a call leaves alone, unknown calls, and arch_prctl. */
#include <asm/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include "pages.h"

#define CARRY_AND_DIRECTION 0x401
#define TICKS 500

TEST(unknown_calls_give_enosys)
{
    assert_fails(syscall(SYS_tuxcall), ENOSYS);
    assert_fails(syscall(400), ENOSYS);
    assert_fails(syscall(100000), ENOSYS);
    assert_fails(syscall(-1), ENOSYS);
}

/* Calls often, as the way in may change once a site is hot. */
TEST(a_call_keeps_registers_flags_and_the_red_zone)
{
    for (uint64_t round = 1; round < 300; round++) {
        uint64_t general = round, flags, vector, below_stack;
        __asm__ volatile("sub $256, %%rsp; movq %0, %%xmm7; mov %0, -8(%%rsp); mov %0, %%r10\n"
                         "std; stc; mov %4, %%eax; syscall\n"
                         "mov -8(%%rsp), %3; pushfq; pop %1; cld\n"
                         "mov %%r10, %0; movq %%xmm7, %2; add $256, %%rsp"
                         : "+r"(general), "=r"(flags), "=r"(vector), "=r"(below_stack)
                         : "i"(SYS_getpgrp)
                         : "rax", "rcx", "r10", "r11", "xmm7", "cc", "memory");
        assert_int_equal(general, round);
        assert_int_equal(vector, round);
        assert_int_equal(below_stack, round);
        assert_int_equal(flags & CARRY_AND_DIRECTION, CARRY_AND_DIRECTION);
    }
}

static volatile sig_atomic_t ticks;

/* It stops the timer itself, as on a slow machine the ticks may leave no time for anything else. */
static void count_tick(__attribute__((unused)) int signal)
{
    if (++ticks == TICKS)
        CHECK(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL) == 0);
}

TEST(signals_that_land_anywhere_around_calls_change_no_result)
{
    long group = syscall(SYS_getpgrp), self = syscall(SYS_getpid);
    assert_ok(sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_tick}, NULL));
    assert_ok(setitimer(ITIMER_REAL, &(struct itimerval){{0, 400}, {0, 400}}, NULL));
    double sum = 0;
    long rounds = 0;
    for (; ticks < TICKS; rounds++) {
        if (getpgrp() != group || getpid() != self)
            fail();
        sum += 1;
    }
    assert_int_equal((long)sum, rounds);
}

TEST(a_jump_to_a_noncanonical_address_is_a_segfault)
{
    pid_t pid = fork_unguarded();
    if (pid == 0)
        ((void (*)(void))0x8000000000000000)();
    assert_killed(pid, SIGSEGV);
}

TEST(arch_prctl_reads_and_sets_the_segment_bases)
{
    static uint64_t word = 77;
    uint64_t base = 1, seen;
    assert_ok(syscall(SYS_arch_prctl, ARCH_GET_FS, &base));
    assert_int_equal(base, __builtin_thread_pointer());
    assert_ok(syscall(SYS_arch_prctl, ARCH_GET_GS, &base));
    assert_int_equal(base, 0);

    assert_ok(syscall(SYS_arch_prctl, ARCH_SET_GS, &word));
    for (int i = 0; i < 300; i++)
        assert_int_equal(getpgrp(), getpgid(0));
    __asm__ volatile("mov %%gs:0, %0" : "=r"(seen));
    assert_int_equal(seen, 77);
    assert_ok(syscall(SYS_arch_prctl, ARCH_GET_GS, &base));
    assert_int_equal(base, &word);
    assert_ok(syscall(SYS_arch_prctl, ARCH_SET_GS, 0));

    assert_fails(syscall(SYS_arch_prctl, ARCH_SET_GS, -1L), EPERM);
    assert_fails(syscall(SYS_arch_prctl, ARCH_GET_FS, BAD_POINTER), EFAULT);
    assert_fails(syscall(SYS_arch_prctl, 0x7777, 0), EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unknown_calls_give_enosys),
        cmocka_unit_test(a_call_keeps_registers_flags_and_the_red_zone),
        cmocka_unit_test(signals_that_land_anywhere_around_calls_change_no_result),
        cmocka_unit_test(a_jump_to_a_noncanonical_address_is_a_segfault),
        cmocka_unit_test(arch_prctl_reads_and_sets_the_segment_bases),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
