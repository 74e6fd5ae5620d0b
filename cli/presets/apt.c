/* Where the host's apt gets its packages. The guest gets the same sources, without comments and
 * credentials, the keys that sign them, and the directories that apt works in. */
#include <dirent.h>
#include <string.h>

#include "cli/policy/plan.h"
#include "cli/presets/preset.h"

#define BLANKS " \t"
#define URIS_FIELD "URIs:"
#define MIRROR_LIST "mirror+file:"

/* The path that the file named by $APT_CONFIG gives to `option`, as in: OPTION "PATH"; */
static const char *configured_path(const struct preset *preset, const char *option,
                                   const char *usual)
{
    struct strings lines = user_file_lines(preset->plan, user_variable("APT_CONFIG"));
    const char *path = usual;
    for (size_t i = 0; i < lines.count; i++) {
        struct strings parts = text_split(lines.items[i], '"');
        const char *rest =
            text_after(text_lower(parts.items[0] + strspn(parts.items[0], BLANKS)), option);
        if (rest && !rest[strspn(rest, BLANKS)] && parts.count > 2)
            path = parts.items[1];
    }
    return path_absolute("/etc/apt", path);
}

/* Whether a line can hold the URL of a source that is in use. */
static bool names_sources(const char *line, bool *in_uris)
{
    if (!strchr(BLANKS, line[0]) || !line[0])
        *in_uris = strncasecmp(line, URIS_FIELD, strlen(URIS_FIELD)) == 0;
    return *in_uris;
}

static bool is_disabled(const struct strings *lines, size_t first)
{
    for (size_t i = first; i < lines->count && *lines->items[i]; i++) {
        const char *value = text_after(text_lower(lines->items[i]), "enabled:");
        if (value && text_after(value + strspn(value, BLANKS), "no"))
            return true;
    }
    return false;
}

/* Copies a file in the one-line format, a list of mirrors, or, with `has_stanzas`, deb822. */
static const char *copy_sources(struct preset *preset, const char *path, bool has_stanzas)
{
    struct strings lines = user_file_lines(preset->plan, path);
    struct buffer copy = {0};
    bool in_uris = false;
    bool is_skipped = false;
    for (size_t i = 0; i < lines.count; i++) {
        const char *line = lines.items[i];
        if (has_stanzas && (i == 0 || !*lines.items[i - 1]))
            is_skipped = is_disabled(&lines, i);
        if (is_skipped || line[0] == '#')
            continue;
        if (!has_stanzas) {
            line = preset_follow(preset, text_split(line, '#').items[0], BLANKS, path);
        } else if (names_sources(line, &in_uris)) {
            size_t field = strchr(BLANKS, line[0]) ? 0 : strlen(URIS_FIELD);
            buffer_append(&copy, line, field);
            line = preset_follow(preset, line + field, BLANKS, path);
        }
        buffer_printf(&copy, "%s\n", line);
    }
    return text_of(&copy);
}

static void follow_sources(struct preset *preset, const char *path, const char *guest_path)
{
    const char *text =
        copy_sources(preset, path, strcmp(strrchr(guest_path, '.'), ".sources") == 0);
    if (*text)
        preset_add_file(preset, guest_path, text);
    while ((text = strstr(text, MIRROR_LIST))) {
        text += strlen(MIRROR_LIST);
        const char *list =
            path_absolute("/", text_format("%.*s", (int)strcspn(text, " \t\n"), text));
        preset_add_file(preset, list, copy_sources(preset, list, false));
    }
}

static int is_source_file(const struct dirent *entry)
{
    const char *suffix = strrchr(entry->d_name, '.');
    return suffix && (strcmp(suffix, ".list") == 0 || strcmp(suffix, ".sources") == 0);
}

void follow_apt(struct preset *preset)
{
    static const char *const keys[] = {"/etc/apt/trusted.gpg", "/etc/apt/trusted.gpg.d",
                                       "/etc/apt/keyrings"};
    static const char *const directories[] = {
        "/etc/apt/apt.conf.d",        "/etc/apt/preferences.d",          "/etc/apt/sources.list.d",
        "/var/lib/apt/lists/partial", "/var/cache/apt/archives/partial", "/var/log/apt"};
    follow_sources(preset, configured_path(preset, "dir::etc::sourcelist", "sources.list"),
                   "/etc/apt/sources.list");
    const char *parts = configured_path(preset, "dir::etc::sourceparts", "sources.list.d");
    struct dirent **entries = NULL;
    int count = scandir(parts, &entries, is_source_file, alphasort);
    for (int i = 0; i < count; i++)
        follow_sources(preset, path_absolute(parts, entries[i]->d_name),
                       path_absolute("/etc/apt/sources.list.d", entries[i]->d_name));
    if (preset->plan->options->rootfs) {
        preset->file_count = 0; /* Another system keeps its own sources. */
        return;
    }
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        strings_add(&preset->system_paths, keys[i]);
    for (size_t i = 0; i < ARRAY_SIZE(directories); i++)
        preset_add_file(preset, directories[i], NULL);
}
