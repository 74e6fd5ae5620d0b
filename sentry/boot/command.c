/* What the first task does before it runs guest code: builds the tree, opens its descriptors, and
 * finds and executes the command. */
#include <string.h>
#include <sys/wait.h>

#include "base/log.h"
#include "sentry/boot/boot.h"
#include "sentry/fs/mounts.h"
#include "sentry/fs/pty/tty.h"
#include "sentry/kernel/exec.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/fdtable.h"
#include "sentry/vfs/vfs.h"

#define EXIT_NOT_EXECUTABLE 126
#define EXIT_NOT_FOUND 127

static const struct boot *boot;

static _Noreturn void give_up(int exit_code)
{
    sandbox_exit(W_EXITCODE(exit_code, 0));
}

static int open_console(struct task *task, struct file **out)
{
    const struct console_settings *settings = &boot->config->console;
    struct console_config config = {
        .input_fd = boot->console_input,
        .output_fd = boot->console_output,
        .termios = settings->has_termios ? &settings->termios : NULL,
        .size = settings->size,
    };
    return console_start(task, &config, out);
}

static int install_descriptors(struct task *task)
{
    uint64_t console_fds = boot->config->console.guest_fds;
    AUTO(file) struct file *console = NULL;
    int err = console_fds ? open_console(task, &console) : 0;
    for (uint32_t fd = 0; fd < boot->config->guest_fd_count && err >= 0; fd++) {
        AUTO(file) struct file *file = NULL;
        if (console_fds >> fd & 1)
            file = file_get(console);
        else
            err = inherited_file_new(task, &boot->guest_fds[fd], &file);
        if (err >= 0)
            err = fd_install(task, file, false);
    }
    return err;
}

static int enter_directory(struct task *task, const char *name)
{
    AUTO(path) struct path path = {0};
    int err = vfs_resolve(task, LINUX_AT_FDCWD, name, 0, &path);
    return err < 0 ? err : vfs_chdir(task, &path);
}

static size_t append_strings(struct buffer *text, const char *const *strings)
{
    size_t count = 0;
    for (; strings[count]; count++)
        buffer_append(text, strings[count], strlen(strings[count]) + 1);
    return count;
}

static const char *search_path(void)
{
    static const char prefix[] = "PATH=";
    for (const char *const *entry = sandbox_config()->envp; *entry; entry++) {
        if (strncmp(*entry, prefix, strlen(prefix)) == 0)
            return *entry + strlen(prefix);
    }
    return "";
}

/* As exec_program, but -ELIBACC if the program is there and its interpreter is not. */
static int execute(struct task *task, const char *name, const struct exec_strings *strings)
{
    int err = exec_program(task, LINUX_AT_FDCWD, name, 0, strings);
    AUTO(path) struct path path = {0};
    if (err == -ENOENT && vfs_resolve(task, LINUX_AT_FDCWD, name, 0, &path) == 0)
        return -ELIBACC;
    return err;
}

/* Tries each directory of PATH, as execvp does: one that denies access does not end the search. */
static int execute_from_path(struct task *task, const char *name,
                             const struct exec_strings *strings)
{
    int worst = -ENOENT;
    for (const char *directory = search_path();; directory++) {
        size_t length = strcspn(directory, ":");
        AUTO(buffer) struct buffer candidate = {0};
        buffer_printf(&candidate, "%.*s%s%s", (int)length, directory, length ? "/" : "", name);
        if (candidate.failed)
            return -ENOMEM;

        AUTO(path) struct path path = {0};
        if (vfs_resolve(task, LINUX_AT_FDCWD, candidate.data, 0, &path) == 0) {
            worst = execute(task, candidate.data, strings);
            if (worst != -EACCES && worst != -ELIBACC)
                return worst;
        }
        directory += length;
        if (!*directory)
            return worst;
    }
}

static _Noreturn void refuse_command(const char *name, int err)
{
    if (err == -ENOENT || err == -ENOTDIR) {
        log_error("cannot run \"%s\": not found in the sandbox; check the name and PATH, or show "
                  "its directory with --read",
                  name);
        give_up(EXIT_NOT_FOUND);
    }
    if (err == -ELIBACC) {
        log_error("cannot run \"%s\": its interpreter is not in the sandbox; show it with --read",
                  name);
        give_up(EXIT_NOT_FOUND);
    }
    log_error("cannot run \"%s\": %s; it must be an x86-64 program or a #! script, and executable",
              name, error_text(err));
    give_up(EXIT_NOT_EXECUTABLE);
}

static void execute_command(struct task *task)
{
    const struct sandbox_config *config = sandbox_config();
    struct exec_strings strings = {0};
    strings.argc = append_strings(&strings.text, config->argv);
    strings.envc = append_strings(&strings.text, config->envp);
    if (strings.text.failed)
        log_fatal("cannot start the command: %s", error_text(ENOMEM));

    const char *name = config->argv[0];
    int err = strchr(name, '/') || !*name ? execute(task, name, &strings)
                                          : execute_from_path(task, name, &strings);
    buffer_cleanup(&strings.text);
    if (err < 0)
        refuse_command(name, err);
}

static void set_up_first_task(struct task *task)
{
    if (mounts_build(task) < 0)
        give_up(EXIT_STOCKADE_FAILED);
    int err = install_descriptors(task);
    if (err < 0) {
        log_error("cannot give the guest its descriptors: %s", error_text(err));
        give_up(EXIT_STOCKADE_FAILED);
    }
    const char *cwd = sandbox_config()->cwd;
    err = enter_directory(task, cwd);
    if (err < 0) {
        log_error("cannot start in \"%s\": %s; choose a directory in the sandbox with -w", cwd,
                  error_text(err));
        give_up(EXIT_STOCKADE_FAILED);
    }
    execute_command(task);
}

void command_start(const struct boot *received)
{
    boot = received;
    int err = task_start_first(set_up_first_task);
    if (err < 0)
        log_fatal("cannot make the first task: %s", error_text(err));
}
