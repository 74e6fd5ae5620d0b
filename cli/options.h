/* A sandbox's options, checked for form. Flags, policy files, profiles and stored sandboxes all
 * fill this one struct, and the policy gives it its meaning. */
#pragma once

#include "cli/network_options.h"
#include "sentry/control.h"

#define HOSTNAME_BYTES_MAX 64
#define STORED_NAME_BYTES_MAX 64

struct mount_option {
    const char *flag;
    enum mount_kind kind;
    const char *host;  /* NULL for a tmpfs */
    const char *guest; /* NULL for the same place */
    uint64_t size;
};

struct limit_option {
    int resource;
    struct linux_rlimit value;
};

struct cache_option {
    const char *name;
    const char *guest; /* absolute */
    bool is_cow;
};

/* Zeroed, with a command, they give the default policy. 0 and NULL mean "not given". */
struct options {
    const char *const *command; /* NULL-terminated */
    const char *name;           /* --name, or the NAME of start, exec and update */
    const char *from, *from_tag;
    const char *project; /* a real path, which stands for the current directory */
    struct mount_option *mounts;
    size_t mount_count;
    struct cache_option *caches;
    size_t cache_count;
    struct limit_option *limits;
    size_t limit_count;
    struct strings hidden;
    struct strings variables;     /* NAME=VALUE */
    struct strings own_variables; /* the names of those whose values are the user's own */
    struct strings variable_files;
    struct network_options network;
    const char *rootfs, *workdir, *hostname;
    bool has_uid, has_gid;
    uint32_t uid, gid;
    uint32_t preserved_fds;
    const char *timeout; /* as it was typed */
    uint64_t timeout_ns, cpu_time_ns, idle_timeout_ns;
    uint64_t memory_bytes, disk_bytes, max_output_bytes;
    uint64_t io_rate_bytes; /* in a second */
    uint64_t milli_cpus;    /* 500 is half a CPU */
    uint64_t pids_limit;
    const char *audit, *report;
    enum platform_choice platform;
    const char *policy_file, *profile; /* options_parse has applied them */
    struct strings unset;              /* names of flags, for options_overlay */
    bool write_project;                /* but not the files in it that the host later executes */
    bool no_project, read_only, tty, detach, strace, no_patch, quiet, explain, schema, help;
};

/* The commands that take these options. */
enum options_use {
    FOR_RUN = 1,
    FOR_START = 2,
    FOR_EXEC = 4,
    FOR_UPDATE = 8,
    FOR_POLICY = 16,
};

/* Parses the NULL-terminated words after the command's name into zeroed `options`, over the policy
 * file and the profile that they name. For start, exec and update, it requires the sandbox's name.
 * `command` may be empty. --help prints the command's help, and ends the process as bad usage does.
 */
void options_parse_for(enum options_use use, const char *const *words, struct options *options);

/* Whether `text` can name a sandbox, a snapshot or a cache. Such a name is a safe file name. */
bool is_stored_name(const char *text);
#define STORED_NAME_FORM                                                                           \
    "at most 64 letters, digits, \"_\", \".\" and \"-\", the first a letter or digit"

/* policy/layers.c. Lays `top` over `base`, in place. A single value replaces the one below, and a
 * list adds to it; "--network none" drops what was allowed, and --unset all of one flag. */
void options_overlay(struct options *base, const struct options *top);

/* policy/file.c. What a stored sandbox keeps of `options`, as the text of a policy file: its paths
 * are absolute, and it has no value of a secret or of the user's own variables. The command, and
 * what concerns one run only (--name, --from, --report, -t and the like), are left out. Call it
 * after policy_make, which refuses a secret's value in another variable. */
const char *options_store(const struct options *options);
/* Fills zeroed `options` from such a text. Returns NULL, or what is wrong and where. */
MUST_CHECK const char *options_load(const char *text, size_t length, struct options *options);
