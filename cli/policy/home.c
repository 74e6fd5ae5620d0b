/* The guest's home: empty, but for the user's git name and email. */
#include <string.h>

#include "cli/policy/plan.h"

static bool starts_with_key(const char *line, const char *key)
{
    size_t length = strlen(key);
    return strncasecmp(line, key, length) == 0 &&
           line[length + strspn(line + length, " \t")] == '=';
}

/* Copies the lines that set user.name and user.email; git lets the last one win. */
static void copy_git_identity(const char *path, struct buffer *out)
{
    const char *text = text_read_file(path);
    struct strings lines = text_split(text ? text : "", '\n');
    bool in_user = false;
    for (size_t i = 0; i < lines.count; i++) {
        const char *line = lines.items[i] + strspn(lines.items[i], " \t");
        if (line[0] == '[')
            in_user = strncasecmp(line, "[user]", strlen("[user]")) == 0;
        else if (in_user && (starts_with_key(line, "name") || starts_with_key(line, "email")))
            buffer_printf(out, "%s\t%s\n", out->length ? "" : "[user]\n", line);
    }
}

void plan_home(struct plan *plan)
{
    plan_give_to_guest(plan, plan_add(plan, MOUNT_TMPFS, plan->home, 0755));
    const char *named = getenv("HOME");
    if (!named || named[0] != '/')
        return;
    plan_add_link(plan, path_absolute("/", named), plan->home);

    const char *xdg = getenv("XDG_CONFIG_HOME");
    const char *configs = xdg && *xdg ? xdg : path_absolute(named, ".config");
    struct buffer identity = {0};
    copy_git_identity(path_absolute(configs, "git/config"), &identity);
    copy_git_identity(path_absolute(named, ".gitconfig"), &identity);
    if (identity.length) {
        struct place *file =
            plan_add_file(plan, path_absolute(plan->home, ".gitconfig"), text_of(&identity));
        plan_give_to_guest(plan, file);
        file->fills_gap = true;
    }
}
