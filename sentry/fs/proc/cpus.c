/* Sets of CPUs, in the two ways that Linux writes them. */
#include "sentry/fs/proc/files.h"

static bool has_cpu(const uint64_t *mask, uint64_t cpu)
{
    return cpu < CPU_MASK_WORDS * 64 && mask[cpu / 64] >> cpu % 64 & 1;
}

int cpu_mask_next(const uint64_t *mask, uint64_t from)
{
    for (; from < CPU_MASK_WORDS * 64; from++)
        if (has_cpu(mask, from))
            return (int)from;
    return -1;
}

void cpu_mask_print_list(struct buffer *out, const uint64_t *mask)
{
    const char *separator = "";
    for (int first = cpu_mask_next(mask, 0), last; first >= 0;
         first = cpu_mask_next(mask, last + 1)) {
        for (last = first; has_cpu(mask, last + 1);)
            last++;
        buffer_printf(out, "%s%d", separator, first);
        if (last > first)
            buffer_printf(out, "-%d", last);
        separator = ",";
    }
    buffer_puts(out, "\n");
}

void cpu_mask_print_hex(struct buffer *out, const uint64_t *mask)
{
    /* As many digits as the sandbox's highest CPU needs, with a comma after every eighth. */
    int highest = 0;
    for (int cpu = 0; (cpu = cpu_mask_next(platform_info()->cpus, cpu)) >= 0; cpu++)
        highest = cpu;
    for (int digit = highest / 4; digit >= 0; digit--)
        buffer_printf(out, "%x%s", (unsigned)(mask[digit / 16] >> digit % 16 * 4 & 15),
                      digit && digit % 8 == 0 ? "," : "");
    buffer_puts(out, "\n");
}
