/* The values of the flags for files, the process and the sandbox: from text and back. */
#include "cli/flag_values.h"

#include <inttypes.h>
#include <string.h>

#include "cli/units.h"
#include "cli/variables.h"

#define ID_MAX (UINT32_MAX - 1)
#define STANDARD_FDS 3
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"

static const char *const volume_modes[] = {
    [MOUNT_HOST_READ] = "ro", [MOUNT_HOST_WRITE] = "rw", [MOUNT_HOST_COW] = "cow"};
static const char *const resource_names[LINUX_RLIM_NLIMITS] = {
    "cpu=",     "fsize=", "data=",  "stack=",      "core=",     "rss=",  "nproc=",  "nofile=",
    "memlock=", "as=",    "locks=", "sigpending=", "msgqueue=", "nice=", "rtprio=", "rttime=",
};

const char *bad_value(const char *flag, const char *value, const char *expected)
{
    return text_format("bad value \"%s\" for %s: expected %s", value, flag, expected);
}

bool is_stored_name(const char *text)
{
    return !strchr("._-", text[0]) && !text[strspn(text, NAME_LETTERS)] &&
           strlen(text) <= STORED_NAME_BYTES_MAX;
}

static const char *show(struct options *options, const char *flag, enum mount_kind kind,
                        const char *path)
{
    APPEND(options->mounts, options->mount_count,
           (struct mount_option){.flag = flag, .kind = kind, .host = path});
    return NULL;
}

const char *take_read(struct options *options, const char *value)
{
    return show(options, "--read", MOUNT_HOST_READ, value);
}

const char *take_write(struct options *options, const char *value)
{
    return show(options, "--write", MOUNT_HOST_WRITE, value);
}

const char *take_cow(struct options *options, const char *value)
{
    return show(options, "--cow", MOUNT_HOST_COW, value);
}

const char *take_tmpfs(struct options *options, const char *value)
{
    struct strings parts = text_split(value, ':');
    struct mount_option mount = {.flag = "--tmpfs", .kind = MOUNT_TMPFS, .guest = parts.items[0]};
    const char *size = parts.count == 2 ? text_after(parts.items[1], "size=") : NULL;
    if (value[0] != '/' || (parts.count > 1 && !(size && parse_size(size, &mount.size))))
        return bad_value("--tmpfs", value, "an absolute PATH[:size=N], such as /scratch:size=64m");
    APPEND(options->mounts, options->mount_count, mount);
    return NULL;
}

const char *take_user(struct options *options, const char *value)
{
    struct strings parts = text_split(value, ':');
    uint64_t uid = 0;
    uint64_t gid = 0;
    options->has_uid = true;
    options->has_gid = parts.count == 2;
    if (parts.count > 2 || !parse_number(parts.items[0], ID_MAX, &uid) ||
        (options->has_gid && !parse_number(parts.items[1], ID_MAX, &gid)))
        return bad_value("-u", value, "numbers, UID[:GID], such as 0 or 1000:1000");
    options->uid = (uint32_t)uid;
    options->gid = (uint32_t)gid;
    return NULL;
}

const char *take_hostname(struct options *options, const char *value)
{
    if (strlen(value) > HOSTNAME_BYTES_MAX || value[strspn(value, NAME_LETTERS)])
        return bad_value("--hostname", value,
                         "at most 64 letters, digits, dots, dashes and underscores");
    options->hostname = value;
    return NULL;
}

static bool parse_limit(const char *text, uint64_t *out)
{
    *out = LINUX_RLIM_INFINITY;
    return strcmp(text, "-1") == 0 || strcmp(text, "unlimited") == 0 ||
           parse_number(text, UINT64_MAX, out);
}

const char *take_ulimit(struct options *options, const char *value)
{
    for (int resource = 0; resource < LINUX_RLIM_NLIMITS; resource++) {
        const char *numbers = text_after(value, resource_names[resource]);
        if (!numbers)
            continue;
        struct strings parts = text_split(numbers, ':');
        struct limit_option limit = {.resource = resource};
        if (parts.count > 2 || !parse_limit(parts.items[0], &limit.value.soft) ||
            !parse_limit(parts.items[parts.count - 1], &limit.value.hard) ||
            limit.value.soft > limit.value.hard)
            break;
        APPEND(options->limits, options->limit_count, limit);
        return NULL;
    }
    return bad_value("--ulimit", value,
                     "NAME=SOFT[:HARD] with SOFT at most HARD, such as nofile=256:512");
}

const char *take_preserved_fds(struct options *options, const char *value)
{
    uint64_t count = 0;
    if (!parse_number(value, GUEST_FDS_MAX - STANDARD_FDS, &count))
        return bad_value("--preserve-fds", value,
                         text_format("a count of at most %d", GUEST_FDS_MAX - STANDARD_FDS));
    options->preserved_fds = (uint32_t)count;
    return NULL;
}

const char *take_timeout(struct options *options, const char *value)
{
    if (!parse_duration(value, &options->timeout_ns))
        return bad_value("--timeout", value, DURATION_FORM);
    options->timeout = value;
    return NULL;
}

const char *take_platform(struct options *options, const char *value)
{
    if (strcmp(value, "seccomp") == 0)
        options->platform = PLATFORM_CHOICE_SECCOMP;
    else if (strcmp(value, "ptrace") == 0)
        options->platform = PLATFORM_CHOICE_PTRACE;
    else
        return bad_value("--platform", value, "seccomp or ptrace");
    return NULL;
}

/* HOST ends at the last ":/", so it may have colons of its own. */
const char *take_volume(struct options *options, const char *value)
{
    const char *colon = value;
    for (const char *next = value; (next = strstr(next, ":/")); next++)
        colon = next;
    struct strings parts = text_split(colon + 1, ':');
    const char *mode = parts.count == 2 ? parts.items[1] : "rw";
    for (enum mount_kind kind = 0; kind < ARRAY_SIZE(volume_modes); kind++) {
        if (colon != value && parts.count <= 2 && strcmp(mode, volume_modes[kind]) == 0) {
            show(options, "-v", kind, text_format("%.*s", (int)(colon - value), value));
            options->mounts[options->mount_count - 1].guest = parts.items[0];
            return NULL;
        }
    }
    return bad_value("-v", value, "HOST:GUEST[:ro|rw|cow], with an absolute GUEST");
}

const char *take_cache(struct options *options, const char *value)
{
    struct strings parts = text_split(value, ':');
    bool is_cow = parts.count == 3 && strcmp(parts.items[2], "cow") == 0;
    if ((parts.count != 2 && !is_cow) || parts.items[1][0] != '/')
        return bad_value("--cache", value, "NAME:PATH[:cow], with an absolute PATH");
    if (!is_stored_name(parts.items[0]))
        return bad_value("--cache", value, "a NAME of " STORED_NAME_FORM);
    APPEND(options->caches, options->cache_count,
           (struct cache_option){parts.items[0], parts.items[1], is_cow});
    return NULL;
}

const char *take_variable(struct options *options, const char *value)
{
    const char *name = variable_name(value);
    if (!variables_add(&options->variables, value))
        return text_format("bad name \"%s\" for an environment variable: expected NAME or "
                           "NAME=VALUE, with no blank or control character in NAME",
                           name);
    strings_remove(&options->own_variables, name);
    if (!strchr(value, '='))
        strings_add(&options->own_variables, name);
    return NULL;
}

const char *take_name(struct options *options, const char *value)
{
    options->name = value;
    return is_stored_name(value) ? NULL : bad_value("a sandbox's name", value, STORED_NAME_FORM);
}

const char *take_from(struct options *options, const char *value)
{
    struct strings parts = text_split(value, '@');
    options->from = parts.items[0];
    options->from_tag = parts.items[1];
    if (parts.count > 2 || !is_stored_name(options->from) ||
        (options->from_tag && !is_stored_name(options->from_tag)))
        return bad_value("--from", value, "NAME[@TAG], each " STORED_NAME_FORM);
    return NULL;
}

/* Of two mounts at one place the later wins, which lists by kind could not say. Gives the winners.
 */
static struct options last_mounts(const struct options *options)
{
    struct strings places = {0};
    for (size_t i = 0; i < options->mount_count; i++) {
        const struct mount_option *mount = &options->mounts[i];
        const char *real =
            mount->guest ? path_absolute("/", mount->guest) : realpath(mount->host, NULL);
        strings_add(&places, real ? real : mount->host);
    }
    struct options last = {0};
    for (size_t i = 0; i < places.count; i++) {
        struct strings later = {places.items + i + 1, places.count - i - 1};
        if (!strings_has(&later, places.items[i]))
            APPEND(last.mounts, last.mount_count, options->mounts[i]);
    }
    return last;
}

static void give_shown(const struct options *options, enum mount_kind kind, struct strings *values)
{
    struct options last = last_mounts(options);
    for (size_t i = 0; i < last.mount_count; i++) {
        if (last.mounts[i].kind == kind && !last.mounts[i].guest)
            strings_add(values, last.mounts[i].host);
    }
}

void give_read(const struct options *options, struct strings *values)
{
    give_shown(options, MOUNT_HOST_READ, values);
}

void give_write(const struct options *options, struct strings *values)
{
    give_shown(options, MOUNT_HOST_WRITE, values);
}

void give_cow(const struct options *options, struct strings *values)
{
    give_shown(options, MOUNT_HOST_COW, values);
}

void give_volume(const struct options *options, struct strings *values)
{
    struct options last = last_mounts(options);
    for (size_t i = 0; i < last.mount_count; i++) {
        const struct mount_option *mount = &last.mounts[i];
        if (mount->host && mount->guest)
            strings_add(values, text_format("%s:%s:%s", mount->host, mount->guest,
                                            volume_modes[mount->kind]));
    }
}

void give_tmpfs(const struct options *options, struct strings *values)
{
    struct options last = last_mounts(options);
    for (size_t i = 0; i < last.mount_count; i++) {
        const struct mount_option *mount = &last.mounts[i];
        if (mount->kind != MOUNT_TMPFS)
            continue;
        strings_add(values, mount->size
                                ? text_format("%s:size=%s", mount->guest, format_size(mount->size))
                                : mount->guest);
    }
}

void give_cache(const struct options *options, struct strings *values)
{
    for (size_t i = 0; i < options->cache_count; i++) {
        const struct cache_option *cache = &options->caches[i];
        strings_add_once(
            values, text_format("%s:%s%s", cache->name, cache->guest, cache->is_cow ? ":cow" : ""));
    }
}

void give_variable(const struct options *options, struct strings *values)
{
    for (size_t i = 0; i < options->variables.count; i++) {
        const char *variable = options->variables.items[i];
        const char *name = variable_name(variable);
        if (!strings_has(&options->own_variables, name) || !getenv(name))
            strings_add(values, variable);
    }
    for (size_t i = 0; i < options->own_variables.count; i++)
        strings_add(values, options->own_variables.items[i]);
}

void give_user(const struct options *options, struct strings *values)
{
    if (options->has_uid)
        strings_add(values, options->has_gid ? text_format("%u:%u", options->uid, options->gid)
                                             : text_format("%u", options->uid));
}

static const char *format_limit(uint64_t limit)
{
    return limit == LINUX_RLIM_INFINITY ? "unlimited" : text_format("%" PRIu64, limit);
}

void give_ulimit(const struct options *options, struct strings *values)
{
    for (size_t i = 0; i < options->limit_count; i++) {
        const struct limit_option *limit = &options->limits[i];
        strings_add(values,
                    text_format("%s%s:%s", resource_names[limit->resource],
                                format_limit(limit->value.soft), format_limit(limit->value.hard)));
    }
}

void give_preserved_fds(const struct options *options, struct strings *values)
{
    if (options->preserved_fds)
        strings_add(values, text_format("%u", options->preserved_fds));
}

void give_from(const struct options *options, struct strings *values)
{
    if (options->from)
        strings_add(values, options->from_tag
                                ? text_format("%s@%s", options->from, options->from_tag)
                                : options->from);
}

void give_platform(const struct options *options, struct strings *values)
{
    if (options->platform == PLATFORM_CHOICE_SECCOMP)
        strings_add(values, "seccomp");
    if (options->platform == PLATFORM_CHOICE_PTRACE)
        strings_add(values, "ptrace");
}
