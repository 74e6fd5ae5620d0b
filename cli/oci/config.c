/* Parses config.json: its top, the hooks and the "linux" section. */
#include "cli/oci/config.h"

#include <string.h>

#include "cli/oci/sections.h"
#include "cli/options.h"

const char *const namespace_names[OCI_NS_KINDS] = {
    [OCI_NS_USER] = "user", [OCI_NS_NETWORK] = "network", [OCI_NS_IPC] = "ipc",
    [OCI_NS_UTS] = "uts",   [OCI_NS_CGROUP] = "cgroup",   [OCI_NS_MOUNT] = "mount",
    [OCI_NS_PID] = "pid",
};

const char *const hook_names[OCI_HOOK_STAGES] = {
    [OCI_HOOK_PRESTART] = "prestart",
    [OCI_HOOK_CREATE_RUNTIME] = "createRuntime",
    [OCI_HOOK_CREATE_CONTAINER] = "createContainer",
    [OCI_HOOK_START_CONTAINER] = "startContainer",
    [OCI_HOOK_POSTSTART] = "poststart",
    [OCI_HOOK_POSTSTOP] = "poststop",
};

void pairs_add(struct oci_pairs *pairs, const char *key, const char *value)
{
    APPEND(pairs->items, pairs->count, (struct oci_pair){key, value});
}

struct oci_pairs parse_pairs(const struct field *object, const char *key)
{
    struct field field = field_get(object, key);
    struct oci_pairs pairs = {0};
    struct strings keys = field_keys(&field);
    for (size_t i = 0; i < keys.count; i++) {
        const char *value = field_text(&field, keys.items[i]);
        pairs_add(&pairs, keys.items[i], value ? value : "");
    }
    return pairs;
}

static void parse_hooks(const struct field *list, struct oci_hooks *hooks)
{
    for (size_t i = 0; i < field_count(list); i++) {
        struct field item = field_item(list, i);
        struct oci_hook hook = {
            .path = field_absolute_path(&item, "path"),
            .args = field_texts(&item, "args"),
            .env = field_texts(&item, "env"),
            .timeout_s = (uint32_t)field_integer(&item, "timeout", 1, INT32_MAX),
        };
        if (!hook.args.count)
            strings_add(&hook.args, hook.path);
        APPEND(hooks->items, hooks->count, hook);
    }
}

static void parse_namespace(const struct field *item, struct oci_config *config)
{
    const char *type = field_needed_text(item, "type");
    const char *path = field_optional_text(item, "path") ? field_absolute_path(item, "path") : NULL;
    int kind = name_index(namespace_names, OCI_NS_KINDS, type);
    if (strcmp(type, "time") == 0 && !path)
        return; /* With no offsets, a new one shows the same clocks. */
    if (kind < 0)
        field_fail(item, "the namespace \"%s\" is not supported", type);
    else if (config->namespaces[kind].is_listed)
        field_fail(item, "the namespace \"%s\" is listed twice", type);
    else if (kind == OCI_NS_MOUNT && path)
        field_fail(item, "a mount namespace cannot be joined");
    else
        config->namespaces[kind] = (struct oci_namespace){.is_listed = true, .path = path};
}

static void parse_id_map(const struct field *section, const char *key,
                         const struct oci_namespace *user, struct oci_id_map *map)
{
    struct field list = field_get(section, key);
    for (size_t i = 0; i < field_count(&list); i++) {
        struct field item = field_item(&list, i);
        struct oci_id_range range = {
            .container = (uint32_t)field_unsigned(&item, "containerID", ID_MAX),
            .host = (uint32_t)field_unsigned(&item, "hostID", ID_MAX),
            .size = (uint32_t)field_unsigned(&item, "size", UINT32_MAX),
        };
        APPEND(map->ranges, map->count, range);
    }
    if (map->count > OCI_ID_RANGES_MAX)
        field_fail(&list, "it has more than %d ranges", OCI_ID_RANGES_MAX);
    else if (map->count && !user->is_listed)
        field_fail(&list, "it needs a user namespace");
    else if (!map->count && user->is_listed && !user->path)
        field_fail(&list, "a new user namespace needs it");
}

/* The devices that every container has may be listed. The guest can reach no other. */
static void check_devices(const struct field *section)
{
    static const char *const standard[] = {
        "/dev/null c 1:3",    "/dev/zero c 1:5", "/dev/full c 1:7", "/dev/random c 1:8",
        "/dev/urandom c 1:9", "/dev/tty c 5:0",  "/dev/ptmx c 5:2",
    };
    struct field list = field_get(section, "devices");
    for (size_t i = 0; i < field_count(&list); i++) {
        struct field item = field_item(&list, i);
        const char *path = field_absolute_path(&item, "path");
        const char *device = text_format("%s %s %u:%u", path, field_needed_text(&item, "type"),
                                         (unsigned)field_unsigned(&item, "major", UINT32_MAX),
                                         (unsigned)field_unsigned(&item, "minor", UINT32_MAX));
        if (name_index(standard, ARRAY_SIZE(standard), device) < 0)
            field_fail(&item,
                       "the device \"%s\" is not supported: a sandbox gets none of the host's; "
                       "leave out --device and --privileged",
                       path);
    }
}

static struct strings parse_paths(const struct field *section, const char *key)
{
    struct field list = field_get(section, key);
    struct strings paths = {0};
    for (size_t i = 0; i < field_count(&list); i++) {
        struct field item = field_item(&list, i);
        strings_add(&paths, path_absolute("/", field_absolute_path(&item, NULL)));
    }
    return paths;
}

/* A name has dots between its parts, or slashes; then a dot is part of a name, as in "eth0.1". */
static void parse_sysctls(const struct field *section, struct oci_config *config)
{
    struct field field = field_get(section, "sysctl");
    config->sysctls = parse_pairs(section, "sysctl");
    for (size_t i = 0; i < config->sysctls.count; i++) {
        char *name = text_format("%s", config->sysctls.items[i].key);
        if (name[strcspn(name, "./")] == '/')
            oci_swap_separators(name);
        config->sysctls.items[i].key = name;
        if (strstr(name, "//") || strstr(name, ".."))
            field_fail(&field, "\"%s\" is not the name of a setting", name);
        if (text_after(name, "net.") && !config->namespaces[OCI_NS_NETWORK].is_listed)
            field_fail(&field, "\"%s\" is not allowed in the host's network namespace", name);
    }
}

void oci_swap_separators(char *name)
{
    for (; *name; name++) {
        if (*name == '.' || *name == '/')
            *name = *name == '.' ? '/' : '.';
    }
}

static void check_unsupported(const struct field *section)
{
    static const char *const propagations[] = {"shared",  "slave",  "private",  "unbindable",
                                               "rshared", "rslave", "rprivate", "runbindable"};
    struct field field = field_get(section, "rootfsPropagation");
    const char *propagation = field_optional_text(&field, NULL);
    if (propagation && name_index(propagations, ARRAY_SIZE(propagations), propagation) < 0)
        field_fail(&field, "\"%s\" is not a kind of propagation", propagation);

    struct field personality = field_get(section, "personality");
    const char *domain = field_text(&personality, "domain");
    if (domain && strcmp(domain, "LINUX") != 0)
        field_fail(&personality, "only the domain LINUX is supported");
    field_refuse(&personality, "flags", "the specification defines none");
    field_refuse(section, "intelRdt", "Stockade does not use resctrl");
    field_refuse(section, "memoryPolicy", "use resources.cpu.mems");
    field_refuse(section, "netDevices", "move the device into the network namespace in a hook");
    field_refuse(section, "timeOffsets", "the guest reads the host's clocks");
    check_devices(section);
}

static void parse_linux(const struct field *section, struct oci_config *config)
{
    struct field namespaces = field_get(section, "namespaces");
    for (size_t i = 0; i < field_count(&namespaces); i++) {
        struct field item = field_item(&namespaces, i);
        parse_namespace(&item, config);
    }
    parse_id_map(section, "uidMappings", &config->namespaces[OCI_NS_USER], &config->uid_map);
    parse_id_map(section, "gidMappings", &config->namespaces[OCI_NS_USER], &config->gid_map);
    parse_sysctls(section, config);
    config->masked_paths = parse_paths(section, "maskedPaths");
    config->read_only_paths = parse_paths(section, "readonlyPaths");
    config->cgroups_path = field_optional_text(section, "cgroupsPath");
    config->seccomp = field_get(section, "seccomp").json;
    struct field resources = field_get(section, "resources");
    parse_resources(&resources, &config->resources);
    check_unsupported(section);
}

static const char *parse_uts_name(const struct field *top, const char *key,
                                  const struct oci_config *config)
{
    struct field field = field_get(top, key);
    const char *name = field_optional_text(&field, NULL);
    if (name && strlen(name) > HOSTNAME_BYTES_MAX)
        field_fail(&field, "it has more than %d bytes", HOSTNAME_BYTES_MAX);
    if (name && !config->namespaces[OCI_NS_UTS].is_listed)
        field_fail(&field, "it cannot be set without a private UTS namespace");
    return name;
}

const char *oci_config_parse(const char *text, size_t length, const char *bundle,
                             struct oci_config *config)
{
    const char *fault = NULL;
    struct field top = field_parse(text, length, &fault);
    struct field version = field_get(&top, "ociVersion");
    if (!text_after(field_needed_text(&version, NULL), "1."))
        field_fail(&version, "only version 1 is supported");
    field_refuse(&top, "vm", "Stockade runs no virtual machine");

    struct field root = field_get(&top, "root");
    const char *path = field_needed_text(&root, "path");
    config->root = path[0] == '/' ? path : text_format("%s/%s", bundle, path);
    config->root_is_read_only = field_flag(&root, "readonly");

    struct field process = field_get(&top, "process");
    parse_process(&process, &config->process);
    struct field mounts = field_get(&top, "mounts");
    parse_mounts(&mounts, bundle, config);
    struct field section = field_get(&top, "linux");
    parse_linux(&section, config);
    config->hostname = parse_uts_name(&top, "hostname", config);
    config->domainname = parse_uts_name(&top, "domainname", config);
    config->annotations = parse_pairs(&top, "annotations");

    struct field hooks = field_get(&top, "hooks");
    for (size_t stage = 0; stage < OCI_HOOK_STAGES; stage++) {
        struct field list = field_get(&hooks, hook_names[stage]);
        parse_hooks(&list, &config->hooks[stage]);
    }
    return fault;
}
