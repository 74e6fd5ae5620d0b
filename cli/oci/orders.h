/* What the commands of stockade-oci ask of a container's supervisor, beside running a process. */
#pragma once

#include "cli/oci/container.h"

/* In the supervisor. */
void orders_serve(struct container *created);
/* For the first process, or its group. */
void orders_signal(int signal, bool whole_group);

/* A connection to the supervisor, or -1 if it has gone. */
MUST_CHECK int orders_connect(const struct record *record);
/* Each returns false if the supervisor has gone. They wait for its answer, unless it is frozen. */
MUST_CHECK bool order_start(const struct record *record);
MUST_CHECK bool order_signal(const struct record *record, int signal, bool to_all);
MUST_CHECK bool order_limits(const struct record *record, const struct cgroup_resources *resources);
