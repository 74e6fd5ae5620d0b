/* Reads a repository's pointer files and configuration. */
#include "cli/policy/repository.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/policy/plan.h"
#include "cli/store/files.h"

#define BLANKS " \t\r"

/* "" unless it is a regular file with text. */
static const char *read_regular(const char *path)
{
    struct stat status;
    const char *text =
        stat(path, &status) == 0 && S_ISREG(status.st_mode) ? text_read_file(path) : NULL;
    return text ? text : "";
}

/* The real path that git's pointer file `name` holds after `prefix`; or NULL. */
static const char *read_pointer(const char *directory, const char *name, const char *prefix)
{
    const char *named = text_after(read_regular(path_absolute(directory, name)), prefix);
    int length = named ? (int)strcspn(named, "\r\n") : 0;
    return length && length < PATH_MAX ? route_of(directory, text_format("%.*s", length, named)).end
                                       : NULL;
}

struct repository repository_at(const char *top)
{
    struct repository repository = {.top = top};
    struct stat status;
    if (stat(path_absolute(top, ".git"), &status) < 0)
        return repository;
    repository.own =
        S_ISDIR(status.st_mode) ? route_of(top, ".git").end : read_pointer(top, ".git", "gitdir: ");
    const char *common = repository.own ? read_pointer(repository.own, "commondir", "") : NULL;
    repository.common = common ? common : repository.own;
    return repository;
}

/* Reads up to the end of the line, which a backslash continues. */
static const char *parse_value(const char **cursor)
{
    AUTO(buffer) struct buffer value = {0};
    const char *at = *cursor + strspn(*cursor, BLANKS);
    size_t kept = 0; /* without blanks at the end */
    for (bool is_quoted = false; *at && *at != '\n' && (is_quoted || !strchr("#;", *at)); at++) {
        if (*at == '"') {
            is_quoted = !is_quoted;
        } else if (text_after(at, "\\\n") || text_after(at, "\\\r\n")) {
            at = strchr(at, '\n');
        } else if (*at == '\\' && at[1]) {
            at++;
            buffer_append(&value,
                          *at == 'n'   ? "\n"
                          : *at == 't' ? "\t"
                          : *at == 'b' ? "\b"
                                       : at,
                          1);
        } else {
            buffer_append(&value, at, 1);
            if (!is_quoted && strchr(BLANKS, *at))
                continue;
        }
        kept = value.length;
    }
    *cursor = at;
    return text_format("%.*s", (int)kept, text_of(&value));
}

static const char *parse_name(const char **cursor)
{
    const char *start = *cursor;
    while (isalnum((unsigned char)**cursor) || **cursor == '-')
        ++*cursor;
    return text_lower(text_format("%.*s", (int)(*cursor - start), start));
}

static const char *skip_subsection(const char *at)
{
    for (bool is_quoted = false; *at && *at != '\n' && (is_quoted || *at != ']'); at++) {
        is_quoted ^= *at == '"';
        at += *at == '\\' && at[1];
    }
    return at;
}

struct strings git_config_parse(const char *text)
{
    struct strings pairs = {0};
    const char *section = "";
    while (*text) {
        if (*text == '#' || *text == ';') {
            text += strcspn(text, "\n");
        } else if (*text == '[') {
            text++;
            section = parse_name(&text);
            text = skip_subsection(text);
        } else if (isalpha((unsigned char)*text)) {
            const char *key = parse_name(&text);
            text += strspn(text, BLANKS);
            if (*text != '=')
                continue;
            text++;
            strings_add(&pairs, text_format("%.32s.%s", section, key));
            strings_add(&pairs, parse_value(&text));
        } else {
            text++;
        }
    }
    return pairs;
}

/* A submodule's directory names its work tree in core.worktree. */
static bool config_points_back(const struct repository *repository)
{
    struct strings pairs = git_config_parse(read_regular(path_absolute(repository->own, "config")));
    for (size_t i = 0; i < pairs.count; i += 2) {
        if (strcmp(pairs.items[i], "core.worktree") == 0)
            return strcmp(route_of(repository->own, pairs.items[i + 1]).end, repository->top) == 0;
    }
    return false;
}

bool repository_is_genuine(const struct repository *repository)
{
    const char *top = repository->top, *own = repository->own, *common = repository->common;
    if (!own)
        return false;
    if (path_within(own, top) && path_within(common, top))
        return true;
    /* A stranger could make a directory that points back; in /tmp, say. */
    struct stat tree, git;
    if (path_within(own, top) || path_within(top, common) || stat(top, &tree) < 0 ||
        stat(own, &git) < 0 || git.st_uid != tree.st_uid || !path_exists(common, "HEAD") ||
        !path_exists(common, "objects") || !path_exists(common, "refs"))
        return false;
    if (strcmp(own, common) == 0)
        return config_points_back(repository);
    const char *back = read_pointer(own, "gitdir", "");
    return back && strcmp(back, path_absolute(top, ".git")) == 0 &&
           strcmp(path_parent(own), path_absolute(common, "worktrees")) == 0;
}

struct strings directory_paths(const char *directory)
{
    struct strings paths;
    IGNORE(files_list(directory, &paths));
    for (size_t i = 0; i < paths.count; i++)
        paths.items[i] = path_in(directory, paths.items[i]);
    return paths;
}

/* Keeps "..", whose meaning depends on links. */
static const char *expand(const char *base, const char *path)
{
    const char *home = getenv("HOME");
    if (home && text_after(path, "~/"))
        return text_format("%s%s", home, path + 1);
    return path[0] == '/' ? path : text_format("%s/%s", base, path);
}

static struct strings first_config_files(const struct repository *repository)
{
    struct strings files = {0};
    const char *configs = getenv("XDG_CONFIG_HOME");
    const char *global = getenv("GIT_CONFIG_GLOBAL");
    strings_add(&files, "/etc/gitconfig");
    strings_add(&files, expand("/", global && *global ? global : "~/.gitconfig"));
    strings_add(&files,
                expand(expand("/", configs && *configs ? configs : "~/.config"), "git/config"));
    strings_add(&files, expand(repository->common, "config"));
    strings_add(&files, expand(repository->own, "config.worktree"));
    return files;
}

struct strings repository_settings(const struct repository *repository)
{
    struct strings files = first_config_files(repository);
    struct strings hooks = {0};
    strings_add(&hooks, expand(repository->common, "hooks"));
    for (size_t i = 0; i < files.count; i++) {
        const char *file = files.items[i];
        const char *directory =
            route_of("/", text_format("%.*s", (int)(basename(file) - file), file)).end;
        struct strings pairs = git_config_parse(read_regular(file));
        for (size_t j = 0; j < pairs.count; j += 2) {
            const char *key = pairs.items[j], *value = pairs.items[j + 1];
            if (strcmp(key, "include.path") == 0 || strcmp(key, "includeif.path") == 0)
                strings_add_once(&files, expand(directory, value));
            else if ((strcmp(key, "core.hookspath") == 0 && *value) ||
                     (strcmp(key, "core.fsmonitor") == 0 && strchr(value, '/')))
                strings_add_once(&hooks, expand(repository->top, value));
            if (files.count + hooks.count > GIT_CONFIG_FILES_MAX)
                FAIL("git's configuration names more than %d files; check the includes of \"%s\"",
                     GIT_CONFIG_FILES_MAX, file);
        }
    }
    for (size_t i = 0; i < hooks.count; i++) {
        strings_add(&files, hooks.items[i]);
        struct strings entries = directory_paths(hooks.items[i]);
        for (size_t j = 0; j < entries.count; j++) {
            if (link_target(entries.items[j]))
                strings_add(&files, entries.items[j]);
        }
    }
    return files;
}
