/* Words a container's configuration for the sentry and the gofer. */
#include "cli/oci/policy.h"

#include <string.h>
#include <unistd.h>

#include "abi/fs.h"
#include "gofer/policy.h"

static uint32_t add_tree(struct policy *policy, const char *path, bool is_read_only)
{
    const char *host = realpath(path, NULL);
    if (!host)
        FAIL("cannot mount \"%s\": %s", path, error_text(errno));
    if (policy->tree_paths.count == GOFER_TREES_MAX)
        FAIL("a container can have at most %d bind mounts", GOFER_TREES_MAX - 1);
    strings_add(&policy->gofer_words, is_read_only ? GOFER_READ : GOFER_WRITE);
    strings_add(&policy->gofer_words, host);
    strings_add(&policy->tree_paths, host);
    strings_add(&policy->tree_flags, "the engine");
    return (uint32_t)policy->tree_paths.count - 1;
}

static void add_entry(struct policy *policy, struct mount_config entry)
{
    APPEND(policy->mounts, policy->sandbox.mount_count, entry);
    policy->sandbox.mounts = policy->mounts;
}

static void add_bind(struct policy *policy, const char *source, const char *path, bool is_read_only)
{
    add_entry(policy,
              (struct mount_config){.kind = is_read_only ? MOUNT_HOST_READ : MOUNT_HOST_WRITE,
                                    .path = path,
                                    .tree = add_tree(policy, source, is_read_only)});
}

static void add_mount(struct policy *policy, const struct oci_mount *mount)
{
    struct mount_config entry = {
        .path = mount->destination,
        .mode = mount->has_mode ? mount->mode : 01777,
        .uid = mount->uid,
        .gid = mount->gid,
        .size = mount->size,
        .read_only = mount->flags & LINUX_MS_RDONLY,
    };
    switch (mount->type) {
    case OCI_MOUNT_BIND:
        add_bind(policy, mount->source, entry.path, entry.read_only);
        return;
    case OCI_MOUNT_TMPFS:
        entry.kind = strcmp(entry.path, "/dev") == 0 ? MOUNT_DEV : MOUNT_TMPFS;
        break;
    case OCI_MOUNT_PROC:
        entry.kind = MOUNT_PROC;
        break;
    case OCI_MOUNT_SYSFS:
        entry.kind = MOUNT_SYS;
        break;
    default:
        return; /* /dev comes with pts and mqueue. */
    }
    add_entry(policy, entry);
}

void oci_make_policy(const struct oci_config *config, struct policy *policy)
{
    static char hostname[HOSTNAME_BYTES_MAX + 1];
    gethostname(hostname, sizeof(hostname) - 1);
    struct sandbox_config *sandbox = &policy->sandbox;
    sandbox->hostname = hostname;
    sandbox->has_egress = true;

    add_bind(policy, config->root, "/", config->root_is_read_only);
    for (size_t i = 0; i < config->mount_count; i++)
        add_mount(policy, &config->mounts[i]);
    add_entry(policy, (struct mount_config){.kind = MOUNT_MAKE_DIRECTORY,
                                            .path = path_absolute("/", config->process.cwd),
                                            .mode = 0755});
}
