/* The file that --audit or --report names. An earlier guest may have had its directory, and left
 * anything there. */
#pragma once

#include "base/buffer.h"

/* Opens it for appending, and makes it if need be. /dev/fd/N, /dev/stdout and /dev/stderr stand for
 * our own descriptors. Otherwise it follows no link that a guest could have left, and with
 * `replaces` it empties the file. Ends the process if it cannot. */
int sink_open(const char *name, const char *flag, bool replaces);
bool sink_names_descriptor(const char *name);
/* Makes `*fd` an empty file at `path` again, whatever a guest has done to that name meanwhile. */
MUST_CHECK int sink_reclaim(int *fd, const char *path);
/* The real path of a regular file that still has one, or NULL. */
const char *sink_path(int fd);
/* Writes all, or gives an error; -ETIMEDOUT if a reader takes nothing for SINK_PATIENCE_MS. */
#define SINK_PATIENCE_MS 10000
MUST_CHECK int sink_write(int fd, const struct buffer *text);
