/* The options of `stockade run`, checked for form. The policy gives them their meaning. */
#pragma once

#include "cli/network_options.h"
#include "sentry/control.h"

#define HOSTNAME_BYTES_MAX 64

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

/* Zeroed, with a command, they give the default policy. */
struct options {
    const char *const *command; /* NULL-terminated */
    struct mount_option *mounts;
    size_t mount_count;
    struct limit_option *limits;
    size_t limit_count;
    struct strings hidden;
    struct strings variables; /* NAME=VALUE */
    struct strings variable_files;
    struct network_options network;
    const char *rootfs, *workdir, *hostname;
    bool has_uid, has_gid;
    uint32_t uid, gid;
    uint32_t preserved_fds;
    const char *timeout; /* as it was typed */
    uint64_t timeout_ns;
    uint64_t disk_bytes; /* 0 for the default */
    enum platform_choice platform;
    bool no_project, read_only, tty, strace, no_patch, quiet, help;
};

/* Parses the NULL-terminated words after "run", which may hold no command. Bad usage ends the
 * process. */
void options_parse(const char *const *words, struct options *options);
_Noreturn void bad_value(const char *flag, const char *value, const char *expected);
