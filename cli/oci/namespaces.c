/* The container's namespaces on the host. In a user namespace the supervisor is the root user, as
 * are the gofer and egress, so the host's kernel does all the mapping of ids. */
#include "cli/oci/namespaces.h"

#include <fcntl.h>
#include <grp.h>
#include <net/if.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/host.h"
#include "cli/limits/kernel_files.h"
#include "cli/oci/helper.h"
#include "cli/oci/sections.h"

static const struct {
    int flag;
    const char *file;
} kinds[OCI_NS_KINDS] = {
    [OCI_NS_USER] = {CLONE_NEWUSER, "user"},       [OCI_NS_NETWORK] = {CLONE_NEWNET, "net"},
    [OCI_NS_IPC] = {CLONE_NEWIPC, "ipc"},          [OCI_NS_UTS] = {CLONE_NEWUTS, "uts"},
    [OCI_NS_CGROUP] = {CLONE_NEWCGROUP, "cgroup"},
};

static bool is_mapped(const struct oci_id_map *map, uint32_t id)
{
    for (size_t i = 0; i < map->count; i++) {
        if (id >= map->ranges[i].container && id - map->ranges[i].container < map->ranges[i].size)
            return true;
    }
    return map->count == 0;
}

void namespaces_check_user(const struct oci_config *config, const struct oci_process *process)
{
    if (!is_mapped(&config->uid_map, process->uid) || !is_mapped(&config->gid_map, process->gid))
        FAIL("the user %u:%u is not in the container's id mappings", process->uid, process->gid);
}

static bool is_own(enum oci_namespace_kind kind, const char *path)
{
    struct stat own, other;
    return stat(path_absolute("/proc/self/ns", kinds[kind].file), &own) == 0 &&
           stat(path, &other) == 0 && own.st_dev == other.st_dev && own.st_ino == other.st_ino;
}

void namespaces_check(const struct oci_config *config)
{
    if (geteuid() != 0 && !config->namespaces[OCI_NS_USER].is_listed)
        FAIL("rootless container requires user namespaces; see `stockade-oci spec --rootless`");
    if (!is_mapped(&config->uid_map, 0) || !is_mapped(&config->gid_map, 0))
        FAIL("the id mappings must include the container's root user and group");
    namespaces_check_user(config, &config->process);

    const char *network = config->namespaces[OCI_NS_NETWORK].path;
    for (size_t i = 0; i < config->sysctls.count && network; i++) {
        const char *name = config->sysctls.items[i].key;
        if (text_after(name, "net.") && is_own(OCI_NS_NETWORK, network))
            FAIL("the sysctl \"%s\" is not allowed in the host's network namespace", name);
    }
}

static void write_id_map(const struct oci_id_map *map, pid_t pid, bool of_groups)
{
    const char *directory = text_format("/proc/%d", pid);
    const char *file = of_groups ? "gid_map" : "uid_map";
    AUTO(buffer) struct buffer lines = {0};
    struct strings words = {0};
    strings_add(&words, of_groups ? "newgidmap" : "newuidmap");
    strings_add(&words, text_format("%d", pid));
    for (const struct oci_id_range *range = map->ranges; range < map->ranges + map->count;
         range++) {
        buffer_printf(&lines, "%u %u %u\n", range->container, range->host, range->size);
        strings_add(&words, text_format("%u", range->container));
        strings_add(&words, text_format("%u", range->host));
        strings_add(&words, text_format("%u", range->size));
    }
    /* An ordinary user may map their own group only on this condition. */
    if (of_groups && geteuid() != 0 && map->count == 1 && map->ranges[0].size == 1)
        kernel_file_write(directory, "setgroups", "deny");
    int err = kernel_file_write(directory, file, text_of(&lines));
    const char *failure = err < 0 ? error_text(err) : NULL;
    if (err == -EPERM && geteuid() != 0 && (failure = helper_run_tool(&words)))
        failure = text_format("%s: %s", words.items[0], failure);
    if (failure)
        FAIL("cannot apply linux.%s: %s", of_groups ? "gidMappings" : "uidMappings", failure);
}

void namespaces_write_id_maps(const struct oci_config *config, pid_t pid)
{
    write_id_map(&config->uid_map, pid, false);
    write_id_map(&config->gid_map, pid, true);
}

static void become_root(void)
{
    IGNORE(setgroups(0, NULL)); /* It is denied where they cannot be changed at all. */
    /* A change of user clears the flag, and the sentry needs its /proc files to map its own ids. */
    if (setresgid(0, 0, 0) < 0 || setresuid(0, 0, 0) < 0 || prctl(PR_SET_DUMPABLE, 1) < 0)
        FAIL("cannot become the root user of the container's user namespace: %s",
             error_text(errno));
}

static void enter_user_namespace(const struct oci_namespace *user, int fd,
                                 void (*await_id_maps)(void))
{
    if (!user->is_listed || (user->path && is_own(OCI_NS_USER, user->path)))
        return;
    if ((user->path ? setns(fd, CLONE_NEWUSER) : unshare(CLONE_NEWUSER)) < 0)
        FAIL("cannot enter the container's user namespace: %s", error_text(errno));
    if (!user->path)
        await_id_maps();
    become_root();
}

static void raise_loopback(void)
{
    AUTO(fd) int control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    if (control < 0 || ioctl(control, SIOCSIFFLAGS, &request) < 0)
        FAIL("cannot bring up the container's loopback device: %s", error_text(errno));
}

static void apply_settings(const struct oci_config *config)
{
    const char *host = config->hostname, *domain = config->domainname;
    if ((host && sethostname(host, strlen(host)) < 0) ||
        (domain && setdomainname(domain, strlen(domain)) < 0))
        FAIL("cannot set the container's host or domain name: %s", error_text(errno));
    for (size_t i = 0; i < config->sysctls.count; i++) {
        const struct oci_pair *setting = &config->sysctls.items[i];
        if (!text_after(setting->key, "net."))
            continue;
        char *path = text_format("%s", setting->key);
        oci_swap_separators(path);
        int err = kernel_file_write("/proc/sys", path, setting->value);
        if (err < 0)
            FAIL("cannot set the sysctl \"%s\": %s", setting->key, error_text(err));
    }
}

void namespaces_enter(const struct oci_config *config, void (*await_id_maps)(void))
{
    /* One that the new user namespace does not own can be joined only before it, and an ordinary
     * user can join the others only after. */
    int pending[OCI_NS_KINDS];
    int fresh = 0;
    for (int kind = 0; kind < OCI_NS_KINDS; kind++) {
        const struct oci_namespace *wanted = &config->namespaces[kind];
        pending[kind] = -1;
        if (wanted->is_listed && !wanted->path && kind != OCI_NS_USER)
            fresh |= kinds[kind].flag;
        if (!wanted->path || !kinds[kind].flag)
            continue;
        pending[kind] = open(wanted->path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        if (pending[kind] < 0)
            FAIL("cannot open the %s namespace \"%s\": %s", namespace_names[kind], wanted->path,
                 error_text(errno));
        if (kind != OCI_NS_USER && setns(pending[kind], kinds[kind].flag) == 0)
            close(fd_take(&pending[kind]));
    }
    enter_user_namespace(&config->namespaces[OCI_NS_USER], pending[OCI_NS_USER], await_id_maps);
    for (int kind = 0; kind < OCI_NS_KINDS; kind++) {
        if (kind != OCI_NS_USER && pending[kind] >= 0 && setns(pending[kind], kinds[kind].flag) < 0)
            FAIL("cannot join the %s namespace \"%s\": %s", namespace_names[kind],
                 config->namespaces[kind].path, error_text(errno));
        host_close(pending[kind]);
    }
    if (unshare(fresh) < 0)
        FAIL("cannot create the container's namespaces: %s", error_text(errno));
    if (fresh & CLONE_NEWNET)
        raise_loopback();
    apply_settings(config);
}
