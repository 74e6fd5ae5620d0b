/* Parses the "process" of config.json, which is also the file that `exec --process` takes. */
#include <string.h>

#include "cli/oci/sections.h"

#define DEFAULT_UMASK 022
#define OOM_SCORE_ADJ_MAX 1000

const char *const capability_names[LINUX_CAP_LAST_CAP + 1] = {
    "CAP_CHOWN",
    "CAP_DAC_OVERRIDE",
    "CAP_DAC_READ_SEARCH",
    "CAP_FOWNER",
    "CAP_FSETID",
    "CAP_KILL",
    "CAP_SETGID",
    "CAP_SETUID",
    "CAP_SETPCAP",
    "CAP_LINUX_IMMUTABLE",
    "CAP_NET_BIND_SERVICE",
    "CAP_NET_BROADCAST",
    "CAP_NET_ADMIN",
    "CAP_NET_RAW",
    "CAP_IPC_LOCK",
    "CAP_IPC_OWNER",
    "CAP_SYS_MODULE",
    "CAP_SYS_RAWIO",
    "CAP_SYS_CHROOT",
    "CAP_SYS_PTRACE",
    "CAP_SYS_PACCT",
    "CAP_SYS_ADMIN",
    "CAP_SYS_BOOT",
    "CAP_SYS_NICE",
    "CAP_SYS_RESOURCE",
    "CAP_SYS_TIME",
    "CAP_SYS_TTY_CONFIG",
    "CAP_MKNOD",
    "CAP_LEASE",
    "CAP_AUDIT_WRITE",
    "CAP_AUDIT_CONTROL",
    "CAP_SETFCAP",
    "CAP_MAC_OVERRIDE",
    "CAP_MAC_ADMIN",
    "CAP_SYSLOG",
    "CAP_WAKE_ALARM",
    "CAP_BLOCK_SUSPEND",
    "CAP_AUDIT_READ",
    "CAP_PERFMON",
    "CAP_BPF",
    "CAP_CHECKPOINT_RESTORE",
};

static const char *const rlimit_names[LINUX_RLIM_NLIMITS] = {
    "RLIMIT_CPU",      "RLIMIT_FSIZE", "RLIMIT_DATA",   "RLIMIT_STACK",
    "RLIMIT_CORE",     "RLIMIT_RSS",   "RLIMIT_NPROC",  "RLIMIT_NOFILE",
    "RLIMIT_MEMLOCK",  "RLIMIT_AS",    "RLIMIT_LOCKS",  "RLIMIT_SIGPENDING",
    "RLIMIT_MSGQUEUE", "RLIMIT_NICE",  "RLIMIT_RTPRIO", "RLIMIT_RTTIME",
};

/* The specification wants no error for a name that is not known. It grants nothing. */
static uint64_t parse_capability_set(const struct field *sets, const char *key)
{
    struct strings names = field_texts(sets, key);
    uint64_t mask = 0;
    for (size_t i = 0; i < names.count; i++) {
        int number = name_index(capability_names, ARRAY_SIZE(capability_names), names.items[i]);
        if (number >= 0)
            mask |= UINT64_C(1) << number;
    }
    return mask;
}

static struct capability_sets parse_capabilities(const struct field *process)
{
    struct field field = field_get(process, "capabilities");
    struct capability_sets sets = {
        .bounding = parse_capability_set(&field, "bounding"),
        .effective = parse_capability_set(&field, "effective"),
        .permitted = parse_capability_set(&field, "permitted"),
        .inheritable = parse_capability_set(&field, "inheritable"),
        .ambient = parse_capability_set(&field, "ambient"),
    };
    if (sets.effective & ~sets.permitted)
        field_fail(&field, "each effective capability must also be permitted");
    sets.ambient &= sets.permitted & sets.inheritable; /* Linux raises no other. */
    return sets;
}

static void parse_rlimits(const struct field *field, struct oci_process *process)
{
    struct field list = field_get(field, "rlimits");
    for (size_t i = 0; i < field_count(&list); i++) {
        struct field item = field_item(&list, i);
        const char *type = field_needed_text(&item, "type");
        int resource = name_index(rlimit_names, ARRAY_SIZE(rlimit_names), type);
        if (resource < 0 || process->given_rlimits >> resource & 1) {
            field_fail(&item, "\"%s\" is not a resource limit, or is listed twice", type);
            return;
        }
        uint64_t soft = field_unsigned(&item, "soft", UINT64_MAX);
        uint64_t hard = field_unsigned(&item, "hard", UINT64_MAX);
        if (soft > hard)
            field_fail(&item, "the soft limit is above the hard one");
        process->rlimits[resource] = (struct linux_rlimit){soft, hard};
        process->given_rlimits |= 1U << resource;
    }
}

static void parse_user(const struct field *field, struct oci_process *process)
{
    struct field user = field_get(field, "user");
    process->uid = (uint32_t)field_unsigned(&user, "uid", ID_MAX);
    process->gid = (uint32_t)field_unsigned(&user, "gid", ID_MAX);
    process->umask =
        field_has(&user, "umask") ? (uint32_t)field_unsigned(&user, "umask", 0777) : DEFAULT_UMASK;
    struct field groups = field_get(&user, "additionalGids");
    for (size_t i = 0; i < field_count(&groups); i++) {
        struct field item = field_item(&groups, i);
        APPEND(process->groups, process->group_count,
               (uint32_t)field_unsigned(&item, NULL, ID_MAX));
    }
}

/* The engines' stock profiles guard the host's /proc, /sys, mounts and processes, which a guest
 * cannot reach. Any other profile may forbid what only the host's kernel could. */
static void check_apparmor(const struct field *process)
{
    static const char *const stock[] = {"",
                                        "unconfined",
                                        "docker-default",
                                        "nerdctl-default",
                                        "crio-default",
                                        "cri-containerd.apparmor.d"};
    struct field field = field_get(process, "apparmorProfile");
    const char *name = field_text(&field, NULL);
    if (name && name_index(stock, ARRAY_SIZE(stock), name) < 0 &&
        !text_after(name, "containers-default-"))
        field_fail(&field, "the AppArmor profile \"%s\" cannot be applied inside a sandbox", name);
}

void parse_process(const struct field *field, struct oci_process *process)
{
    if (!field->json)
        field_fail(field, "it is missing");
    struct field args = field_get(field, "args");
    process->args = field_texts(&args, NULL);
    if (!process->args.count)
        field_fail(&args, "it must not be empty");
    struct field env = field_get(field, "env");
    process->env = field_texts(&env, NULL);
    for (size_t i = 0; i < process->env.count; i++) {
        if (process->env.items[i][0] == '=' || !strchr(process->env.items[i], '='))
            field_fail(&env, "item %zu must have the form NAME=VALUE", i);
    }
    process->cwd = field_absolute_path(field, "cwd");
    process->terminal = field_flag(field, "terminal");
    struct field size = field_get(field, "consoleSize");
    process->rows = (uint16_t)field_unsigned(&size, "height", UINT16_MAX);
    process->columns = (uint16_t)field_unsigned(&size, "width", UINT16_MAX);
    process->no_new_privileges = field_flag(field, "noNewPrivileges");
    process->has_oom_score_adj = field_has(field, "oomScoreAdj");
    process->oom_score_adj =
        (int32_t)field_integer(field, "oomScoreAdj", -OOM_SCORE_ADJ_MAX, OOM_SCORE_ADJ_MAX);
    process->has_capabilities = field_has(field, "capabilities");
    process->capabilities = parse_capabilities(field);
    parse_user(field, process);
    parse_rlimits(field, process);

    check_apparmor(field);
    field_refuse(field, "selinuxLabel", "use --security-opt label=disable");
    field_refuse(field, "scheduler", "use resources.cpu");
    field_refuse(field, "ioPriority", "use resources.blockIO");
    field_refuse(field, "execCPUAffinity", "use resources.cpu.cpus");
}

const char *oci_process_parse(const char *text, size_t length, struct oci_process *process)
{
    const char *fault = NULL;
    struct field top = field_parse(text, length, &fault);
    parse_process(&top, process);
    return fault;
}
