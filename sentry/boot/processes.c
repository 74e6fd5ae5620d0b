/* The list of the guest's processes, for `stockade ps`. */
#include <string.h>

#include "base/host.h"
#include "sentry/boot/boot.h"
#include "sentry/kernel/task.h"
#include "sentry/mm/mm.h"

static void describe(struct process *process, struct process_record *record)
{
    const struct task *leader = process->leader;
    struct platform_usage usage;
    process_usage(process, &usage);
    memset(record, 0, sizeof(*record));
    record->pid = process->pid;
    record->parent = process->parent->pid;
    record->uid = leader->cred->euid;
    record->command = process->command_id;
    record->threads = (uint32_t)process->task_count;
    record->state = task_state(leader);
    record->cpu_ns = (uint64_t)(usage.user_ns + usage.system_ns);
    memcpy(record->name, leader->name, sizeof(leader->name));
    if (!leader->mm)
        return;
    const struct mm_image *image = mm_image(leader->mm);
    record->arguments_length =
        mm_read_some(leader->mm, record->arguments, guest_at(image->arg_start),
                     MIN(image->arg_end - image->arg_start, sizeof(record->arguments)));
}

void processes_list(int memfd, int32_t tag)
{
    struct process_record record;
    int64_t count = 0, result = memfd;
    for (struct process *p = process_after(0); p && result >= 0 && count < PROCESS_RECORDS_MAX;
         p = process_after(p->pid)) {
        if (p->is_builtin)
            continue;
        describe(p, &record);
        result = host_pwrite(memfd, &record, sizeof(record), count++ * (int64_t)sizeof(record));
    }
    host_close(memfd);
    control_tell(
        &(struct control_message){.kind = CONTROL_LISTED, .value = tag, .words = {result >= 0}});
}
