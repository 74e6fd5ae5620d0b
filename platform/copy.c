/* Copies to and from guest memory: by a host call, or through the mailbox.
 *
 * The mailbox's `data` holds what the stub prefetched, then what the sentry has staged. */
#include <sys/uio.h>

#include "base/host.h"
#include "platform/internal.h"

/* The host moves less than 2 GiB in one call. */
#define COPY_CHUNK_BYTES GIB
#define COPY_RETRIES_MAX 8 /* while the host has no memory to pin pages with */

static size_t copy(int call, int pid, const void *local, uint64_t remote, size_t length)
{
    size_t done = 0;
    int retries = 0;
    while (done < length) {
        size_t chunk = MIN(length - done, COPY_CHUNK_BYTES);
        struct iovec ours = {(char *)local + done, chunk};
        struct iovec theirs = {(void *)(remote + done), chunk};
        int64_t moved = host_call(call, pid, &ours, 1, &theirs, 1, 0);
        /* A copy that stops short tells the guest that its address was bad. */
        if (moved == -ENOMEM && retries++ < COPY_RETRIES_MAX)
            continue;
        done += (size_t)MAX(moved, 0);
        if (moved != (int64_t)chunk)
            break;
    }
    return done;
}

size_t copy_from_pid(int pid, void *dst, uint64_t src, size_t length)
{
    return copy(SYS_process_vm_readv, pid, dst, src, length);
}

size_t platform_read(struct platform_thread *thread, void *dst, uint64_t src, size_t length)
{
    return thread->dead ? 0 : copy_from_pid(thread->pid, dst, src, length);
}

size_t platform_write(struct platform_thread *thread, uint64_t dst, const void *src, size_t length)
{
    return thread->dead ? 0 : copy(SYS_process_vm_writev, thread->pid, src, dst, length);
}

void copy_accept_prefetch(struct platform_thread *thread)
{
    const struct mailbox *mailbox = thread->mailbox;
    uint32_t claimed = READ_ONCE(mailbox->prefetch_count), count = 0, used = 0;
    for (; count < MIN(claimed, PREFETCH_MAX); count++) {
        struct parcel parcel = READ_ONCE(mailbox->prefetched[count]);
        if (parcel.length > MAILBOX_DATA_BYTES - used)
            break;
        thread->prefetched[count] = parcel;
        used += (uint32_t)parcel.length;
    }
    thread->prefetch_count = count;
    thread->stage_offset = thread->stage_end = used;
}

const void *platform_prefetched(struct platform_thread *thread, uint64_t addr, size_t *length)
{
    const uint8_t *bytes = thread->mailbox->data;
    for (size_t i = 0; i < thread->prefetch_count; i++) {
        const struct parcel *parcel = &thread->prefetched[i];
        uint64_t offset = addr - parcel->addr;
        if (offset < parcel->length) {
            *length = parcel->length - offset;
            return bytes + offset;
        }
        bytes += parcel->length;
    }
    return NULL;
}

static struct parcel *continued_parcel(struct platform_thread *thread, uint64_t addr)
{
    struct parcel *last = thread->stage_count ? &thread->staged[thread->stage_count - 1] : NULL;
    return last && last->addr + last->length == addr ? last : NULL;
}

void *platform_stage(struct platform_thread *thread, uint64_t addr, size_t length)
{
    if (!platform.backend->carries_arguments || thread->lock.owner ||
        length > MAILBOX_DATA_BYTES - thread->stage_end ||
        (thread->stage_count == STAGE_MAX && !continued_parcel(thread, addr)))
        return NULL;
    if (thread->has_loan) /* Its outcome stays, for platform_end_loan. */
        atomic_fetch_and(&thread->mailbox->loan.state, ~LOAN_STANDS);
    thread->staging_addr = addr;
    thread->staging_offset = thread->stage_end;
    return thread->mailbox->data + thread->stage_end;
}

void platform_stage_commit(struct platform_thread *thread, size_t length)
{
    if (length == 0)
        return;
    /* Another fiber's command may have landed the earlier parcels meanwhile. */
    if (thread->stage_count == 0)
        thread->stage_offset = thread->stage_end = thread->staging_offset;
    struct parcel *parcel = continued_parcel(thread, thread->staging_addr);
    if (parcel)
        parcel->length += length;
    else
        thread->staged[thread->stage_count++] = (struct parcel){thread->staging_addr, length};
    thread->stage_end += (uint32_t)length;
}

static bool overlaps(const struct parcel *parcels, size_t count, uint64_t addr, size_t length)
{
    for (size_t i = 0; i < count; i++) {
        if (addr < parcels[i].addr + parcels[i].length && parcels[i].addr < addr + length)
            return true;
    }
    return false;
}

void platform_flush_range(struct platform_thread *thread, uint64_t addr, size_t length)
{
    if (overlaps(thread->staged, thread->stage_count, addr, length))
        platform_flush(thread);
}

void platform_flush(struct platform_thread *thread)
{
    const uint8_t *bytes = thread->mailbox->data + thread->stage_offset;
    for (size_t i = 0; i < thread->stage_count; i++) {
        platform_write(thread, thread->staged[i].addr, bytes, thread->staged[i].length);
        bytes += thread->staged[i].length;
    }
    thread->prefetch_count = thread->stage_count = thread->stage_offset = thread->stage_end = 0;
}
