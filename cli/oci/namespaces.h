/* Puts the supervisor into the container's namespaces, where engines, hooks and the other
 * containers of a pod look for them. Failures end the process. */
#pragma once

#include "cli/oci/config.h"

/* Refuses what this user cannot be given, before anything is made. */
void namespaces_check(const struct oci_config *config);
/* Joins or creates all but the mount namespace, which is tree.h's, and the pid namespace, which the
 * supervisor was born in. Once it has created a user namespace it calls `await_id_maps`, and then
 * becomes that namespace's root user. */
void namespaces_enter(const struct oci_config *config, void (*await_id_maps)(void));
/* For the process that stayed outside. */
void namespaces_write_id_maps(const struct oci_config *config, pid_t pid);
/* Refuses a user or group that the container's user namespace does not have. */
void namespaces_check_user(const struct oci_config *config, const struct oci_process *process);
