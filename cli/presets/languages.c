/* Where the user's pip, npm, cargo and go get their packages. Only the settings named here reach
 * the guest, so tokens and the like stay behind. */
#include <string.h>
#include <unistd.h>

#include "cli/policy/plan.h"
#include "cli/presets/preset.h"
#include "cli/variables.h"

#define BLANKS " \t\n"

static const char *follow(struct preset *preset, const struct setting *setting)
{
    return preset_follow(preset, setting->value, BLANKS, setting->source);
}

static void set_variable(struct preset *preset, const char *name, const char *value)
{
    strings_add(&preset->variables, text_format("%s=%s", name, value));
}

static bool is_in_force(const struct settings *settings, const struct setting *setting)
{
    return settings_find(settings, setting->section, setting->key) == setting;
}

void follow_pip(struct preset *preset)
{
    static const struct {
        const char *key, *variable;
    } followed[] = {{"index-url", "PIP_INDEX_URL"},
                    {"extra-index-url", "PIP_EXTRA_INDEX_URL"},
                    {"find-links", "PIP_FIND_LINKS"},
                    {"trusted-host", "PIP_TRUSTED_HOST"}};
    const char *chosen = user_variable("PIP_CONFIG_FILE");
    bool has_chosen = chosen && access(chosen, F_OK) == 0;
    const char *paths[] = {"/etc/xdg/pip/pip.conf", "/etc/pip.conf",
                           has_chosen ? NULL : user_home_path(".pip/pip.conf"),
                           has_chosen ? chosen : user_config_path("pip/pip.conf")};
    struct settings settings = {0};
    for (size_t i = 0; i < ARRAY_SIZE(paths) && !(chosen && strcmp(chosen, "/dev/null") == 0); i++)
        settings_add_file(&settings, preset->plan, paths[i], SETTINGS_PYTHON);

    for (size_t i = 0; i < ARRAY_SIZE(followed); i++) {
        settings_add_variable(&settings, "install", followed[i].key, followed[i].variable);
        const struct setting *setting = settings_find(&settings, "install", followed[i].key);
        if (!setting)
            setting = settings_find(&settings, "global", followed[i].key);
        if (setting)
            set_variable(preset, followed[i].variable, follow(preset, setting));
    }
}

void follow_npm(struct preset *preset)
{
    const char *chosen = user_variable("npm_config_userconfig");
    if (!chosen)
        chosen = user_variable("NPM_CONFIG_USERCONFIG");
    const char *paths[] = {"/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc",
                           chosen ? chosen : user_home_path(".npmrc")};
    struct settings settings = {0};
    for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
        settings_add_file(&settings, preset->plan, paths[i], SETTINGS_QUOTED);
    settings_add_variable(&settings, "", "registry", "NPM_CONFIG_REGISTRY");
    settings_add_variable(&settings, "", "registry", "npm_config_registry");

    struct buffer npmrc = {0};
    for (size_t i = 0; i < settings.count; i++) {
        const struct setting *setting = &settings.items[i];
        const char *name = setting->key[0] == '@' ? strchr(setting->key, ':') : NULL;
        if (!*setting->section && strcmp(name ? name + 1 : setting->key, "registry") == 0 &&
            is_in_force(&settings, setting))
            buffer_printf(&npmrc, "%s=%s\n", setting->key, follow(preset, setting));
    }
    if (npmrc.length)
        preset_add_file(preset, path_absolute(preset->plan->home, ".npmrc"), text_of(&npmrc));
}

static bool is_cargo_source(const char *name)
{
    const char *key = strrchr(name, '.');
    if (text_after(name, "source."))
        return strcmp(key, ".registry") == 0 || strcmp(key, ".replace-with") == 0;
    return text_after(name, "registries.") && strcmp(key, ".index") == 0;
}

static void follow_cargo_variables(struct preset *preset)
{
    for (char **variable = environ; *variable; variable++) {
        const char *name = variable_name(*variable);
        if (text_after(name, "CARGO_REGISTRIES_") && strcmp(strrchr(name, '_'), "_INDEX") == 0 &&
            user_variable(name))
            set_variable(preset, name,
                         preset_follow(preset, getenv(name), BLANKS, text_format("$%s", name)));
    }
}

void follow_cargo(struct preset *preset)
{
    follow_cargo_variables(preset);
    const char *chosen = user_variable("CARGO_HOME");
    const char *home = chosen ? chosen : user_home_path(".cargo");
    if (!home)
        return;
    struct settings settings = {0};
    const char *name = path_exists(home, "config") ? "config" : "config.toml";
    settings_add_file(&settings, preset->plan, text_format("%s/%s", home, name), SETTINGS_QUOTED);

    struct buffer toml = {0};
    for (size_t i = 0; i < settings.count; i++) {
        const struct setting *setting = &settings.items[i];
        const char *key =
            text_format("%s%s%s", setting->section, *setting->section ? "." : "", setting->key);
        if (is_cargo_source(key))
            buffer_printf(&toml, "%s = \"%s\"\n", key, follow(preset, setting));
        else if (setting->value[0] == '{' &&
                 (text_after(key, "source") || text_after(key, "registries")))
            log_notice("@cargo does not follow the inline table \"%s\" in %s; write it as [%s]",
                       key, setting->source, key);
    }
    if (!toml.length)
        return;
    const char *guest_home = chosen && chosen[0] == '/'
                                 ? route_of("/", chosen).end
                                 : route_of(preset->plan->home, ".cargo").end;
    set_variable(preset, "CARGO_HOME", guest_home);
    preset_add_file(preset, path_absolute(guest_home, "config.toml"), text_of(&toml));
}

/* Go takes an entry with a dot and no scheme for an HTTPS URL. */
static const char *complete_proxies(const char *list)
{
    struct buffer complete = {0};
    while (*list) {
        list += strspn(list, BLANKS);
        size_t length = strcspn(list, ",|");
        const char *entry = text_format("%.*s", (int)length, list);
        if (strchr(entry, '.') && !strstr(entry, ":/") && entry[0] != '/')
            buffer_puts(&complete, "https://");
        length += list[length] != '\0';
        buffer_append(&complete, list, length);
        list += length;
    }
    return text_of(&complete);
}

void follow_go(struct preset *preset)
{
    static const char *const followed[] = {"GOPROXY", "GOSUMDB", "GONOSUMDB", "GONOPROXY",
                                           "GOPRIVATE"};
    const char *chosen = user_variable("GOENV");
    struct settings settings = {0};
    if (!chosen || strcmp(chosen, "off") != 0)
        settings_add_file(&settings, preset->plan, chosen ? chosen : user_config_path("go/env"),
                          SETTINGS_QUOTED);
    for (size_t i = 0; i < ARRAY_SIZE(followed); i++) {
        settings_add_variable(&settings, "", followed[i], followed[i]);
        const struct setting *setting = settings_find(&settings, "", followed[i]);
        if (!setting)
            continue;
        bool is_list = strcmp(followed[i], "GOPROXY") == 0;
        const char *value = is_list ? complete_proxies(setting->value) : setting->value;
        set_variable(preset, followed[i],
                     preset_follow(preset, value, BLANKS ",|", setting->source));
    }
}
