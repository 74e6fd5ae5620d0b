/* A bundle's config.json, parsed and checked. What Stockade cannot honour has been refused by the
 * time that one of these exists. Nothing here has looked at a file. */
#pragma once

#include "cli/limits/cgroup.h"
#include "cli/text.h"
#include "sentry/control.h"

#define OCI_VERSION "1.1.0"
#define OCI_MOUNTS_MAX 1024
#define OCI_ID_RANGES_MAX 340 /* the host kernel's limit */

struct json_object;

struct oci_process {
    struct strings args, env;
    const char *cwd;
    uint32_t uid, gid, umask;
    uint32_t *groups;
    size_t group_count;
    struct capability_sets capabilities;
    struct linux_rlimit rlimits[LINUX_RLIM_NLIMITS];
    uint32_t given_rlimits; /* a bit for each; the others are the runtime's own */
    int32_t oom_score_adj;
    uint16_t rows, columns; /* 0 if not given */
    bool has_capabilities, has_oom_score_adj, no_new_privileges, terminal;
};

enum oci_mount_type {
    OCI_MOUNT_BIND,
    OCI_MOUNT_TMPFS,
    OCI_MOUNT_PROC,
    OCI_MOUNT_SYSFS,
    OCI_MOUNT_DEVPTS,
    OCI_MOUNT_MQUEUE,
    OCI_MOUNT_CGROUP,
};

struct oci_mount {
    enum oci_mount_type type;
    const char *destination; /* absolute and plain, but it may lead through the image's links */
    const char *source;      /* of a bind: an absolute host path */
    uint32_t flags;          /* LINUX_MS_RDONLY, NOSUID, NODEV, NOEXEC and the atime flags */
    uint32_t mode, uid, gid; /* of a tmpfs's root, or of devpts's terminals */
    uint64_t size;           /* of a tmpfs; 0 if not given */
    bool has_mode;           /* without one, a tmpfs takes the mode of what it covers, or 01777 */
    bool is_recursive;       /* rbind */
    bool copies_up;          /* a tmpfs that starts with a copy of what it covers */
};

enum oci_namespace_kind {
    OCI_NS_USER,
    OCI_NS_NETWORK,
    OCI_NS_IPC,
    OCI_NS_UTS,
    OCI_NS_CGROUP,
    OCI_NS_MOUNT,
    OCI_NS_PID,
    OCI_NS_KINDS,
};

struct oci_namespace {
    bool is_listed;   /* if not, the runtime's own is kept */
    const char *path; /* to join; NULL to create one */
};

struct oci_id_range {
    uint32_t container, host, size;
};

struct oci_id_map {
    struct oci_id_range *ranges;
    size_t count;
};

enum oci_hook_stage {
    OCI_HOOK_PRESTART,
    OCI_HOOK_CREATE_RUNTIME,
    OCI_HOOK_CREATE_CONTAINER,
    OCI_HOOK_START_CONTAINER,
    OCI_HOOK_POSTSTART,
    OCI_HOOK_POSTSTOP,
    OCI_HOOK_STAGES,
};

struct oci_hook {
    const char *path;
    struct strings args, env; /* `args` has at least one item */
    uint32_t timeout_s;       /* 0 for none */
};

struct oci_hooks {
    struct oci_hook *items;
    size_t count;
};

struct oci_pair {
    const char *key, *value;
};

struct oci_pairs {
    struct oci_pair *items;
    size_t count;
};

struct oci_resources {
    struct cgroup_resources common;
    /* Further files of the cgroup, and a line to write to each. */
    struct oci_pairs v1_files, v2_files;
    bool needs_v2; /* because of "unified" */
};

struct oci_config {
    struct oci_process process;
    const char *root; /* an absolute host path */
    bool root_is_read_only;
    const char *hostname, *domainname; /* NULL if not given */
    struct oci_mount *mounts;          /* in the order of mounting */
    size_t mount_count;
    struct strings masked_paths, read_only_paths;
    struct oci_namespace namespaces[OCI_NS_KINDS];
    struct oci_id_map uid_map, gid_map;
    const char *cgroups_path; /* NULL if not given */
    struct oci_resources resources;
    struct oci_hooks hooks[OCI_HOOK_STAGES];
    struct oci_pairs sysctls; /* with dots in their names */
    struct oci_pairs annotations;
    struct json_object *seccomp; /* linux.seccomp as it is, or NULL */
};

/* Each parses `length` bytes of JSON into a zeroed struct, and returns NULL or what is wrong.
 * Relative paths start at the absolute path `bundle`. */
MUST_CHECK const char *oci_config_parse(const char *text, size_t length, const char *bundle,
                                        struct oci_config *config);
MUST_CHECK const char *oci_process_parse(const char *text, size_t length,
                                         struct oci_process *process);
MUST_CHECK const char *oci_resources_parse(const char *text, size_t length,
                                           struct oci_resources *resources);

/* Turns a sysctl's name into its path below /proc/sys, or back. */
void oci_swap_separators(char *name);
