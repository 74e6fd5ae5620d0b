/* /proc/sys: the numbers that subsystems declare, and the entries that belong to none of them. */
#include "sentry/kernel/sysctl.h"
#include "sentry/kernel/system_names.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/prefix.h"
#include "sentry/config.h"
#include "sentry/fs/dev/dev.h"
#include "sentry/fs/proc/files.h"
#include "sentry/fs/proc/proc.h"

#define STRINGIFY(value) #value
#define LINE_OF(value) STRINGIFY(value) "\n"
#define SYSCTL_VALUES_MAX 8
#define UUID_BYTES 16

static int show_numbers(const struct proc_request *request)
{
    const struct sysctl *sysctl = request->data;
    for (size_t i = 0; i < sysctl->count; i++)
        buffer_printf(request->out, "%" PRId64 "%c", sysctl->values[i],
                      i + 1 < sysctl->count ? '\t' : '\n');
    return 0;
}

/* Sets as many values as are given, or none if one is bad. */
static int store_numbers(const struct proc_request *request, const char *text)
{
    const struct sysctl *sysctl = request->data;
    int64_t values[SYSCTL_VALUES_MAX] = {0};
    size_t count = 0;
    assert(sysctl->count <= SYSCTL_VALUES_MAX);
    for (; count < sysctl->count && (*text || count == 0); count++)
        if (proc_parse_integer(&text, &values[count]) < 0 || values[count] < sysctl->min ||
            values[count] > sysctl->max)
            return -EINVAL;
    memcpy(sysctl->values, values, count * sizeof(*values));
    return 0;
}

/* For these two, the entry's data is the offset of a name in struct system_names. */
#define SYSTEM_NAME(field)                                                                         \
    .show = show_name, .data = &(const size_t)                                                     \
    {                                                                                              \
        offsetof(struct system_names, field)                                                       \
    }

static char *system_name(const struct proc_request *request)
{
    return (char *)system_names() + *(const size_t *)request->data;
}

static int show_name(const struct proc_request *request)
{
    buffer_printf(request->out, "%s\n", system_name(request));
    return 0;
}

static int store_name(const struct proc_request *request, const char *text)
{
    const size_t capacity = sizeof(system_names()->nodename);
    size_t length = strcspn(text, "\n");
    memset(system_name(request), 0, capacity);
    memcpy(system_name(request), text, MIN(length, capacity - 1));
    return 0;
}

/* A new random UUID. */
static void print_uuid(struct buffer *out)
{
    uint8_t bytes[UUID_BYTES];
    host_random(bytes, sizeof(bytes));
    bytes[6] = (bytes[6] & 0x0f) | 0x40; /* the version */
    bytes[8] = (bytes[8] & 0x3f) | 0x80; /* the variant */
    for (int i = 0; i < UUID_BYTES; i++)
        buffer_printf(out, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "", bytes[i]);
    buffer_puts(out, "\n");
}

static void print_boot_id(struct buffer *out)
{
    static struct buffer id;
    if (!id.length || id.failed) {
        buffer_cleanup(&id);
        print_uuid(&id);
    }
    out->failed |= id.failed;
    buffer_append(out, id.data, id.length);
}

static const struct proc_entry general_entries[] = {
    {PROC_FILE("kernel/cap_last_cap", 0444), .text = LINE_OF(LINUX_CAP_LAST_CAP)},
    {PROC_FILE("kernel/core_pattern", 0444), .text = "core\n"},
    {PROC_FILE("kernel/core_uses_pid", 0444), .text = "0\n"},
    {PROC_FILE("kernel/domainname", 0644), SYSTEM_NAME(domainname), .store = store_name},
    {PROC_FILE("kernel/hostname", 0644), SYSTEM_NAME(nodename), .store = store_name},
    {PROC_FILE("kernel/ngroups_max", 0444), .text = "65536\n"},
    {PROC_FILE("kernel/osrelease", 0444), SYSTEM_NAME(release)},
    {PROC_FILE("kernel/ostype", 0444), SYSTEM_NAME(sysname)},
    {PROC_FILE("kernel/overflowgid", 0444), .text = "65534\n"},
    {PROC_FILE("kernel/overflowuid", 0444), .text = "65534\n"},
    {PROC_FILE("kernel/random/boot_id", 0444), .print = print_boot_id},
    {PROC_FILE("kernel/random/entropy_avail", 0444), .text = LINE_OF(RANDOM_POOL_BITS)},
    {PROC_FILE("kernel/random/poolsize", 0444), .text = LINE_OF(RANDOM_POOL_BITS)},
    {PROC_FILE("kernel/random/uuid", 0444), .print = print_uuid},
    {PROC_FILE("kernel/randomize_va_space", 0444), .text = "2\n"},
    {PROC_FILE("kernel/tainted", 0444), .text = "0\n"},
    {PROC_FILE("kernel/version", 0444), SYSTEM_NAME(version)},
    {PROC_FILE("vm/overcommit_memory", 0444), .text = "0\n"},
    {PROC_FILE("vm/overcommit_ratio", 0444), .text = "100\n"},
};

static struct proc_entry *table;

const struct proc_entry *proc_sysctl_entries(void)
{
    if (table)
        return table;
    size_t declared = ((uintptr_t)sysctls_end - (uintptr_t)sysctls_begin) / sizeof(void *);
    size_t spare = 1; /* for the end, and for those that the configuration adds */
    for (const char *const *pair = sandbox_config()->sysctls; pair && *pair; pair += 2)
        spare++;
    table = mem_array(declared + ARRAY_SIZE(general_entries) + spare, sizeof(*table));
    if (!table)
        return NULL;
    for (size_t i = 0; i < declared; i++) {
        const struct sysctl *sysctl = sysctls_begin[i];
        bool writable = sysctl->min || sysctl->max;
        table[i] = (struct proc_entry){PROC_FILE(sysctl->path, writable ? 0644 : 0444),
                                       .show = show_numbers,
                                       .store = writable ? store_numbers : NULL, .data = sysctl};
    }
    memcpy(table + declared, general_entries, sizeof(general_entries));
    return table;
}

static int configure(const char *path, const char *text)
{
    if (!proc_sysctl_entries())
        return -ENOMEM;
    struct proc_entry *entry = table;
    while (entry->name && strcmp(entry->name, path) != 0)
        entry++;
    if (entry->store)
        return entry->store(&(struct proc_request){.data = entry->data}, text);
    /* The container's network namespace obeys these, so the guest only has to be told. */
    if (!has_prefix(path, "net/"))
        return entry->name ? -EPERM : -ENOENT;
    *entry = (struct proc_entry){PROC_FILE(path, 0444), .text = text};
    return 0;
}

int proc_sysctls_configure(void)
{
    for (const char *const *pair = sandbox_config()->sysctls; pair && *pair; pair += 2) {
        int err = configure(pair[0], pair[1]);
        if (err < 0) {
            log_error("cannot set the sysctl \"%s\": %s", pair[0], error_text(err));
            return err;
        }
    }
    return 0;
}
