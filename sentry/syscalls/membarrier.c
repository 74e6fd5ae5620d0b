/* Memory barriers in other threads. */
#include "abi/prctl.h"
#include "sentry/mm/mm.h"
#include "sentry/syscalls/syscalls.h"

static void barrier_everywhere(bool registered_only)
{
    for (int32_t pid = 0;;) {
        struct process *process = process_after(pid);
        if (!process)
            return;
        pid = process->pid;
        AUTO(mm) struct mm *mm = NULL;
        list_for_each (task, &process->tasks, struct task, process_link) {
            if (!mm && task->mm)
                mm = mm_get(task->mm);
        }
        if (mm && (!registered_only || (mm_image(mm)->membarrier_registered &
                                        LINUX_MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED)))
            mm_barrier(mm);
    }
}

SYSCALL(membarrier)
{
    uint32_t command = arg_u32(args, 0);
    uint32_t *registered = &mm_image(task->mm)->membarrier_registered;
    if (arg_u32(args, 1) != 0)
        return -EINVAL;
    switch (command) {
    case LINUX_MEMBARRIER_CMD_QUERY:
        return (2 * LINUX_MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE - 1) |
               LINUX_MEMBARRIER_CMD_GET_REGISTRATIONS;
    case LINUX_MEMBARRIER_CMD_GET_REGISTRATIONS:
        return *registered;
    case LINUX_MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED:
    case LINUX_MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED:
    case LINUX_MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE:
        *registered |= command;
        return 0;
    case LINUX_MEMBARRIER_CMD_GLOBAL:
    case LINUX_MEMBARRIER_CMD_GLOBAL_EXPEDITED:
        barrier_everywhere(command == LINUX_MEMBARRIER_CMD_GLOBAL_EXPEDITED);
        return 0;
    case LINUX_MEMBARRIER_CMD_PRIVATE_EXPEDITED:
    case LINUX_MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE:
        if (!(*registered & command << 1))
            return -EPERM;
        mm_barrier(task->mm);
        return 0;
    default:
        return -EINVAL;
    }
}
