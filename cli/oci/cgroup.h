/* A container's cgroup. It holds the supervisor and all that it starts. Failures end the process.
 */
#pragma once

#include "cli/oci/config.h"

struct field;

/* Works out where it will be, and makes sure that nobody is there. Call it from outside the
 * container's pid namespace, where others can be seen. Under systemd it gives no place. */
struct cgroup oci_cgroup_plan(const char *id, const struct oci_config *config);
/* For systemd: moves the caller, whose pid on the host is `pid`, into a new scope. */
struct cgroup oci_cgroup_plan_in_scope(const char *id, pid_t pid, const struct oci_config *config);
/* Makes it, sets its limits and moves the caller in. A rootless container does without controllers
 * that it may not use, unless it has a limit for them. */
void oci_cgroup_enter(struct cgroup *group, const struct oci_config *config);
void oci_cgroup_set(struct cgroup *group, const struct oci_resources *resources);
void oci_cgroup_freeze(struct cgroup *group, bool frozen);
bool oci_cgroup_is_frozen(const struct cgroup *group);
/* The host's pids of its members; none if the container has no cgroup. */
struct strings oci_cgroup_members(const struct cgroup *group);
/* Waits for its members, which must be dying. */
void oci_cgroup_remove(const struct cgroup *group);

struct json_object *oci_cgroup_store(const struct cgroup *group);
void oci_cgroup_load(const struct field *field, struct cgroup *group);

/* systemd.c: has systemd put the caller into a delegated scope, and returns its cgroup's path.
 * `name` is "SLICE:PREFIX:NAME". */
const char *systemd_enter_scope(const char *name, pid_t pid);
