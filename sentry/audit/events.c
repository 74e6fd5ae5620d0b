/* The programs that guests run, and the files that they change. */
#include "sentry/audit/clues.h"
#include "sentry/kernel/exec.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/mount.h"

/* From the sandbox's root, whatever the task has made its own. */
static struct trail_text format_place(struct audit_place place, struct buffer *text)
{
    if (!place.path)
        return trail_text(place.name);
    path_format(NULL, place.path, text);
    if (place.name) {
        buffer_puts(text, text->length > 1 ? "/" : "");
        buffer_puts(text, place.name);
    }
    return (struct trail_text){text->data, text->length};
}

static struct trail_event event_of(const struct task *task, enum trail_kind kind, int32_t value)
{
    return (struct trail_event){.kind = kind,
                                .command = task->process->command_id,
                                .pid = task->process->pid,
                                .value = value};
}

/* Not a pipe, a terminal, a setting in /proc or a file that has no name. */
static bool is_stored(const struct path *path)
{
    const struct inode *inode = path_inode(path);
    return path->mount != mount_pseudo() && !dentry_is_unlinked(path->dentry) &&
           (inode_is_regular(inode) || inode_is_directory(inode)) &&
           strcmp(inode->fs->type, "proc") != 0;
}

void audit_record_change(struct task *task, enum trail_kind kind, int32_t value,
                         struct audit_place place, struct audit_place other)
{
    /* Until it has memory, a task is only setting the sandbox up. */
    if (!task->mm || (!place.name && !other.name && !is_stored(place.path)))
        return;
    AUTO(buffer) struct buffer first = {0};
    AUTO(buffer) struct buffer second = {0};
    trail_add(&(struct trail_entry){event_of(task, kind, value),
                                    {format_place(place, &first), format_place(other, &second)}});
}

void audit_exec(struct task *task, const struct path *program, const struct exec_strings *strings)
{
    if (likely(!trail_is_wanted()))
        return;
    struct trail_text arguments = {strings->text.data, 0};
    for (size_t i = 0; i < strings->argc; i++)
        arguments.length += strlen(arguments.bytes + arguments.length) + 1;
    const struct process *parent = task->process->parent;
    AUTO(buffer) struct buffer path = {0};
    AUTO(buffer) struct buffer cwd = {0};
    trail_add(&(struct trail_entry){event_of(task, TRAIL_EXEC, parent ? parent->pid : 0),
                                    {format_place((struct audit_place){program, NULL}, &path),
                                     format_place((struct audit_place){&task->fs->cwd, NULL}, &cwd),
                                     arguments}});
}

void audit_exit(struct task *task)
{
    const struct process *process = task->process;
    if (trail_is_wanted() && process->has_execed)
        trail_add(&(struct trail_entry){.event = event_of(task, TRAIL_EXIT, process->exit_status)});
    clues_conclude(task);
}
