/* Words clues. What a line offers for pasting is quoted for the shell, since the guest chose it. */
#include "cli/audit/wording.h"

#include <sys/stat.h>

#include "abi/syscall_table.h"
#include "cli/audit/record.h"
#include "cli/audit/view.h"
#include "cli/sandbox.h"

#define HOST_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.:"

static void add_flag(struct buffer *line, const char *flag, const char *value, size_t length)
{
    bool is_plain = strspn(value, HOST_LETTERS "/+@,=") >= length;
    buffer_printf(line, "%s %s", flag, is_plain ? "" : "'");
    for (size_t i = 0; i < length; i++) {
        if (value[i] == '\'')
            buffer_puts(line, "'\\''");
        else
            buffer_append(line, &value[i], 1);
    }
    buffer_puts(line, is_plain ? "" : "'");
}

static void explain_not_shown(const struct finding *finding, bool changes, struct buffer *line)
{
    buffer_printf(line, "\"%s\" is on the host, but is not shown in the sandbox; to %s it, add ",
                  finding->path, changes ? "write to" : "show");
    const char *flag = changes ? "--write" : "--read";
    add_flag(line, S_ISSOCK(finding->mode) ? "--socket" : flag, finding->path,
             strlen(finding->path));
}

static void explain_read_only(const char *path, struct buffer *line)
{
    const struct sandbox *sandbox = sandbox_get();
    struct finding finding;
    view_judge_read_only(path, &finding);
    const struct mount_config *mount = finding.mount;
    if (finding.obstacle == OBSTACLE_PROTECTED) {
        buffer_printf(line,
                      "\"%s\" is protected, because programs on the host act on it; change it "
                      "outside the sandbox",
                      path);
    } else if (view_mount_is_host(mount) && sandbox->policy.tree_flags.items[mount->tree] &&
               mount->kind == MOUNT_HOST_READ && mount->path[1]) {
        const char *tree = sandbox->policy.tree_paths.items[mount->tree];
        bool is_moved = strcmp(tree, mount->path) != 0;
        buffer_printf(line, "\"%s\" is read-only in the sandbox; to change it, show it with ",
                      path);
        if (is_moved)
            buffer_puts(line, "-v and :rw, or :cow");
        else
            add_flag(line, "--write", tree, strlen(tree));
        buffer_printf(line, "%s to leave the host's files alone",
                      is_moved ? "" : ", or with --cow");
    } else if (sandbox->options->read_only && strrchr(path, '/')) {
        buffer_printf(line, "\"%s\" is read-only, because of --read-only; for scratch space, add ",
                      path);
        size_t parent_length = (size_t)(strrchr(path, '/') - path);
        add_flag(line, "--tmpfs", path, parent_length ? parent_length : strlen(path));
    }
}

static void explain_path(const struct clue *clue, struct buffer *line)
{
    const struct sandbox *sandbox = sandbox_get();
    const char *path = clue->texts[0];
    bool changes = clue->event.flags & TRAIL_CHANGES;
    if (clue->event.kind == TRAIL_READ_ONLY) {
        explain_read_only(path, line);
        return;
    }
    struct finding finding;
    view_judge_missing(path, changes, true, &finding);
    const struct mount_config *mount = finding.mount;
    bool is_users = !mount || mount->is_project ||
                    (view_mount_is_host(mount) && sandbox->policy.tree_flags.items[mount->tree]);
    bool is_system = !is_users && (view_mount_is_host(mount) || !mount->path[1]);
    if (finding.obstacle == OBSTACLE_HIDDEN)
        buffer_printf(line, "\"%s\" is hidden from the sandbox, as by --hide", finding.path);
    else if (clue->event.kind == TRAIL_FORBIDDEN && changes && is_system &&
             sandbox->policy.sandbox.uid != 0)
        buffer_printf(
            line, "only root may change \"%s\"; to be root in the sandbox alone, add -u 0", path);
    else if (finding.obstacle == OBSTACLE_NOT_SHOWN && clue->event.kind == TRAIL_MISSING)
        explain_not_shown(&finding, changes, line);
}

static void explain_network(const struct clue *clue, struct buffer *line)
{
    const char *name = clue->texts[0];
    const char *address = clue->texts[1];
    int32_t port = clue->event.value;
    if (clue->event.kind == TRAIL_NO_LISTENER) {
        buffer_printf(line,
                      "localhost is the sandbox's own; to reach the host's service on port %d, add "
                      "--allow localhost:%d",
                      port, port);
        return;
    }
    if (name[strspn(name, HOST_LETTERS)] || address[strspn(address, HOST_LETTERS)])
        return;
    AUTO(buffer) struct buffer rule = {0};
    if (*name)
        buffer_puts(&rule, name);
    else
        buffer_printf(&rule, strchr(address, ':') ? "[%s]:%d" : "%s:%d", address, port);
    buffer_printf(line, "the sandbox has no network; to reach %s, add ", text_of(&rule));
    add_flag(line, "--allow", text_of(&rule), rule.length);
}

static void explain_call(int32_t number, struct buffer *line)
{
    const char *name = syscall_name(number);
    if (!name)
        buffer_printf(line, "the command made system call %d, which Stockade does not have",
                      number);
    else if (syscall_table[number].missing)
        buffer_printf(line, "the command used a part of %s that Stockade does not have (%s)", name,
                      syscall_table[number].missing);
    else
        buffer_printf(line, "the command used the system call %s, which Stockade does not have",
                      name);
    buffer_puts(line, "; see `stockade syscalls`");
}

static void explain_limit(const char *name, struct buffer *line)
{
    static const struct {
        const char *name, *what, *flag;
    } limits[] = {
        {"disk", "space for files", "--disk"},
        {"pids", "processes and threads", "--pids-limit"},
        {"memory", "memory", "--memory"},
        {"descriptors", "open files", "--ulimit nofile=N"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
        if (strcmp(name, limits[i].name) == 0)
            buffer_printf(line, "the command met the limit on %s; to allow more, raise %s",
                          limits[i].what, limits[i].flag);
    }
}

void wording_explain(const struct clue *clue, struct buffer *line)
{
    if (clue->event.kind == TRAIL_LIMIT)
        explain_limit(clue->texts[0], line);
    else if (clue->event.kind == TRAIL_UNSUPPORTED)
        explain_call(clue->event.value, line);
    else if (clue->event.kind == TRAIL_NO_NETWORK || clue->event.kind == TRAIL_NO_LISTENER)
        explain_network(clue, line);
    else
        explain_path(clue, line);
}
