/* Faults, what a handler sees and may change, and alternate stacks. */
#include <fenv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <ucontext.h>

#include "children.h"
#include "pages.h"

#define STACK_BYTES (16 * PAGE)
#define AUTODISARM ((int)(1U << 31))
#define TRAP_PAGE_FAULT 14
#define FAULT_WAS_WRITE 2

static sigjmp_buf escape;
static siginfo_t seen;
static mcontext_t seen_regs;

HANDLER(record_and_escape)
{
    seen = *info;
    seen_regs = ((ucontext_t *)context)->uc_mcontext;
    siglongjmp(escape, 1);
}

static void expect_fault(volatile char *address, bool writes, int number, int code)
{
    catch_signal(number, record_and_escape, 0);
    seen.si_signo = 0;
    if (!sigsetjmp(escape, 1)) {
        if (writes)
            *address = 1;
        else
            (void)*address;
    }
    CHECK(seen.si_signo == number && seen.si_code == code && seen.si_addr == address);
    CHECK(seen_regs.gregs[REG_TRAPNO] == TRAP_PAGE_FAULT);
    CHECK(seen_regs.gregs[REG_CR2] == (greg_t)address);
    CHECK(!!(seen_regs.gregs[REG_ERR] & FAULT_WAS_WRITE) == writes);
}

TEST_IN_CHILD(a_fault_gives_the_exact_address_and_whether_it_is_mapped)
{
    char *pages = map_pages(3, PROT_NONE, ANONYMOUS, -1);
    CHECK(mprotect(pages, PAGE, PROT_READ) == 0 && munmap(pages + PAGE, PAGE) == 0);
    expect_fault(pages + 123, true, SIGSEGV, SEGV_ACCERR);
    expect_fault(pages + PAGE + 7, false, SIGSEGV, SEGV_MAPERR);
    expect_fault(pages + 2 * PAGE + 4095, false, SIGSEGV, SEGV_ACCERR);
    expect_fault(pages + 2 * PAGE, true, SIGSEGV, SEGV_ACCERR);
    expect_fault(BAD_POINTER, true, SIGSEGV, SEGV_MAPERR);
}

TEST_IN_CHILD(a_page_past_the_end_of_a_file_gives_sigbus)
{
    char *page = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0);
    expect_fault(page + 9, false, SIGBUS, BUS_ADRERR);
}

HANDLER(open_page)
{
    CHECK(mprotect(info->si_addr, PAGE, PROT_READ | PROT_WRITE) == 0);
}

TEST_IN_CHILD(the_faulting_instruction_runs_again_after_the_handler)
{
    volatile char *page = map_pages(1, PROT_NONE, ANONYMOUS, -1);
    catch_signal(SIGSEGV, open_page, 0);
    *page = 5;
    CHECK(*page == 5);
}

TEST_IN_CHILD(bad_instructions_give_their_own_signals)
{
    catch_signal(SIGFPE, record_and_escape, 0);
    catch_signal(SIGILL, record_and_escape, 0);
    catch_signal(SIGTRAP, record_and_escape, 0);
    if (!sigsetjmp(escape, 1))
        __asm__ volatile("xor %%ecx, %%ecx; div %%ecx" ::: "rax", "rcx", "rdx");
    CHECK(seen.si_signo == SIGFPE && seen.si_code == FPE_INTDIV);
    if (!sigsetjmp(escape, 1))
        __asm__ volatile("ud2");
    CHECK(seen.si_signo == SIGILL && (greg_t)seen.si_addr == seen_regs.gregs[REG_RIP]);
    if (!sigsetjmp(escape, 1))
        __asm__ volatile("int3");
    CHECK(seen.si_signo == SIGTRAP && seen.si_code == SI_KERNEL);
}

TEST_ENDING(a_blocked_fault_kills, SIGILL)
{
    catch_signal(SIGILL, record_and_escape, 0);
    change_mask(SIG_BLOCK, SIGILL);
    __asm__ volatile("ud2");
}

HANDLER(change_context)
{
    ucontext_t *saved = context;
    saved->uc_mcontext.gregs[REG_RIP] += 2;
    saved->uc_mcontext.gregs[REG_RAX] = -512; /* not to be taken for a restart code */
    saved->uc_mcontext.gregs[REG_RCX] += 1;
    saved->uc_mcontext.gregs[REG_R11] += 1;
    saved->uc_mcontext.fpregs->_xmm[3].element[0] += 1;
    sigaddset(&saved->uc_sigmask, SIGUSR1);
}

TEST_IN_CHILD(a_handler_changes_registers_and_the_mask_through_its_context)
{
    catch_signal(SIGILL, change_context, 0);
    long rax = 0, rcx = 10, r11 = 20, xmm3 = 30;
    __asm__ volatile("mov %2, %%r11; movq %3, %%xmm3; ud2; mov %%r11, %2; movq %%xmm3, %3"
                     : "+a"(rax), "+c"(rcx), "+r"(r11), "+r"(xmm3)::"r11", "xmm3", "memory");
    CHECK(rax == -512 && rcx == 11 && r11 == 21 && xmm3 == 31 && is_blocked(SIGUSR1));
}

HANDLER(spoil_fpu)
{
    CHECK(fegetround() == FE_TONEAREST && fesetround(FE_DOWNWARD) == 0);
    CHECK((uintptr_t)context % 16 == 0);
    CHECK((uintptr_t)((ucontext_t *)context)->uc_mcontext.fpregs % 64 == 0);
    if (__builtin_cpu_supports("avx"))
        __asm__ volatile("vzeroall" ::: "memory");
}

TEST_IN_CHILD(a_handler_has_a_fresh_fpu_and_the_old_state_returns)
{
    catch_signal(SIGTRAP, spoil_fpu, 0);
    CHECK(fesetround(FE_UPWARD) == 0 && raise(SIGTRAP) == 0 && fegetround() == FE_UPWARD);
    if (!__builtin_cpu_supports("avx"))
        return;
    const long before[4] = {1, 2, 3, 4};
    long after[4] = {0};
    __asm__ volatile("vmovdqu %1, %%ymm5; int3; vmovdqu %%ymm5, %0"
                     : "=m"(after)
                     : "m"(before)
                     : "xmm5");
    CHECK(memcmp(before, after, sizeof(after)) == 0);
}

TEST_ENDING(returning_without_a_frame_kills, SIGSEGV)
{
    __asm__ volatile("mov %0, %%rsp; syscall" ::"r"(BAD_POINTER), "a"(SYS_rt_sigreturn));
}

static stack_t stack, stack_in_handler;

static void use_stack(int flags)
{
    stack = (stack_t){map_pages(STACK_BYTES / PAGE, READ_WRITE, ANONYMOUS, -1), flags, STACK_BYTES};
    CHECK(sigaltstack(&stack, NULL) == 0);
}

static stack_t current_stack(void)
{
    stack_t now;
    CHECK(sigaltstack(NULL, &now) == 0);
    return now;
}

TEST_IN_CHILD(sigaltstack_checks_its_arguments)
{
    CHECK(current_stack().ss_flags == SS_DISABLE);
    CHECK_FAILS(sigaltstack(&(stack_t){.ss_size = 100}, NULL), ENOMEM);
    CHECK_FAILS(sigaltstack(&(stack_t){.ss_flags = 8, .ss_size = STACK_BYTES}, NULL), EINVAL);
    CHECK_FAILS(sigaltstack(BAD_POINTER, NULL), EFAULT);
    CHECK_FAILS(sigaltstack(NULL, BAD_POINTER), EFAULT);
    use_stack(0);
    CHECK(current_stack().ss_sp == stack.ss_sp && current_stack().ss_flags == 0);
    CHECK(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0 && !current_stack().ss_sp);
}

HANDLER(look_at_stack)
{
    CHECK((uintptr_t)context - (uintptr_t)stack.ss_sp < STACK_BYTES);
    CHECK(((ucontext_t *)context)->uc_stack.ss_sp == stack.ss_sp);
    stack_in_handler = current_stack();
    if (stack_in_handler.ss_flags == SS_ONSTACK)
        CHECK_FAILS(sigaltstack(&stack, NULL), EPERM);
}

TEST_IN_CHILD(a_handler_runs_on_the_alternate_stack_which_can_disarm_itself)
{
    catch_signal(SIGUSR1, look_at_stack, SA_ONSTACK);
    use_stack(0);
    CHECK(raise(SIGUSR1) == 0 && stack_in_handler.ss_flags == SS_ONSTACK);
    use_stack(AUTODISARM);
    CHECK(raise(SIGUSR1) == 0 && stack_in_handler.ss_flags == SS_DISABLE);
    CHECK(current_stack().ss_flags == AUTODISARM && current_stack().ss_sp == stack.ss_sp);
}

static void *check_no_stack(__attribute__((unused)) void *unused)
{
    CHECK(current_stack().ss_flags == SS_DISABLE);
    return NULL;
}

static void check_same_stack(void)
{
    CHECK(current_stack().ss_sp == stack.ss_sp);
}

TEST_IN_CHILD(a_child_inherits_the_alternate_stack_and_a_thread_does_not)
{
    use_stack(0);
    CHECK(next_status(spawn(check_same_stack), 0) == 0);
    CHECK(pthread_join(start_thread(check_no_stack, NULL), NULL) == 0);
}

static void overflow_stack(void)
{
    CHECK(setrlimit(RLIMIT_STACK, &(struct rlimit){1 << 23, 1 << 23}) == 0);
    __asm__ volatile("1: push %%rax; jmp 1b" ::: "memory");
}

TEST_IN_CHILD(a_stack_overflow_can_be_caught_on_the_alternate_stack)
{
    use_stack(0);
    catch_signal(SIGSEGV, record_and_escape, SA_ONSTACK);
    if (!sigsetjmp(escape, 1))
        overflow_stack();
    CHECK((greg_t)seen.si_addr == seen_regs.gregs[REG_RSP] - 8);
}

TEST_ENDING(a_handler_with_no_room_for_its_frame_kills, SIGSEGV)
{
    catch_signal(SIGSEGV, record_and_escape, 0);
    overflow_stack();
}

TEST_IN_CHILD(a_frame_grows_the_stack)
{
    catch_signal(SIGTRAP, spoil_fpu, 0);
    __asm__ volatile("sub $0x200000, %%rsp; int3; add $0x200000, %%rsp" ::: "memory");
    CHECK(fegetround() == FE_TONEAREST);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fault_gives_the_exact_address_and_whether_it_is_mapped),
        cmocka_unit_test(a_page_past_the_end_of_a_file_gives_sigbus),
        cmocka_unit_test(the_faulting_instruction_runs_again_after_the_handler),
        cmocka_unit_test(bad_instructions_give_their_own_signals),
        cmocka_unit_test(a_blocked_fault_kills),
        cmocka_unit_test(a_handler_changes_registers_and_the_mask_through_its_context),
        cmocka_unit_test(a_handler_has_a_fresh_fpu_and_the_old_state_returns),
        cmocka_unit_test(returning_without_a_frame_kills),
        cmocka_unit_test(sigaltstack_checks_its_arguments),
        cmocka_unit_test(a_handler_runs_on_the_alternate_stack_which_can_disarm_itself),
        cmocka_unit_test(a_child_inherits_the_alternate_stack_and_a_thread_does_not),
        cmocka_unit_test(a_stack_overflow_can_be_caught_on_the_alternate_stack),
        cmocka_unit_test(a_handler_with_no_room_for_its_frame_kills),
        cmocka_unit_test(a_frame_grows_the_stack),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
