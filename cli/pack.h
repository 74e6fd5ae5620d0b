/* The sentry's configuration, in the form that sentry/control.h describes. */
#pragma once

#include "sentry/control.h"

/* Returns a memfd that holds it. Failure ends the process. */
int config_pack(const struct boot_config *config);
/* These return a memfd, or a negative errno: -E2BIG for a command over 32 MiB. */
MUST_CHECK int command_pack(const struct command_config *config);
MUST_CHECK int memfd_with(const void *bytes, size_t length);
/* Zeros for the sentry to fill. Like the others it cannot grow, as no memory limit counts it. */
MUST_CHECK int memfd_of_size(size_t size);

/* Reads what command_pack made, in a process of our own user. NULL if it is not that. */
MUST_CHECK struct command_config *command_unpack(int memfd);
void command_unpacked_free(struct command_config *config);
DEFINE_AUTO(unpacked, struct command_config, command_unpacked_free)
