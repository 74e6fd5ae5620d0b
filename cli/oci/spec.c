/* `spec`, which writes a first config.json, and `features`. */
#include <fcntl.h>
#include <json-c/json.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/oci/arguments.h"
#include "cli/oci/files.h"
#include "cli/oci/runtime.h"
#include "cli/oci/sections.h"

#define CAPABILITIES "['CAP_AUDIT_WRITE', 'CAP_KILL', 'CAP_NET_BIND_SERVICE']"
#define INERT "'nosuid', 'noexec', 'nodev'"

/* json-c reads single quotes too. */
static const char example[] =
    "{'ociVersion': '" OCI_VERSION "',"
    " 'process': {'terminal': true, 'user': {'uid': 0, 'gid': 0}, 'args': ['sh'],"
    "  'env': ['PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin', 'TERM=xterm'],"
    "  'cwd': '/', 'capabilities': {'bounding': " CAPABILITIES ", 'effective': " CAPABILITIES ","
    "  'permitted': " CAPABILITIES "},"
    "  'rlimits': [{'type': 'RLIMIT_NOFILE', 'hard': 1024, 'soft': 1024}], 'noNewPrivileges': "
    "true},"
    " 'root': {'path': 'rootfs', 'readonly': true}, 'hostname': 'stockade',"
    " 'mounts': [{'destination': '/proc', 'type': 'proc', 'source': 'proc'},"
    "  {'destination': '/dev', 'type': 'tmpfs', 'source': 'tmpfs',"
    "   'options': ['nosuid', 'strictatime', 'mode=755', 'size=65536k']},"
    "  {'destination': '/dev/pts', 'type': 'devpts', 'source': 'devpts',"
    "   'options': ['nosuid', 'noexec', 'newinstance', 'ptmxmode=0666', 'mode=0620']},"
    "  {'destination': '/dev/shm', 'type': 'tmpfs', 'source': 'shm',"
    "   'options': [" INERT ", 'mode=1777', 'size=65536k']},"
    "  {'destination': '/dev/mqueue', 'type': 'mqueue', 'source': 'mqueue', 'options': [" INERT
    "]},"
    "  {'destination': '/sys', 'type': 'sysfs', 'source': 'sysfs', 'options': [" INERT ", 'ro']},"
    "  {'destination': '/sys/fs/cgroup', 'type': 'cgroup', 'source': 'cgroup',"
    "   'options': [" INERT ", 'ro']}],"
    " 'linux': {'namespaces': [{'type': 'pid'}, {'type': 'network'}, {'type': 'ipc'},"
    "  {'type': 'uts'}, {'type': 'mount'}], 'readonlyPaths': ['/proc/sys']}}";

static const char fixed_features[] =
    "{'cgroup': {'v1': true, 'v2': true, 'systemd': true, 'systemdUser': true, 'rdma': false},"
    " 'seccomp': {'enabled': true,"
    "  'actions': ['SCMP_ACT_ALLOW', 'SCMP_ACT_ERRNO', 'SCMP_ACT_KILL', 'SCMP_ACT_KILL_PROCESS',"
    "   'SCMP_ACT_KILL_THREAD', 'SCMP_ACT_LOG', 'SCMP_ACT_TRACE', 'SCMP_ACT_TRAP'],"
    "  'operators': ['SCMP_CMP_EQ', 'SCMP_CMP_GE', 'SCMP_CMP_GT', 'SCMP_CMP_LE', 'SCMP_CMP_LT',"
    "   'SCMP_CMP_MASKED_EQ', 'SCMP_CMP_NE'],"
    "  'archs': ['SCMP_ARCH_X86_64', 'SCMP_ARCH_X86', 'SCMP_ARCH_X32']},"
    " 'apparmor': {'enabled': false}, 'selinux': {'enabled': false},"
    " 'intelRdt': {'enabled': false}, 'mountExtensions': {'idmap': {'enabled': false}}}";

static void make_rootless(struct json_object *section)
{
    static const char map[] = "[{'containerID': 0, 'hostID': %u, 'size': 1}]";
    json_object_array_add(json_object_object_get(section, "namespaces"),
                          json_tokener_parse("{'type': 'user'}"));
    json_put(section, "uidMappings", json_tokener_parse(text_format(map, geteuid())));
    json_put(section, "gidMappings", json_tokener_parse(text_format(map, getegid())));
}

int oci_spec(const char *const *words)
{
    const char *bundle = ".";
    bool is_rootless = false;
    arguments_take(
        words, FLAGS({"bundle", 'b', .value = &bundle}, {"rootless", .is_on = &is_rootless}), 0, 0);
    const char *path = text_format("%s/config.json", bundle);
    if (faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        FAIL("\"%s\" exists; remove it first", path);
    struct json_object *config = json_tokener_parse(example);
    if (is_rootless)
        make_rootless(json_object_object_get(config, "linux"));
    file_replace(AT_FDCWD, path, text_format("%s\n", json_pretty(config)), 0666);
    return 0;
}

int oci_features(const char *const *words)
{
    arguments_take(words, NO_FLAGS, 0, 0);
    struct json_object *features = json_new_object();
    json_put_text(features, "ociVersionMin", "1.0.0");
    json_put_text(features, "ociVersionMax", OCI_VERSION);
    json_put_texts(features, "hooks", hook_names, OCI_HOOK_STAGES);
    struct strings options = mount_option_names();
    json_put_texts(features, "mountOptions", options.items, options.count);
    struct json_object *section = json_tokener_parse(fixed_features);
    json_put(features, "linux", section);
    json_put_texts(section, "namespaces", namespace_names, OCI_NS_KINDS);
    json_put_texts(section, "capabilities", capability_names, ARRAY_SIZE(capability_names));
    json_put_text(json_put_object(features, "annotations"), "io.stockade.version",
                  STOCKADE_VERSION);
    puts(json_pretty(features));
    return 0;
}
