/* capget and capset. */
#include "sentry/syscalls/syscalls.h"

/* Returns how many 32-bit words each set has. For an unknown version, stores the one preferred. */
static int read_header(struct task *task, guest_addr addr, struct linux_cap_header *header)
{
    if (guest_read(task, header, addr, sizeof(*header)) < 0)
        return -EFAULT;
    if (header->version == LINUX_CAPABILITY_VERSION_1)
        return 1;
    if (header->version == LINUX_CAPABILITY_VERSION_2 ||
        header->version == LINUX_CAPABILITY_VERSION_3)
        return 2;
    uint32_t preferred = LINUX_CAPABILITY_VERSION_3;
    return guest_write(task, addr, &preferred, sizeof(preferred)) < 0 ? -EFAULT : -EINVAL;
}

SYSCALL(capget)
{
    struct linux_cap_header header;
    int words = read_header(task, arg_addr(args, 0), &header);
    if (arg_u64(args, 1) == 0) /* only asks for the version */
        return words == -EFAULT ? words : 0;
    if (words < 0)
        return words;
    if (header.pid < 0)
        return -EINVAL;
    const struct task *target = task_named(task, header.pid);
    if (!target)
        return -ESRCH;
    const struct cred *cred = target->cred;
    struct linux_cap_data data[2];
    for (int i = 0; i < 2; i++)
        data[i] = (struct linux_cap_data){(uint32_t)(cred->cap_effective >> 32 * i),
                                          (uint32_t)(cred->cap_permitted >> 32 * i),
                                          (uint32_t)(cred->cap_inheritable >> 32 * i)};
    return guest_write(task, arg_addr(args, 1), data, words * sizeof(data[0]));
}

static uint64_t join(uint32_t low, uint32_t high)
{
    return ((uint64_t)high << 32 | low) & CRED_ALL_CAPS;
}

SYSCALL(capset)
{
    struct linux_cap_header header;
    int words = read_header(task, arg_addr(args, 0), &header);
    if (words < 0)
        return words;
    if (header.pid != 0 && header.pid != task->tid)
        return -EPERM;
    struct linux_cap_data data[2] = {0};
    if (guest_read(task, data, arg_addr(args, 1), words * sizeof(data[0])) < 0)
        return -EFAULT;
    uint64_t effective = join(data[0].effective, data[1].effective);
    uint64_t permitted = join(data[0].permitted, data[1].permitted);
    uint64_t inheritable = join(data[0].inheritable, data[1].inheritable);

    const struct cred *old = task->cred;
    uint64_t may_add = old->cap_bounding;
    if (!cred_capable(old, LINUX_CAP_SETPCAP))
        may_add &= old->cap_permitted;
    if ((inheritable & ~(old->cap_inheritable | may_add)) || (permitted & ~old->cap_permitted) ||
        (effective & ~permitted))
        return -EPERM;

    struct cred *cred = cred_copy(old);
    if (!cred)
        return -ENOMEM;
    cred->cap_effective = effective;
    cred->cap_permitted = permitted;
    cred->cap_inheritable = inheritable;
    cred->cap_ambient &= permitted & inheritable;
    cred_install(task, cred);
    return 0;
}
