/* Parses the "mounts" of config.json, with their options. */
#include <limits.h>
#include <string.h>
#include <sys/sysinfo.h>

#include "abi/fs.h"
#include "cli/oci/sections.h"
#include "cli/units.h"

#define OCTAL 8
#define PERCENT 100

static const struct {
    const char *name;
    uint32_t set, clear;
} flag_options[] = {
    /* A bind's flags cover all mounts below it, so the recursive forms mean the same. */
    {"ro", .set = LINUX_MS_RDONLY},
    {"rro", .set = LINUX_MS_RDONLY},
    {"rw", .clear = LINUX_MS_RDONLY},
    {"rrw", .clear = LINUX_MS_RDONLY},
    {"nosuid", .set = LINUX_MS_NOSUID},
    {"rnosuid", .set = LINUX_MS_NOSUID},
    {"suid", .clear = LINUX_MS_NOSUID},
    {"rsuid", .clear = LINUX_MS_NOSUID},
    {"nodev", .set = LINUX_MS_NODEV},
    {"rnodev", .set = LINUX_MS_NODEV},
    {"dev", .clear = LINUX_MS_NODEV},
    {"rdev", .clear = LINUX_MS_NODEV},
    {"noexec", .set = LINUX_MS_NOEXEC},
    {"rnoexec", .set = LINUX_MS_NOEXEC},
    {"exec", .clear = LINUX_MS_NOEXEC},
    {"rexec", .clear = LINUX_MS_NOEXEC},
    {"noatime", .set = LINUX_MS_NOATIME, .clear = LINUX_MS_RELATIME},
    {"atime", .clear = LINUX_MS_NOATIME},
    {"nodiratime", .set = LINUX_MS_NODIRATIME},
    {"diratime", .clear = LINUX_MS_NODIRATIME},
    {"relatime", .set = LINUX_MS_RELATIME, .clear = LINUX_MS_NOATIME},
    {"strictatime", .clear = LINUX_MS_RELATIME | LINUX_MS_NOATIME},
};

/* These change nothing, for a bind on Linux too; and the guest cannot mount on the host. */
static const char *const idle_options[] = {
    "defaults",      "async",      "sync",       "dirsync",     "iversion", "noiversion",
    "lazytime",      "nolazytime", "loud",       "silent",      "nomand",   "norelatime",
    "nostrictatime", "symfollow",  "private",    "rprivate",    "slave",    "rslave",
    "shared",        "rshared",    "unbindable", "runbindable",
};

static const char *const type_names[] = {
    [OCI_MOUNT_BIND] = "bind",     [OCI_MOUNT_TMPFS] = "tmpfs",   [OCI_MOUNT_PROC] = "proc",
    [OCI_MOUNT_SYSFS] = "sysfs",   [OCI_MOUNT_DEVPTS] = "devpts", [OCI_MOUNT_MQUEUE] = "mqueue",
    [OCI_MOUNT_CGROUP] = "cgroup",
};

struct strings mount_option_names(void)
{
    struct strings names = text_split("bind rbind tmpcopyup", ' ');
    for (size_t i = 0; i < ARRAY_SIZE(flag_options); i++)
        strings_add(&names, flag_options[i].name);
    for (size_t i = 0; i < ARRAY_SIZE(idle_options); i++)
        strings_add(&names, idle_options[i]);
    return names;
}

static bool take_flag(const char *option, struct oci_mount *mount)
{
    for (size_t i = 0; i < ARRAY_SIZE(flag_options); i++) {
        if (strcmp(option, flag_options[i].name) == 0) {
            mount->flags = (mount->flags & ~flag_options[i].clear) | flag_options[i].set;
            return true;
        }
    }
    return name_index(idle_options, ARRAY_SIZE(idle_options), option) >= 0;
}

static bool take_id(const char *text, uint32_t *id)
{
    uint64_t value = 0;
    if (!text || !parse_number(text, ID_MAX, &value))
        return false;
    *id = (uint32_t)value;
    return true;
}

static bool take_owner_or_mode(const char *option, struct oci_mount *mount)
{
    const char *mode = text_after(option, "mode=");
    if (!mode)
        return take_id(text_after(option, "uid="), &mount->uid) ||
               take_id(text_after(option, "gid="), &mount->gid);
    unsigned long value = strtoul(mode, NULL, OCTAL);
    mount->mode = (uint32_t)value;
    mount->has_mode = true;
    return *mode && !mode[strspn(mode, "01234567")] && value <= 07777;
}

static bool take_size(const char *text, uint64_t *bytes)
{
    if (!text)
        return false;
    size_t digits = strspn(text, "0123456789");
    if (strcmp(text + digits, "%") != 0)
        return strcmp(text, "0") == 0 || parse_size(text, bytes);
    uint64_t share = 0;
    struct sysinfo host = {0};
    if (!parse_number(text_format("%.*s", (int)digits, text), UINT16_MAX, &share) ||
        sysinfo(&host) < 0)
        return false;
    *bytes = (uint64_t)host.totalram * host.mem_unit / PERCENT * share;
    return true;
}

static bool take_option(const char *option, struct oci_mount *mount)
{
    if (take_flag(option, mount))
        return true;
    switch (mount->type) {
    case OCI_MOUNT_BIND:
        mount->is_recursive |= strcmp(option, "rbind") == 0;
        /* Linux ignores a filesystem's options here, and engines leave them in. */
        return strcmp(option, "bind") == 0 || strcmp(option, "rbind") == 0 ||
               text_after(option, "mode=") || text_after(option, "size=");
    case OCI_MOUNT_TMPFS:
        mount->copies_up |= strcmp(option, "tmpcopyup") == 0;
        return strcmp(option, "tmpcopyup") == 0 || take_owner_or_mode(option, mount) ||
               take_size(text_after(option, "size="), &mount->size);
    case OCI_MOUNT_DEVPTS:
        return strcmp(option, "newinstance") == 0 || strcmp(option, "ptmxmode=0666") == 0 ||
               strcmp(option, "ptmxmode=666") == 0 || take_owner_or_mode(option, mount);
    default:
        return false;
    }
}

static enum oci_mount_type parse_type(const struct field *item, const struct strings *options)
{
    const char *name = field_text(item, "type");
    if (name_index(options->items, options->count, "bind") >= 0 ||
        name_index(options->items, options->count, "rbind") >= 0)
        return OCI_MOUNT_BIND;
    if (name && strcmp(name, "cgroup2") == 0)
        return OCI_MOUNT_CGROUP;
    int type = name ? name_index(type_names, ARRAY_SIZE(type_names), name) : -1;
    if (type < 0)
        field_fail(item, "the type \"%s\" is not supported; mount it on the host and bind it",
                   name ? name : "");
    return (enum oci_mount_type)MAX(type, 0);
}

static struct oci_mount parse_mount(const struct field *item, const char *bundle)
{
    struct strings options = field_texts(item, "options");
    struct oci_mount mount = {
        .destination = path_absolute("/", field_needed_text(item, "destination")),
        .type = parse_type(item, &options),
        .flags = LINUX_MS_RELATIME,
    };
    if (strcmp(mount.destination, "/") == 0 || strlen(mount.destination) >= PATH_MAX)
        field_fail(item, "its destination is the root directory, or is too long");
    if (mount.type == OCI_MOUNT_BIND) {
        const char *source = field_needed_text(item, "source");
        mount.source = source[0] == '/' ? source : text_format("%s/%s", bundle, source);
    }
    for (size_t i = 0; i < options.count; i++) {
        if (!take_option(options.items[i], &mount))
            field_fail(item, "the option \"%s\" is not supported for a %s mount", options.items[i],
                       type_names[mount.type]);
    }
    field_refuse(item, "uidMappings", "make the id-mapped mount on the host and bind it");
    field_refuse(item, "gidMappings", "make the id-mapped mount on the host and bind it");
    return mount;
}

void parse_mounts(const struct field *mounts, const char *bundle, struct oci_config *config)
{
    if (field_count(mounts) > OCI_MOUNTS_MAX) {
        field_fail(mounts, "there are more than %d", OCI_MOUNTS_MAX);
        return;
    }
    for (size_t i = 0; i < field_count(mounts); i++) {
        struct field item = field_item(mounts, i);
        APPEND(config->mounts, config->mount_count, parse_mount(&item, bundle));
    }
}
