/* Lets a stub gather small writes that cannot fail, and makes them before anyone could miss them.
 *
 * 1. The loan ends, and the writes are made, before any fiber runs again. So one task at most is
 *    gathering, and all that was true of its files when it began still is.
 * 2. They count as made when the loan began, which is in the same second, and less than a
 *    tick of Linux's file clock before they were asked for. */
#include "sentry/vfs/loans.h"

#include <unistd.h>

#include "base/log.h"
#include "sentry/kernel/clock.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/dentry.h"
#include "sentry/vfs/fdtable.h"

#define TERM_NS NS_PER_MS
/* A descriptor is offered for this many events after it was last written to. */
#define RECENT_EVENTS 24

static struct {
    struct task *task;
    struct file *files[WRITE_TARGETS]; /* borrowed from its descriptor table */
    struct linux_timespec began;
} gathering;

static void keep_offering(struct task_loan *loan, size_t target)
{
    loan->writes[target].until_event = loan->events + RECENT_EVENTS;
}

void gathering_note_write(struct task *task, struct file *file, int fd, size_t length)
{
    /* What goes to standard error is read, to explain failures. */
    if (!file->ops->outlook || length > GATHERED_BYTES_MAX || fd == STDERR_FILENO)
        return;
    struct recent_write *writes = task->loan.writes;
    if (writes[0].fd != fd)
        writes[1] = writes[0];
    writes[0].fd = fd;
    keep_offering(&task->loan, 0);
}

static void make_writes(void)
{
    struct task *task = gathering.task;
    uint32_t progress = platform_end_loan(task->thread).progress, done = 0;
    struct gathered_write write;
    for (const void *bytes; (bytes = platform_gathered(task->thread, progress, &done, &write));) {
        struct file *file = gathering.files[write.target];
        if (!file || !write.length)
            continue;
        struct guest_io data = guest_io_buffer((void *)bytes, write.length);
        if (vfs_write_with(task, file, &data, write.offset, 0) != write.length) {
            /* The guest has been told that it worked, and must not go on believing so. */
            log_error("killed process %d: the host has no memory for what it wrote",
                      task->process->pid);
            process_kill(task->process, LINUX_SIGKILL);
            return;
        }
        file->inode->attr.mtime = file->inode->attr.ctime = gathering.began;
        keep_offering(&task->loan, write.target);
    }
}

static enum write_outlook outlook_of(const struct task *task, struct file *file)
{
    if (!file || !file->ops->outlook || !file_writable(file))
        return WRITES_UNSURE;
    const struct dentry *parent = file->path.dentry->parent;
    if (file->inode->watches || (parent && parent->inode->watches) || file->position_lock.owner ||
        file->position > GATHERED_OFFSET_MAX ||
        file->inode->attr.mode & (LINUX_S_ISUID | LINUX_S_ISGID) ||
        task_rlimit(task, LINUX_RLIMIT_FSIZE) != LINUX_RLIM_INFINITY)
        return WRITES_UNSURE;
    return file->ops->outlook(file);
}

bool gathering_is_likely(const struct task *task)
{
    const struct task_loan *loan = &task->loan;
    return loan->events < MAX(loan->writes[0].until_event, loan->writes[1].until_event);
}

void gathering_offer(struct task *task)
{
    const struct task_loan *loan = &task->loan;
    if (likely(!gathering_is_likely(task)) || loan->kind != LOAN_NONE)
        return;
    struct write_targets targets = {0};
    bool has_any = false;
    for (size_t i = 0; i < WRITE_TARGETS; i++) {
        const struct recent_write *recent = &loan->writes[i];
        AUTO(file)
        struct file *file =
            loan->events < recent->until_event ? fdtable_get(task->fds, recent->fd) : NULL;
        enum write_outlook outlook = outlook_of(task, file);
        targets.fds[i] = outlook == WRITES_UNSURE ? -1 : recent->fd;
        targets.discards[i] = outlook == WRITES_DISCARDED;
        gathering.files[i] = outlook == WRITES_KEPT ? file : NULL;
        has_any |= outlook != WRITES_UNSURE;
    }
    if (!has_any)
        return;
    gathering.task = task;
    gathering.began = clock_realtime();
    int64_t term_ns = MIN(TERM_NS, NS_PER_SEC - gathering.began.nsec);
    if (platform_lend_writes(task->thread, &targets, term_ns))
        fiber_before_next(make_writes);
}
