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

const char *systemd_enter_scope(const char *name, pid_t pid)
{
    struct strings parts = text_split(name, ':');
    if (parts.count != 3 || !is_unit_name(parts.items[0]) || !is_unit_name(parts.items[1]) ||
        !is_unit_name(parts.items[2]) || !*parts.items[2])
        FAIL("with --systemd-cgroup, linux.cgroupsPath must be SLICE:PREFIX:NAME, not \"%s\"",
             name);
    const char *usual_slice = runtime.is_rootless ? "user.slice" : "system.slice";
    const char *unit = text_format("%s-%s.scope", parts.items[1], parts.items[2]);
    struct strings words = text_split(
        text_format(
            "busctl %s -- call org.freedesktop.systemd1 /org/freedesktop/systemd1 "
            "org.freedesktop.systemd1.Manager StartTransientUnit ssa(sv)a(sa(sv)) %s fail 6 "
            "Slice s %s PIDs au 1 %d Delegate b true DefaultDependencies b false "
            "TasksMax t 18446744073709551615 CollectMode s inactive-or-failed 0",
            runtime.is_rootless ? "--user" : "--system", unit,
            *parts.items[0] ? parts.items[0] : usual_slice, pid),
        ' ');
    const char *failure = helper_run_tool(&words);
    if (failure)
        FAIL("cannot ask systemd for the scope %s: busctl: %s; or use the cgroupfs manager", unit,
             failure);

    /* The call only queues a job. */
    for (int64_t end = host_monotonic_ns() + MOVE_NS_MAX; host_monotonic_ns() < end;) {
        const char *path = find_scope(unit);
        if (path)
            return path;
        usleep(MOVE_POLL_US);
    }
    FAIL("systemd did not start the scope %s; see its journal", unit);
}
