/* Where the seccomp platform wants guests and spinning workers, on a host with two CPUs. */
#include "platform/seccomp/cores.h"

#include "platform/seccomp/seccomp.h"
#include "syscall-tests/testing.h"

#define MICROSECOND CPU_TICKS_PER_US

static struct doorbell doorbell;
struct platform_state platform = {.doorbell = &doorbell, .info = {.cpus = {3}, .cpu_count = 2}};

static struct mailbox mailboxes[2];
static struct platform_thread guests[2];
static uint64_t now = 1;

static void start_on(unsigned first_cpu, unsigned second_cpu)
{
    for (size_t i = 0; i < ARRAY_SIZE(guests); i++) {
        if (guests[i].mailbox)
            cores_count(&guests[i], -1);
        guests[i] =
            (struct platform_thread){.mailbox = &mailboxes[i], .cpu = i ? second_cpu : first_cpu};
        cores_count(&guests[i], 1);
    }
}

/* Each guest makes many calls, which carry `bytes`, and runs for its `gap` before each. */
static void call_in_turn(uint32_t first_gap, uint32_t second_gap, uint32_t bytes)
{
    for (size_t call = 0; call < 2000; call++) {
        struct platform_thread *guest = &guests[call % 2];
        cores_count(guest, -1);
        cores_note_call(guest, call % 2 ? second_gap : first_gap, now += MICROSECOND);
        cores_note_carried(bytes);
        for (size_t cpu = 0; cpu < 2; cpu++)
            cores[cpu].vacant_at = cores[cpu].busy_threads || cpu == guest->cpu ? 0 : now;
        cores_place(guest, now);
        cores_count(guest, 1);
    }
}

TEST(two_chatty_guests_share_a_core_until_one_turns_to_other_work)
{
    start_on(0, 1);
    call_in_turn(MICROSECOND, MICROSECOND, 100);
    assert_int_equal(guests[0].cpu, guests[1].cpu);
    assert_true(core_is_spare(&cores[!guests[0].cpu]));

    call_in_turn(MICROSECOND, 50 * MICROSECOND, 100);
    assert_int_not_equal(guests[0].cpu, guests[1].cpu);
    assert_false(cores_suffice());
}

TEST(bulky_calls_keep_guests_apart_and_workers_from_spinning)
{
    start_on(0, 0);
    call_in_turn(MICROSECOND, MICROSECOND, 64 * KIB);
    assert_int_not_equal(guests[0].cpu, guests[1].cpu);
    cores_count(&guests[1], -1);
    assert_false(core_is_spare(&cores[guests[1].cpu]));
    for (int call = 0; call < 100; call++)
        cores_note_carried(100);
    assert_true(core_is_spare(&cores[guests[1].cpu]));
    cores_count(&guests[1], 1);
}

/* This goes last, as its marks stay for a while. */
TEST(only_slow_handoffs_that_follow_closely_end_yielding)
{
    start_on(0, 1);
    for (int handoff = 1; handoff <= 1000; handoff++)
        cores_note_handoff(&guests[0], handoff % 100 == 0);
    assert_int_equal(cores[0].crowded.until, 0);
    cores_note_handoff(&guests[0], true);
    assert_int_not_equal(cores[0].crowded.until, 0);
    assert_int_equal(cores[1].crowded.until, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_chatty_guests_share_a_core_until_one_turns_to_other_work),
        cmocka_unit_test(bulky_calls_keep_guests_apart_and_workers_from_spinning),
        cmocka_unit_test(only_slow_handoffs_that_follow_closely_end_yielding),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
