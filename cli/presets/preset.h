/* Presets: names, such as @pip, for the hosts that a tool needs. One that stands for a tool follows
 * the user's own configuration of it, and points the guest's tool at the same place. */
#pragma once

#include "cli/policy/json.h"

struct plan;

struct preset_file {
    const char *path; /* in the guest */
    const char *text; /* NULL for a directory */
};

struct preset {
    const char *name; /* without the "@" */
    const struct plan *plan;
    struct strings rules;
    struct strings sources; /* the variables and files that were followed */
    /* For the guest: */
    struct strings variables;    /* NAME=VALUE */
    struct strings system_paths; /* to show */
    struct preset_file *files;
    size_t file_count;
};

/* presets.c. An unknown name, or a preset that stands for no host, ends the process. With a
 * final "?" it may stand for none. */
struct preset preset_expand(const struct plan *plan, const char *name);
void preset_add_rule(struct preset *preset, const char *rule);
void preset_add_file(struct preset *preset, const char *path, const char *text);

/* settings.c: the user's configuration. */
struct setting {
    const char *section, *key, *value;
    const char *source;
};
struct settings {
    struct setting *items; /* a later one overrides an earlier one */
    size_t count;
};
/* A variable of the user's; NULL if it is unset or empty. */
const char *user_variable(const char *name);
/* `name` in the user's home, or in the XDG configuration directory; NULL if there is none. */
const char *user_home_path(const char *name);
const char *user_config_path(const char *name);
/* The file's real path; NULL if `path` is NULL, is missing, or is the project's to choose. */
const char *user_file(const struct plan *plan, const char *path);
/* Such a file's lines, without their ends. */
struct strings user_file_lines(const struct plan *plan, const char *path);
enum settings_syntax {
    SETTINGS_PYTHON, /* ":" may stand for "=", and indented lines continue a value */
    SETTINGS_QUOTED, /* values may be quoted, and comments may follow them */
};
void settings_add_file(struct settings *settings, const struct plan *plan, const char *path,
                       enum settings_syntax syntax);
void settings_add_variable(struct settings *settings, const char *section, const char *key,
                           const char *variable);
/* The last of that section and key, or NULL. */
const struct setting *settings_find(const struct settings *settings, const char *section,
                                    const char *key);

/* urls.c. Allows the host of each URL in `text`, whose words end at any of `separators`. Returns
 * `text` without the URLs' credentials and queries. */
const char *preset_follow(struct preset *preset, const char *text, const char *separators,
                          const char *source);

/* languages.c and apt.c */
void follow_pip(struct preset *preset);
void follow_npm(struct preset *preset);
void follow_cargo(struct preset *preset);
void follow_go(struct preset *preset);
void follow_apt(struct preset *preset);
