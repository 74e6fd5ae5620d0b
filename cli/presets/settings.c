/* Reads the user's configuration of other tools: the common ground of INI files, npmrc and TOML. */
#include <string.h>
#include <unistd.h>

#include "cli/policy/plan.h"
#include "cli/presets/preset.h"

#define BLANKS " \t"

const char *user_variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

const char *user_home_path(const char *name)
{
    const char *home = user_variable("HOME");
    return home && home[0] == '/' ? path_absolute(home, name) : NULL;
}

const char *user_config_path(const char *name)
{
    const char *xdg = user_variable("XDG_CONFIG_HOME");
    return xdg && xdg[0] == '/' ? path_absolute(xdg, name)
                                : user_home_path(text_format(".config/%s", name));
}

const char *user_file(const struct plan *plan, const char *path)
{
    if (!path)
        return NULL;
    struct route route = route_of(plan->cwd ? plan->cwd : "/", path);
    if (access(route.end, F_OK) < 0)
        return NULL;
    if (plan->work_tree &&
        (path_within(route.end, plan->work_tree) || plan_project_link(plan, &route, false))) {
        log_notice("presets do not follow \"%s\", because it is the project's", path);
        return NULL;
    }
    return route.end;
}

struct strings user_file_lines(const struct plan *plan, const char *path)
{
    const char *real = user_file(plan, path);
    const char *text = real ? text_read_file(real) : "";
    if (!text && errno == EACCES)
        text = ""; /* The tool could not read it either. */
    if (!text)
        FAIL("cannot read \"%s\" for a preset: %s", path,
             errno == EILSEQ ? "it has NUL bytes, as UTF-16 does; save it as UTF-8"
                             : error_text(errno));
    return text_lines(text);
}

static const char *trim(const char *text, size_t length)
{
    size_t start = MIN(strspn(text, BLANKS), length);
    while (length > start && strchr(BLANKS, text[length - 1]))
        length--;
    return text_format("%.*s", (int)(length - start), text + start);
}

/* Only after a blank, so that a password with such a mark cannot be taken for a host. */
static size_t comment_start(const char *value)
{
    size_t i = 0;
    while (value[i] && !(strchr("#;", value[i]) && (i == 0 || strchr(BLANKS, value[i - 1]))))
        i++;
    return i;
}

static const char *unquote(const char *value)
{
    const char *end = value[0] == '"' || value[0] == '\'' ? strchr(value + 1, value[0]) : NULL;
    return end ? text_format("%.*s", (int)(end - value - 1), value + 1)
               : trim(value, comment_start(value));
}

/* Python's tools take index_url and Index-URL for index-url. */
static const char *python_key(const char *key)
{
    char *plain = text_lower(key);
    for (char *mark = plain; (mark = strchr(mark, '_'));)
        *mark = '-';
    return plain;
}

void settings_add_file(struct settings *settings, const struct plan *plan, const char *path,
                       enum settings_syntax syntax)
{
    struct strings lines = user_file_lines(plan, path);
    bool is_python = syntax == SETTINGS_PYTHON;
    const char *section = "";
    size_t key_indent = SIZE_MAX;
    for (size_t i = 0; i < lines.count; i++) {
        size_t indent = strspn(lines.items[i], BLANKS);
        const char *line = trim(lines.items[i], strlen(lines.items[i]));
        size_t key_length = strcspn(line, is_python ? "=:" : "=");
        if (!*line || *line == '#' || *line == ';')
            continue;
        if (is_python && indent > key_indent) {
            struct setting *last = &settings->items[settings->count - 1];
            last->value = text_format("%s%s%s", last->value, *last->value ? " " : "", line);
        } else if (*line == '[') {
            section = trim(line + 1, strcspn(line + 1, "]"));
            key_indent = SIZE_MAX;
        } else if (line[key_length]) {
            const char *key = trim(line, key_length);
            const char *value = trim(line + key_length + 1, strlen(line + key_length + 1));
            APPEND(settings->items, settings->count,
                   (struct setting){section, is_python ? python_key(key) : unquote(key),
                                    is_python ? value : unquote(value), path});
            key_indent = indent;
        }
    }
}

void settings_add_variable(struct settings *settings, const char *section, const char *key,
                           const char *variable)
{
    const char *value = user_variable(variable);
    if (value)
        APPEND(settings->items, settings->count,
               (struct setting){section, key, value, text_format("$%s", variable)});
}

const struct setting *settings_find(const struct settings *settings, const char *section,
                                    const char *key)
{
    for (size_t i = settings->count; i-- > 0;) {
        const struct setting *setting = &settings->items[i];
        if (strcmp(setting->section, section) == 0 && strcmp(setting->key, key) == 0)
            return setting;
    }
    return NULL;
}
