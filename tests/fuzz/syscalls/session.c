/* Reads an input as a list of steps: calls, recipes, faults, deaths, failed allocations, and time.
 */
#include "base/runner.h"
#include "tests/fuzz/syscalls/harness.h"

#define STEPS_MAX 256
#define COMMANDS_MAX 6

enum step {
    STEP_RECIPE,
    STEP_OTHER_RECIPE,
    STEP_TIME,
    STEP_MISHAP,
    STEP_OVERLAPPING_CALL,
    STEP_COUNT = 16, /* The rest are calls. */
};

static void have_mishap(struct caller *caller)
{
    static const int faults[] = {LINUX_SIGSEGV, LINUX_SIGBUS, LINUX_SIGILL, LINUX_SIGFPE,
                                 LINUX_SIGTRAP};
    unsigned choice = (unsigned)input_take(caller->input, 1);
    if (choice >= 64)
        heap_fail_after(choice % 32);
    else if (choice == 63)
        platform_kill(caller->thread);
    else
        thread_raise(caller->thread,
                     &(struct platform_event){.kind = PLATFORM_FAULT,
                                              .signal = faults[choice % ARRAY_SIZE(faults)],
                                              .code = 1 + (int)choice / 32,
                                              .addr = caller_value(caller)});
}

static void take_step(struct caller *caller, unsigned choice, enum step step)
{
    if (step == STEP_RECIPE || step == STEP_OTHER_RECIPE)
        recipe_run(caller);
    else if (step == STEP_TIME)
        clock_skip_to_next_timer();
    else if (step == STEP_MISHAP)
        have_mishap(caller);
    else
        caller_start_any(caller);

    if (step == STEP_OVERLAPPING_CALL) {
        runner_run_fibers();
        return;
    }
    fibers_settle();
    struct platform_thread *thread = thread_waiting(choice);
    int64_t result = thread ? (int64_t)platform_regs(thread)->rax : 0;
    if (result > 0)
        caller->results[caller->result_count++ % ARRAY_SIZE(caller->results)] = result;
}

void session_run(struct input *input, struct known_paths *known)
{
    runner_lock();
    boot_kernel(known);
    struct caller caller = {.input = input, .known = known};
    for (unsigned steps = 0, commands = 0; steps < STEPS_MAX && input->left; steps++) {
        unsigned byte = (unsigned)input_take(input, 1);
        caller.thread = thread_waiting(byte / STEP_COUNT);
        if (caller.thread)
            take_step(&caller, byte / STEP_COUNT, byte % STEP_COUNT);
        else if (commands++ < COMMANDS_MAX)
            boot_command(byte % 4 != 0);
        else
            clock_skip_to_next_timer();
    }
    boot_shut_down();
    descriptors_close();
    runner_unlock();
}
