/* Parses the options of `stockade run`. Options end at "--" or at the command. */
#include "cli/options.h"

#include <string.h>

#include "cli/units.h"
#include "cli/variables.h"

#define ID_MAX (UINT32_MAX - 1)
#define STANDARD_FDS 3

struct flag {
    const char *name;
    char letter;
    /* One of these two; or neither, for a flag that asks for what is so anyway. */
    void (*take)(struct options *options, const char *value);
    size_t switch_offset;
};

_Noreturn void bad_value(const char *flag, const char *value, const char *expected)
{
    FAIL("bad value \"%s\" for %s: expected %s", value, flag, expected);
}

static void show(struct options *options, const char *flag, enum mount_kind kind, const char *path)
{
    APPEND(options->mounts, options->mount_count,
           (struct mount_option){.flag = flag, .kind = kind, .host = path});
}

static void take_read(struct options *options, const char *value)
{
    show(options, "--read", MOUNT_HOST_READ, value);
}

static void take_write(struct options *options, const char *value)
{
    show(options, "--write", MOUNT_HOST_WRITE, value);
}

static void take_cow(struct options *options, const char *value)
{
    show(options, "--cow", MOUNT_HOST_COW, value);
}

static void take_volume(struct options *options, const char *value)
{
    static const char form[] = "HOST:GUEST[:ro|rw|cow], with an absolute GUEST";
    static const char *const modes[] = {
        [MOUNT_HOST_READ] = "ro", [MOUNT_HOST_WRITE] = "rw", [MOUNT_HOST_COW] = "cow"};
    struct strings parts = text_split(value, ':');
    if (parts.count < 2 || parts.count > 3 || !parts.items[0][0] || parts.items[1][0] != '/')
        bad_value("-v", value, form);

    const char *mode = parts.count == 3 ? parts.items[2] : "rw";
    for (enum mount_kind kind = 0; kind < ARRAY_SIZE(modes); kind++) {
        if (strcmp(mode, modes[kind]) == 0) {
            show(options, "-v", kind, parts.items[0]);
            options->mounts[options->mount_count - 1].guest = parts.items[1];
            return;
        }
    }
    bad_value("-v", value, form);
}

static void take_tmpfs(struct options *options, const char *value)
{
    struct strings parts = text_split(value, ':');
    struct mount_option mount = {.flag = "--tmpfs", .kind = MOUNT_TMPFS, .guest = parts.items[0]};
    const char *size = parts.count == 2 ? text_after(parts.items[1], "size=") : NULL;
    if (value[0] != '/' || (parts.count > 1 && !(size && parse_size(size, &mount.size))))
        bad_value("--tmpfs", value, "an absolute PATH[:size=N], such as /scratch:size=64m");
    APPEND(options->mounts, options->mount_count, mount);
}

static void take_hide(struct options *options, const char *value)
{
    strings_add(&options->hidden, value);
}

static void take_rootfs(struct options *options, const char *value)
{
    options->rootfs = value;
}

static void take_variable(struct options *options, const char *value)
{
    if (!variables_add(&options->variables, value))
        bad_value("an environment variable", value, "NAME or NAME=VALUE");
}

static void take_variable_file(struct options *options, const char *value)
{
    strings_add(&options->variable_files, value);
}

static void take_workdir(struct options *options, const char *value)
{
    options->workdir = value;
}

static void take_user(struct options *options, const char *value)
{
    struct strings parts = text_split(value, ':');
    uint64_t uid = 0;
    uint64_t gid = 0;
    options->has_uid = true;
    options->has_gid = parts.count == 2;
    if (parts.count > 2 || !parse_number(parts.items[0], ID_MAX, &uid) ||
        (options->has_gid && !parse_number(parts.items[1], ID_MAX, &gid)))
        bad_value("-u", value, "numbers, UID[:GID], such as 0 or 1000:1000");
    options->uid = (uint32_t)uid;
    options->gid = (uint32_t)gid;
}

static void take_hostname(struct options *options, const char *value)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_";
    if (strlen(value) > HOSTNAME_BYTES_MAX || value[strspn(value, allowed)])
        bad_value("--hostname", value, "at most 64 letters, digits, dots, dashes and underscores");
    options->hostname = value;
}

static bool parse_limit(const char *text, uint64_t *out)
{
    *out = LINUX_RLIM_INFINITY;
    return strcmp(text, "-1") == 0 || strcmp(text, "unlimited") == 0 ||
           parse_number(text, UINT64_MAX, out);
}

static void take_ulimit(struct options *options, const char *value)
{
    static const char *const names[LINUX_RLIM_NLIMITS] = {
        "cpu=",     "fsize=", "data=",  "stack=",      "core=",     "rss=",  "nproc=",  "nofile=",
        "memlock=", "as=",    "locks=", "sigpending=", "msgqueue=", "nice=", "rtprio=", "rttime=",
    };
    for (int resource = 0; resource < LINUX_RLIM_NLIMITS; resource++) {
        const char *numbers = text_after(value, names[resource]);
        if (!numbers)
            continue;
        struct strings parts = text_split(numbers, ':');
        struct limit_option limit = {.resource = resource};
        if (parts.count > 2 || !parse_limit(parts.items[0], &limit.value.soft) ||
            !parse_limit(parts.items[parts.count - 1], &limit.value.hard) ||
            limit.value.soft > limit.value.hard)
            break;
        APPEND(options->limits, options->limit_count, limit);
        return;
    }
    bad_value("--ulimit", value, "NAME=SOFT[:HARD] with SOFT at most HARD, such as nofile=256:512");
}

static void take_preserved_fds(struct options *options, const char *value)
{
    uint64_t count = 0;
    if (!parse_number(value, GUEST_FDS_MAX - STANDARD_FDS, &count))
        bad_value("--preserve-fds", value,
                  text_format("a count of at most %d", GUEST_FDS_MAX - STANDARD_FDS));
    options->preserved_fds = (uint32_t)count;
}

static void take_timeout(struct options *options, const char *value)
{
    if (!parse_duration(value, &options->timeout_ns))
        bad_value("--timeout", value, "a time above zero, such as 500ms, 30s, 5m or 1.5h");
    options->timeout = value;
}

static void take_disk(struct options *options, const char *value)
{
    if (!parse_size(value, &options->disk_bytes))
        bad_value("--disk", value, "a size above zero, such as 512m or 2GiB");
}

static void take_platform(struct options *options, const char *value)
{
    if (strcmp(value, "seccomp") == 0)
        options->platform = PLATFORM_CHOICE_SECCOMP;
    else if (strcmp(value, "ptrace") == 0)
        options->platform = PLATFORM_CHOICE_PTRACE;
    else
        bad_value("--platform", value, "seccomp or ptrace");
}

#define SWITCH(field) .switch_offset = offsetof(struct options, field)
static const struct flag flags[] = {
    {"read", .take = take_read},
    {"write", .take = take_write},
    {"cow", .take = take_cow},
    {"hide", .take = take_hide},
    {"no-project", SWITCH(no_project)},
    {"volume", 'v', .take = take_volume},
    {"tmpfs", .take = take_tmpfs},
    {"rootfs", .take = take_rootfs},
    {"read-only", SWITCH(read_only)},
    {"env", 'e', .take = take_variable},
    {"env-file", .take = take_variable_file},
    {"workdir", 'w', .take = take_workdir},
    {"user", 'u', .take = take_user},
    {"hostname", .take = take_hostname},
    {"ulimit", .take = take_ulimit},
    {"preserve-fds", .take = take_preserved_fds},
    {"interactive", .letter = 'i'},
    {"tty", 't', SWITCH(tty)},
    {"network", .take = take_network},
    {"allow", .take = take_allow},
    {"deny", .take = take_deny},
    {"publish", 'p', .take = take_publish},
    {"socket", .take = take_socket},
    {"secret", .take = take_secret},
    {"timeout", .take = take_timeout},
    {"disk", .take = take_disk},
    {"platform", .take = take_platform},
    {"strace", SWITCH(strace)},
    {"no-patch", SWITCH(no_patch)},
    {"quiet", 'q', SWITCH(quiet)},
    {"help", 'h', SWITCH(help)},
};

/* Finds "--name" or "-n". */
static const struct flag *find_flag(const char *typed)
{
    static const char *const planned[] = {
        "--cache",   "--cpu-time", "--memory",  "--pids-limit", "--cpus",
        "--io-rate", "--policy",   "--profile", "--name",       "--max-output",
        "--from",    "--audit",    "--report",
    };
    for (size_t i = 0; i < ARRAY_SIZE(flags); i++) {
        if (typed[1] == '-' ? strcmp(typed + 2, flags[i].name) == 0 : typed[1] == flags[i].letter)
            return &flags[i];
    }
    for (size_t i = 0; i < ARRAY_SIZE(planned); i++) {
        if (strcmp(typed, planned[i]) == 0)
            FAIL("%s is not built yet, so nothing was run; see `stockade run --help`", typed);
    }
    FAIL("unknown option %s; see `stockade run --help`", typed);
}

/* Applies a flag whose value is `attached`, or else the next word. Returns the words it used up. */
static size_t apply(struct options *options, const char *typed, const char *attached,
                    const char *next)
{
    const struct flag *flag = find_flag(typed);
    if (!flag->take) {
        if (attached)
            FAIL("%s takes no value; see `stockade run --help`", typed);
        if (flag->switch_offset)
            *((bool *)options + flag->switch_offset) = true;
        return 0;
    }
    const char *value = attached ? attached : next;
    if (!value || !*value)
        FAIL("%s needs a value; see `stockade run --help`", typed);
    flag->take(options, value);
    return attached ? 0 : 1;
}

static size_t parse_long(struct options *options, const char *word, const char *next)
{
    int length = (int)strcspn(word, "=");
    const char *attached = word[length] ? word + length + 1 : NULL;
    return apply(options, text_format("%.*s", length, word), attached, next);
}

/* Letters can share a word, and the last may have its value attached: -itu0. */
static size_t parse_letters(struct options *options, const char *word, const char *next)
{
    for (const char *letter = word + 1; *letter; letter++) {
        const char typed[] = {'-', *letter, '\0'};
        const char *rest = letter + 1 + (letter[1] == '=');
        if (find_flag(typed)->take)
            return apply(options, typed, letter[1] ? rest : NULL, next);
        apply(options, typed, NULL, NULL);
    }
    return 0;
}

void options_parse(const char *const *words, struct options *options)
{
    while (*words && words[0][0] == '-' && words[0][1]) {
        const char *word = *words++;
        if (strcmp(word, "--") == 0)
            break;
        words += (word[1] == '-' ? parse_long : parse_letters)(options, word, *words);
    }
    options->command = words;
}
