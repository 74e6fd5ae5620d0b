/* linux.seccomp, which the sentry applies to the container's processes as a filter of their own. */
#pragma once

#include "cli/oci/field.h"
#include "sentry/config.h"

/* Compiles it for x86-64, the only kind of call that a guest can make. Faults go to the field. */
struct seccomp_program seccomp_compile(const struct field *profile);
