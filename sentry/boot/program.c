/* Finds a command's program and executes it. */
#include <string.h>

#include "base/prefix.h"
#include "sentry/boot/boot.h"
#include "sentry/kernel/exec.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/vfs.h"

static size_t append_strings(struct buffer *text, const char *const *strings)
{
    size_t count = 0;
    for (; strings[count]; count++)
        buffer_append(text, strings[count], strlen(strings[count]) + 1);
    return count;
}

static const char *search_path(const char *const *envp)
{
    static const char prefix[] = "PATH=";
    for (const char *const *entry = envp; *entry; entry++) {
        if (has_prefix(*entry, prefix))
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
static int execute_from_path(struct task *task, const char *name, const char *search,
                             const struct exec_strings *strings)
{
    int worst = -ENOENT;
    for (const char *directory = search;; directory++) {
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

int program_execute(struct task *task, const struct command_config *config)
{
    struct exec_strings strings = {0};
    strings.argc = append_strings(&strings.text, config->argv);
    strings.envc = append_strings(&strings.text, config->envp);
    const char *name = config->program ? config->program : config->argv[0];
    int err = -ENOMEM;
    if (!strings.text.failed)
        err = strchr(name, '/') || !*name
                  ? execute(task, name, &strings)
                  : execute_from_path(task, name, search_path(config->envp), &strings);
    buffer_cleanup(&strings.text);
    return err;
}
