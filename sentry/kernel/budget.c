/* Keeps the sandbox's disk and I/O limits, and tunes the sentry to the others. */
#include "sentry/kernel/budget.h"

#include <malloc.h>

#include "base/alloc.h"
#include "base/host.h"
#include "sentry/audit/audit.h"
#include "sentry/kernel/task.h"

/* For kernel objects. Small files live on the heap too, so the disk limit is added. */
#define HEAP_BYTES_MAX (2 * GIB)
#define DISK_BYTES_MAX (UINT64_C(1) << 50)
/* The heap's holes go back to the host each time that this part of the memory limit is freed. */
#define TRIM_SHARE 32
#define IO_BURST_NS (100 * NS_PER_MS)
#define MILLI 1000

static uint64_t disk_used, disk_used_on_host;
/* When the I/O so far will have been paid for. */
static int64_t io_paid_ns;
static struct waitq io_waiters = {LIST_INITIALIZER(io_waiters.waiters)};

static uint64_t disk_limit(void)
{
    uint64_t bytes = sandbox_config()->disk_bytes;
    return bytes ? MIN(bytes, DISK_BYTES_MAX) : DISK_BYTES_MAX;
}

void budget_apply(void)
{
    mem_set_limit(HEAP_BYTES_MAX + MAX(disk_limit(), disk_used));
    platform_save_cpu(sandbox_config()->limit_flags & LIMIT_CPU_ASKED);
    io_paid_ns = 0;
    waitq_wake_all(&io_waiters, WAIT_ALL_EVENTS);
}

void budget_trim_cpus(const uint64_t *allowed, uint64_t *shown)
{
    uint64_t milli_cpus = sandbox_config()->milli_cpus;
    uint64_t left = milli_cpus ? (milli_cpus + MILLI - 1) / MILLI : UINT64_MAX;
    for (size_t i = 0; i < ARRAY_SIZE(platform_info()->cpus); i++) {
        uint64_t rest = allowed[i];
        for (; rest && left; left--)
            rest &= rest - 1;
        shown[i] = allowed[i] & ~rest;
    }
}

void budget_freed(size_t bytes)
{
    static uint64_t freed;
    freed += bytes;
    if (freed < sandbox_config()->memory_bytes / TRIM_SHARE)
        return;
    freed = 0;
    malloc_trim(0);
}

uint64_t disk_room(void)
{
    uint64_t limit = disk_limit(), used = disk_used + disk_used_on_host;
    return limit - MIN(used, limit);
}

void disk_charge(int64_t bytes)
{
    disk_used += (uint64_t)bytes;
}

int disk_refuse(uint64_t needed)
{
    if (needed > disk_room())
        audit_limit("disk");
    return -ENOSPC;
}

static bool covers_host(void)
{
    return sandbox_config()->limit_flags & LIMIT_DISK_ASKED;
}

uint64_t disk_take_on_host(uint64_t bytes)
{
    if (!covers_host())
        return bytes;
    uint64_t taken = MIN(bytes, disk_room());
    disk_used_on_host += taken;
    return taken;
}

int disk_charge_on_host(uint64_t bytes)
{
    if (covers_host() && bytes > disk_room())
        return disk_refuse(bytes);
    disk_take_on_host(bytes);
    return 0;
}

void disk_refund_on_host(uint64_t bytes)
{
    disk_used_on_host -= MIN(bytes, disk_used_on_host);
}

void budget_await_io(struct task *task)
{
    /* New limits clear the debt, and so end the wait. */
    int64_t paid_ns = io_paid_ns;
    while (task && paid_ns && paid_ns <= io_paid_ns &&
           waitq_wait_killable_until(&io_waiters, task, paid_ns - IO_BURST_NS) == 0)
        continue;
}

int64_t budget_pace_io(struct task *task, int64_t result)
{
    uint64_t rate = sandbox_config()->io_rate_bytes;
    if (likely(rate == 0) || result <= 0)
        return result;
    int64_t cost_ns = (int64_t)((uint64_t)MIN(result, INT32_MAX) * NS_PER_SEC / rate);
    int64_t now_ns = host_monotonic_ns();
    if (__builtin_add_overflow(MAX(io_paid_ns, now_ns), cost_ns, &io_paid_ns))
        io_paid_ns = INT64_MAX;
    budget_await_io(task);
    return result;
}
