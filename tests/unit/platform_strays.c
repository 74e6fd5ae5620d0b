/* A stub that hides its children gets no more of them. */
#include <unistd.h>

#include "base/loop.h"
#include "platform/internal.h"
#include "syscall-tests/testing.h"
#include "tests/unit/caps.h"

TEST(no_clone_is_made_once_64_are_unidentified)
{
    for (int i = 0; i < 64; i++) {
        assert_false(thread_strays_exceeded());
        thread_note_stray();
    }
    struct platform_thread parent = {0}, *child = NULL;
    assert_int_equal(platform_clone(&parent, true, &child), -EAGAIN);
    assert_null(child);
}

static void run_in_fiber(UNUSED void *owner)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_clone_is_made_once_64_are_unidentified)};
    _exit(cmocka_run_group_tests(tests, NULL, NULL));
}

/* The platform's locks need a fiber. */
int main(void)
{
    cap_memory_and_cpu_time();
    if (loop_init() < 0 || !fiber_new(run_in_fiber, NULL))
        return 1;
    loop_run();
}
