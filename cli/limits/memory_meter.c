/* Measures a sandbox's memory from /proc.
 *
 * 1. Resident sizes are cheap to read, but count a page that forked processes share once for each.
 *    Shares of pages are exact, but slow. So the bound is the lower of the sum of resident sizes,
 *    and the last exact figure plus a page for each fault since.
 * 2. The threads of a guest are host processes with one address space, which counts once. To tell
 *    which those are, each space gets a label in its coredump_filter: the host keeps that with the
 *    space, and no guest can change it. kcmp would do, but container filters refuse it. */
#include "cli/limits/memory_meter.h"

#include <stdio.h>

#include "cli/limits/kernel_files.h"
#include "cli/limits/memfds.h"

#define LABELS 512
#define LABEL_FILE "coredump_filter"
/* What the host keeps for a process and shows nowhere: its stack, task and signal tables. */
#define TASK_BYTES (32 * KIB)
/* Spaces are told apart afresh this often, in case a pid has changed hands unseen. */
#define READINGS_PER_LABELLING 64

struct address_space {
    size_t members;
    uint64_t reading; /* the last that counted it */
    pid_t counted_by;
    unsigned label;
    struct address_space *next_with_label; /* among those that this reading has counted */
};

struct reading {
    uint64_t number;
    bool is_exact;
    uint64_t shareable_bytes; /* of guests' pages, by resident size */
    uint64_t share_bytes;     /* the same by shares, if it is exact */
    uint64_t other_bytes;
    struct address_space *by_label[LABELS];
};

static struct {
    uint64_t share_bytes, shareable_bytes, faults;
    bool is_known;
} last_exact;
static uint64_t walk_bytes;

void memory_meter_forget(struct member *member)
{
    struct address_space *space = TAKE(member->space);
    if (space && --space->members == 0)
        free(space);
}

/* LABELS for a process that has ended. */
static unsigned read_label(pid_t pid)
{
    struct kernel_text text;
    kernel_file_read(proc_path_of(pid).text, LABEL_FILE, &text);
    return text.bytes[0] ? (unsigned)strtoul(text.bytes, NULL, 16) % LABELS : LABELS;
}

static void write_label(pid_t pid, unsigned label)
{
    char text[16];
    IGNORE(snprintf(text, sizeof(text), "%u", label));
    kernel_file_write(proc_path_of(pid).text, LABEL_FILE, text);
}

/* A thread has its space's label, and so has a forked child at first. Changing it tells which. */
static struct address_space *find_space(const struct reading *reading, pid_t pid)
{
    static unsigned fresh;
    unsigned label = read_label(pid);
    do
        fresh = (fresh + 1) % LABELS;
    while (fresh == label);
    write_label(pid, fresh);

    struct address_space *space = label < LABELS ? reading->by_label[label] : NULL;
    for (; space; space = space->next_with_label) {
        if (read_label(space->counted_by) == fresh) {
            write_label(pid, label);
            return space;
        }
    }
    space = calloc(1, sizeof(*space));
    if (!space)
        FAIL("cannot measure the sandbox's memory: %s", error_text(ENOMEM));
    space->label = fresh;
    return space;
}

static uint64_t kib_value(const struct kernel_text *text, const char *key)
{
    return kernel_text_value(text, key) * KIB;
}

/* False for a process that has ended. */
static bool count_process(struct reading *reading, pid_t pid, bool is_guest)
{
    struct kernel_text text;
    kernel_file_read_end(proc_path_of(pid).text, "status", "\nRssAnon:", &text);
    if (!text.bytes[0])
        return false;
    bool counts_mapped_memfds = is_guest && !memfds_are_counted();
    uint64_t bytes = kib_value(&text, "RssAnon:") + kib_value(&text, "VmSwap:") +
                     (counts_mapped_memfds ? kib_value(&text, "RssShmem:") : 0);
    reading->other_bytes += kib_value(&text, "VmPTE:") + (is_guest ? 0 : bytes);
    if (!is_guest)
        return true;
    reading->shareable_bytes += bytes;
    if (!reading->is_exact)
        return true;

    int err = kernel_file_read(proc_path_of(pid).text, "smaps_rollup", &text);
    if (err == 0 || err == -ESRCH)
        bytes = kib_value(&text, "Pss_Anon:") + kib_value(&text, "SwapPss:") +
                (counts_mapped_memfds ? kib_value(&text, "Pss_Shmem:") : 0);
    reading->share_bytes += bytes;
    return true;
}

static void count_space(struct reading *reading, const struct member *member)
{
    struct address_space *space = member->space;
    if (space->reading == reading->number || !count_process(reading, member->pid, true))
        return;
    space->reading = reading->number;
    space->counted_by = member->pid;
    space->next_with_label = reading->by_label[space->label];
    reading->by_label[space->label] = space;
}

static void take_reading(struct census *census, struct reading *reading)
{
    static uint64_t count;
    reading->number = ++count;
    for (size_t i = 0; i < census->guest_count; i++) {
        if (reading->is_exact || count % READINGS_PER_LABELLING == 0)
            memory_meter_forget(&census->guests[i]);
        else if (census->guests[i].space)
            count_space(reading, &census->guests[i]);
    }
    for (size_t i = 0; i < census->guest_count; i++) {
        struct member *guest = &census->guests[i];
        if (guest->space)
            continue;
        guest->space = find_space(reading, guest->pid);
        guest->space->members++;
        count_space(reading, guest);
    }
    for (size_t i = 0; i < ARRAY_SIZE(census->parts); i++) {
        if (census->parts[i])
            count_process(reading, census->parts[i], false);
    }
    reading->other_bytes +=
        (census->guest_count + census->sentry_threads) * TASK_BYTES + memfds_measure();
}

static uint64_t count_faults(struct census *census)
{
    uint64_t faults = census->other_faults;
    for (size_t i = 0; i < census->guest_count; i++) {
        struct member *guest = &census->guests[i];
        if (guest->faults_cpu_ns != guest->cpu_ns)
            guest->faults = census_read_faults(guest->pid);
        guest->faults_cpu_ns = guest->cpu_ns;
        faults += guest->faults;
    }
    return faults;
}

uint64_t memory_meter_bound(struct census *census, bool has_huge_pages)
{
    struct reading reading = {0};
    take_reading(census, &reading);
    uint64_t bytes = walk_bytes = reading.shareable_bytes;
    if (last_exact.is_known && bytes > last_exact.share_bytes) {
        uint64_t faults = count_faults(census);
        uint64_t grown = (MAX(faults, last_exact.faults) - last_exact.faults) * PAGE_BYTES;
        if (has_huge_pages && bytes > last_exact.shareable_bytes)
            grown += bytes - last_exact.shareable_bytes;
        bytes = MIN(bytes, last_exact.share_bytes + grown);
    }
    return bytes + reading.other_bytes;
}

uint64_t memory_meter_walk_bytes(void)
{
    return walk_bytes;
}

uint64_t memory_meter_exact(struct census *census)
{
    struct reading reading = {.is_exact = true};
    last_exact.faults = count_faults(census);
    take_reading(census, &reading);
    last_exact.share_bytes = reading.share_bytes;
    last_exact.shareable_bytes = reading.shareable_bytes;
    /* With little shared, resident sizes are as good, and faults need not be read. */
    last_exact.is_known = reading.shareable_bytes > reading.share_bytes + reading.share_bytes / 32;
    return reading.share_bytes + reading.other_bytes;
}
