/* Asks systemd for a scope, through its own client, busctl. systemd removes the scope once it is
 * empty. */
#include <ctype.h>
#include <string.h>
#include <unistd.h>

#include "base/host.h"
#include "cli/oci/cgroup.h"
#include "cli/oci/helper.h"
#include "cli/oci/runtime.h"

#define MOVE_NS_MAX (30 * NS_PER_SEC)
#define MOVE_POLL_US 1000

static bool is_unit_name(const char *name)
{
    for (; *name; name++) {
        if (!isalnum((unsigned char)*name) && !strchr("-_.\\", *name))
            return false;
    }
    return true;
}

/* Our cgroup's path, if it is that of `unit` in any hierarchy. */
static const char *find_scope(const char *unit)
{
    const char *membership = text_read_file("/proc/self/cgroup");
    struct strings lines = text_lines(membership ? membership : "");
    for (size_t i = 0; i < lines.count; i++) {
        const char *last = strrchr(lines.items[i], '/');
        if (last && strcmp(last + 1, unit) == 0)
            return strchr(lines.items[i], '/');
    }
    return NULL;
}

static void call(const char *method_and_arguments)
{
    struct strings words = text_split(
        text_format("busctl %s -- call org.freedesktop.systemd1 /org/freedesktop/systemd1 %s",
                    runtime.is_rootless ? "--user" : "--system", method_and_arguments),
        ' ');
    const char *failure = helper_run_tool(&words);
    if (failure)
        FAIL("cannot ask systemd for a scope: busctl: %s; or use the cgroupfs manager", failure);
}

const char *systemd_enter_scope(const char *name, pid_t pid)
{
    struct strings parts = text_split(name, ':');
    if (parts.count != 3 || !is_unit_name(parts.items[0]) || !is_unit_name(parts.items[1]) ||
        !is_unit_name(parts.items[2]) || !*parts.items[2])
        FAIL("with --systemd-cgroup, linux.cgroupsPath must be SLICE:PREFIX:NAME, not \"%s\"",
             name);
    const char *usual_slice = runtime.is_rootless ? "user.slice" : "system.slice";
    const char *unit = text_format("%s-%s.scope", parts.items[1], parts.items[2]);
    call(text_format(
        "org.freedesktop.systemd1.Manager StartTransientUnit ssa(sv)a(sa(sv)) %s fail 6 "
        "Slice s %s PIDs au 1 %d Delegate b true DefaultDependencies b false "
        "TasksMax t 18446744073709551615 CollectMode s inactive-or-failed 0",
        unit, *parts.items[0] ? parts.items[0] : usual_slice, pid));

    /* That only queues a job. */
    const char *path = NULL;
    for (int64_t end = host_monotonic_ns() + MOVE_NS_MAX; !(path = find_scope(unit));) {
        if (host_monotonic_ns() > end)
            FAIL("systemd did not start the scope %s; see its journal", unit);
        usleep(MOVE_POLL_US);
    }
    /* It moves us in one hierarchy after another, and answers once it is through with all. Else it
     * could take us back out of the cgroup that has the limits. */
    call("org.freedesktop.DBus.Peer Ping");
    return path;
}
