/* The notes of a core file: what a debugger needs besides the memory. */
#include <elf.h>
#include <string.h>

#include "abi/core_dump.h"
#include "sentry/kernel/core_dump.h"
#include "sentry/kernel/x86_64/cpu.h"
#include "sentry/mm/mm.h"
#include "sentry/vfs/vfs.h"

#define NOTE_ALIGNMENT_BYTES 4
/* The list of mapped files is left out if it is longer, as on Linux. */
#define FILE_NOTE_MAX_BYTES (4 * MIB)

static void append_padded(struct buffer *notes, const void *bytes, size_t length)
{
    static const char zeros[NOTE_ALIGNMENT_BYTES];
    buffer_append(notes, bytes, length);
    buffer_append(notes, zeros, -length % NOTE_ALIGNMENT_BYTES);
}

void core_note(struct buffer *notes, const char *owner, uint32_t type, const void *bytes,
               size_t length)
{
    Elf64_Nhdr header = {
        .n_namesz = (uint32_t)strlen(owner) + 1, .n_descsz = (uint32_t)length, .n_type = type};
    buffer_append(notes, &header, sizeof(header));
    append_padded(notes, owner, header.n_namesz);
    append_padded(notes, bytes, length);
}

void core_note_thread(struct buffer *notes, struct task *task, int signal)
{
    struct process *process = task->process;
    struct platform_usage usage;
    task_usage(task, &usage);
    struct linux_prstatus status = {
        .signo = signal,
        .current_signal = (int16_t)signal,
        .pending = task->signals.queue.pending & ~LINUX_SIGBIT(LINUX_SIGKILL),
        .blocked = task->signals.blocked,
        .tid = task->tid,
        .ppid = process->parent->pid,
        .pgid = process->pgroup->id,
        .sid = process->pgroup->session->id,
        .user_time = timeval_from_ns(usage.user_ns),
        .system_time = timeval_from_ns(usage.system_ns),
        .children_user_time = timeval_from_ns(process->children_usage.user_ns),
        .children_system_time = timeval_from_ns(process->children_usage.system_ns),
        .regs = cpu_shown_regs(task),
        .has_fpu = 1};
    core_note(notes, "CORE", NT_PRSTATUS, &status, sizeof(status));
    cpu_note_fpu(task, notes);
}

static void note_summary(struct buffer *notes, const struct task *task)
{
    const struct process *process = task->process;
    const struct mm_image *image = mm_image(task->mm);
    struct linux_prpsinfo summary = {.state_letter = 'R',
                                     .nice = (int8_t)task->tuning.nice,
                                     .uid = task->cred->uid,
                                     .gid = task->cred->gid,
                                     .pid = process->pid,
                                     .ppid = process->parent->pid,
                                     .pgid = process->pgroup->id,
                                     .sid = process->pgroup->session->id};
    memcpy(summary.name, process->leader->name, sizeof(summary.name));
    size_t length = MIN(image->arg_end - image->arg_start, sizeof(summary.arguments) - 1);
    length = mm_read_some(task->mm, summary.arguments, guest_at(image->arg_start), length);
    for (size_t i = 0; i + 1 < length; i++) {
        if (!summary.arguments[i])
            summary.arguments[i] = ' ';
    }
    core_note(notes, "CORE", NT_PRPSINFO, &summary, sizeof(summary));
}

static void note_auxv(struct buffer *notes, const struct mm_image *image)
{
    size_t words = 2;
    while (words < MM_AUXV_WORDS && image->auxv[words - 2] != AT_NULL)
        words += 2;
    core_note(notes, "CORE", NT_AUXV, image->auxv, words * sizeof(image->auxv[0]));
}

static void note_files(struct buffer *notes, struct task *task)
{
    AUTO(buffer) struct buffer list = {0};
    AUTO(buffer) struct buffer names = {0};
    struct linux_file_note header = {.page_bytes = PAGE_BYTES};
    buffer_append(&list, &header, sizeof(header));
    for (struct mm_region region = {0}; mm_region_from(task->mm, region.end, &region);) {
        if (!region.file || !region.file->path.dentry)
            continue;
        struct linux_file_range range = {region.start, region.end, region.offset / PAGE_BYTES};
        buffer_append(&list, &range, sizeof(range));
        path_format(task, &region.file->path, &names);
        buffer_append(&names, "", 1);
        header.count++;
        if (list.length + names.length > FILE_NOTE_MAX_BYTES)
            return;
    }
    if (header.count == 0 || names.failed)
        return;
    buffer_append(&list, names.data, names.length);
    if (list.failed)
        return;
    memcpy(list.data, &header, sizeof(header));
    core_note(notes, "CORE", NT_FILE, list.data, list.length);
}

void core_note_process(struct buffer *notes, struct task *task, const struct linux_siginfo *info)
{
    note_summary(notes, task);
    core_note(notes, "CORE", NT_SIGINFO, info, sizeof(*info));
    note_auxv(notes, mm_image(task->mm));
    note_files(notes, task);
}
