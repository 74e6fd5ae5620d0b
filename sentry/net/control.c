/* Control messages. */
#include "sentry/net/control.h"

#include "base/alloc.h"
#include "sentry/kernel/sysctl.h"

#define HEADER_BYTES sizeof(struct linux_cmsghdr)

static int64_t control_max = 128 * KIB;
SYSCTL(optmem_max, .path = "net/core/optmem_max", .values = &control_max, .count = 1,
       .max = 16 * MIB);

int control_copy_in(struct task *task, guest_addr addr, uint64_t length, char **out)
{
    if (length == 0)
        return 0;
    *out = length < (uint64_t)control_max ? mem_alloc(length) : NULL;
    return *out ? guest_read(task, *out, addr, length) : -ENOBUFS;
}

static size_t space_taken(const struct socket_call *call, size_t length)
{
    return MIN(ALIGN_UP(length, sizeof(uint64_t)), call->control_length);
}

int control_next(struct socket_call *call, struct control_message *out)
{
    if (call->control_length < HEADER_BYTES)
        return 0;
    const struct linux_cmsghdr *header = (const struct linux_cmsghdr *)call->control;
    if (header->length < HEADER_BYTES || header->length > call->control_length)
        return -EINVAL;
    *out = (struct control_message){header->level, header->type, call->control + HEADER_BYTES,
                                    header->length - HEADER_BYTES};
    size_t taken = space_taken(call, header->length);
    call->control += taken;
    call->control_length -= taken;
    return 1;
}

size_t control_room(const struct socket_call *call)
{
    return call->control_length > HEADER_BYTES ? call->control_length - HEADER_BYTES : 0;
}

void control_put(struct socket_call *call, int level, int type, const void *data, size_t length)
{
    if (call->control_length < HEADER_BYTES + length)
        call->result_flags |= LINUX_MSG_CTRUNC;
    if (call->control_length < HEADER_BYTES)
        return;
    length = MIN(length, control_room(call));
    struct linux_cmsghdr header = {HEADER_BYTES + length, level, type};
    /* As on Linux, a fault here does not fail the call. */
    if (guest_write(call->task, call->control_out, &header, sizeof(header)) < 0 ||
        guest_write(call->task, guest_plus(call->control_out, HEADER_BYTES), data, length) < 0)
        return;
    size_t taken = space_taken(call, header.length);
    call->control_out = guest_plus(call->control_out, taken);
    call->control_length -= taken;
}

void control_put_int(struct socket_call *call, int level, int type, int32_t value)
{
    control_put(call, level, type, &value, sizeof(value));
}
