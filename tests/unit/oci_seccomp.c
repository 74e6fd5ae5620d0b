/* A compiled profile, as the sentry runs it, gives each call the verdict that the profile names. */
#include <string.h>

#include "abi/syscall_table.h"
#include "cli/oci/seccomp.h"
#include "sentry/kernel/bpf.h"
#include "sentry/kernel/x86_64/cpu.h"
#include "syscall-tests/testing.h"

static bool is_listed(int number, int step, int end)
{
    return number < end && number % step == 0 && syscall_table[number].name;
}

static void check_allowlist(int step, int end)
{
    AUTO(buffer) struct buffer text = {0};
    int highest = 0;
    buffer_puts(&text, "{\"defaultAction\": \"SCMP_ACT_ERRNO\", \"syscalls\": [{\"action\": "
                       "\"SCMP_ACT_ALLOW\", \"names\": [\"of_another_machine\"");
    for (int number = 0; number < LINUX_SYSCALL_LIMIT; number++) {
        if (is_listed(number, step, end))
            buffer_printf(&text, ", \"%s\"", syscall_table[highest = number].name);
    }
    buffer_puts(&text, "]}]}");
    const char *fault = NULL;
    struct field profile = field_parse(text.data, text.length, &fault);
    struct seccomp_program program = seccomp_compile(&profile);
    assert_null(fault);
    assert_int_equal(bpf_check(program.steps, program.length), 0);

    for (int number = 0; number < LINUX_SYSCALL_LIMIT; number++) {
        struct linux_seccomp_data data = {.number = number, .arch = CPU_AUDIT_ARCH};
        uint32_t refusal = LINUX_SECCOMP_RET_ERRNO | (number > highest ? ENOSYS : EPERM);
        assert_int_equal(bpf_run(program.steps, &data),
                         is_listed(number, step, end) ? LINUX_SECCOMP_RET_ALLOW : refusal);
    }
}

static void allowlists_of_any_size(UNUSED void **state)
{
    for (int step = 1; step <= 3; step++) {
        for (int end = 1; end <= LINUX_SYSCALL_LIMIT; end += end < 40 ? 1 : 13)
            check_allowlist(step, end);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(allowlists_of_any_size)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
