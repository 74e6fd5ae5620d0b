/* The commands that the supervisor asks for. A command's first task opens its descriptors and
 * executes its program. A second fiber waits for that process to end, and tells the supervisor. */
#include <string.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/host.h"
#include "sentry/boot/boot.h"
#include "sentry/boot/copy.h"
#include "sentry/fs/pty/tty.h"
#include "sentry/kernel/lifecycle.h"
#include "sentry/vfs/fdtable.h"
#include "sentry/vfs/vfs.h"

#define DYING_NS_MAX (5 * NS_PER_SEC)

struct command {
    struct list link;
    uint32_t id;
    const struct command_config *config;
    size_t config_size;
    int fds[HOST_MESSAGE_FDS_MAX]; /* -1 once taken */
    size_t fd_count, fds_taken;
    struct process *process;
    struct console *console;
    struct fiber *watcher;
    struct waitq release;
    bool is_main, is_released, is_killed, has_exited;
    enum command_step step;
    int error; /* of that step */
};

static struct list commands = LIST_INITIALIZER(commands);

static struct command *find(uint32_t id)
{
    list_for_each (command, &commands, struct command, link) {
        if (command->id == id)
            return command;
    }
    return NULL;
}

static int take_descriptor(struct command *command)
{
    return fd_take(&command->fds[command->fds_taken++]);
}

static int open_console(struct task *task, struct command *command, struct file **out)
{
    const struct console_settings *settings = &command->config->console;
    struct console_config config = {
        .output_fd = take_descriptor(command),
        .termios = settings->has_termios ? &settings->termios : NULL,
        .size = settings->size,
    };
    config.input_fd = settings->has_input ? take_descriptor(command) : -1;
    return console_start(task, &config, &command->console, out);
}

static int install_descriptors(struct task *task, struct command *command)
{
    const struct command_config *config = command->config;
    uint64_t console_fds = config->console.guest_fds;
    AUTO(file) struct file *console = NULL;
    int err = console_fds ? open_console(task, command, &console) : 0;
    for (uint32_t fd = 0; fd < config->guest_fd_count && err >= 0; fd++) {
        AUTO(file) struct file *file = NULL;
        if (console_fds >> fd & 1)
            file = file_get(console);
        else
            err = inherited_file_new(take_descriptor(command), config->fd_flags[fd], command->id,
                                     &file);
        if (err >= 0)
            err = fd_install(task, file, false);
    }
    return MIN(err, 0);
}

static int enter_directory(struct task *task, const char *name)
{
    AUTO(path) struct path path = {0};
    int err = vfs_resolve(task, LINUX_AT_FDCWD, name, 0, &path);
    return err < 0 ? err : vfs_chdir(task, &path);
}

static int load(struct task *task, struct command *command)
{
    int err = init_enter_tree(task);
    if (err == 0)
        err = seccomp_start(task);
    if (err < 0)
        return err;
    task->fs->umask = command->config->umask;
    command->step = STEP_DESCRIPTORS;
    err = install_descriptors(task, command);
    if (err < 0)
        return err;
    command->step = STEP_DIRECTORY;
    err = enter_directory(task, command->config->cwd);
    if (err < 0)
        return err;
    command->step = STEP_PROGRAM;
    return command->config->is_builtin ? 0 : program_execute(task, command->config);
}

/* For a task that has never run guest code. */
static void leave(struct task *task, int wait_status)
{
    process_settle_status(task->process, wait_status);
    task_exit(task);
    task_put(task);
}

static void run_first_task(void *owner)
{
    struct task *task = owner;
    struct command *command = find(task->process->command_id);
    int err = load(task, command);
    if (err < 0) {
        command->error = signal_fatal_pending(task) ? 0 : err;
        leave(task, LINUX_SIGKILL);
        return;
    }
    control_tell(&(struct control_message){
        .kind = CONTROL_LOADED, .command = command->id, .value = task->process->pid});
    while (command->config->is_held && !command->is_released &&
           waitq_wait_killable(&command->release, task) == 0)
        continue;
    if (command->config->is_builtin)
        leave(task, W_EXITCODE(copy_builtin(task, command->config->argv), 0));
    else
        task_run(task);
}

static void tell_end(const struct command *command)
{
    struct control_message message = {.kind = CONTROL_FAILED,
                                      .command = command->id,
                                      .value = -command->error,
                                      .step = command->step};
    if (!command->error) {
        struct platform_usage usage;
        process_usage(command->process, &usage);
        usage_add(&usage, &command->process->children_usage);
        message.kind = CONTROL_EXITED;
        message.value = command->process->exit_status;
        message.usage = (struct command_usage){.user_ns = (uint64_t)usage.user_ns,
                                               .system_ns = (uint64_t)usage.system_ns,
                                               .peak_resident_bytes = usage.max_rss_kib * KIB};
    }
    control_tell(&message);
}

/* Its descriptors go first, so that whoever hears of the end finds them closed. */
static void conclude(struct command *command)
{
    while (command->fds_taken < command->fd_count)
        host_close(take_descriptor(command));
    if (command->console)
        console_disown(command->console, inherited_late_output());
    inherited_disown(command->id);
    tell_end(command);
    if (command->process)
        process_put(command->process);
    if (command->is_main)
        init_finish(-1);
    else
        platform_expect_spawn(); /* The next command then finds a stub waiting. */
    if (command->config)
        control_unmap(command->config, command->config_size);
}

/* Such a fiber has no task, and so no owner. It adopts a command that lacks a watcher. */
static void watch_command(UNUSED void *owner)
{
    AUTO(mem) struct command *command = NULL;
    list_for_each (other, &commands, struct command, link) {
        if (!other->watcher && !command)
            command = other;
    }
    if (!command)
        return;
    command->watcher = fiber_current();
    while (!command->has_exited)
        fiber_park();
    if (command->console)
        console_drain(command->console, &command->is_killed);
    if (command->is_killed)
        init_await_command(command->id, deadline_after(DYING_NS_MAX));
    list_remove(&command->link);
    conclude(command);
}

void command_exited(const struct process *process)
{
    struct command *command = find(process->command_id);
    if (!command)
        return; /* A zombie is announced again when its tracer lets go. */
    command->has_exited = true;
    if (command->watcher)
        fiber_wake(command->watcher);
}

void command_stopped(const struct process *process)
{
    control_tell(
        &(struct control_message){.kind = CONTROL_STOPPED, .command = process->command_id});
}

static int begin(const struct command *wanted)
{
    AUTO(mem) struct command *command = MEM_NEW(struct command);
    if (!command || !wanted->config || !fiber_new(watch_command, NULL))
        return -ENOMEM;
    *command = *wanted;
    if (!command->is_main)
        hostfs_expire();
    waitq_init(&command->release);
    int err = task_start_command(command->config, command->id, run_first_task, &command->process);
    if (err == 0)
        list_append(&commands, &TAKE(command)->link);
    return err;
}

void command_run(uint32_t id, bool is_main, const int *fds, size_t fd_count)
{
    struct command wanted = {.id = id, .is_main = is_main, .fd_count = fd_count};
    memcpy(wanted.fds, fds, fd_count * sizeof(*fds));
    if (fd_count)
        wanted.config = control_unpack(take_descriptor(&wanted), &wanted.config_size);
    wanted.error = fd_count ? begin(&wanted) : -EMFILE;
    if (wanted.error)
        conclude(&wanted);
}

void command_obey(const struct control_message *message)
{
    struct command *command = find(message->command);
    if (message->kind == CONTROL_KILL && message->command)
        init_signal_command(message->command, LINUX_SIGKILL);
    if (!command)
        return;
    if (message->kind == CONTROL_KILL) {
        command->is_killed = true;
        if (command->watcher)
            fiber_wake(command->watcher);
    } else if (message->kind == CONTROL_RELEASE) {
        command->is_released = true;
        waitq_wake_all(&command->release, WAIT_ALL_EVENTS);
    } else if (message->kind == CONTROL_RESIZE && command->console) {
        console_resize(command->console, &message->size);
    } else if (message->kind == CONTROL_SIGNAL) {
        signal_kernel_process(command->process, message->value);
    } else if (message->kind == CONTROL_SIGNAL_GROUP) {
        signal_kernel_pgroup(command->process->pgroup, message->value);
    }
}
