/* Small steps on the files of the state directory. Those that return an int give a negative errno.
 */
#pragma once

#include "cli/text.h"

#define STATE_DIRECTORY_MODE 0700
#define STATE_FILE_MODE 0600

/* The names in a directory but "." and "..", sorted. A missing directory has none. */
MUST_CHECK int files_list(const char *directory, struct strings *out);
/* Makes a directory, and what is missing above it. */
MUST_CHECK int files_make_directory(const char *path);
/* Removes all that it can. Follows no link, and enters no mount. */
void files_remove_tree(const char *path);
/* These two replace `path` in one step, and make that durable. */
MUST_CHECK int files_replace_link(const char *path, const char *target);
MUST_CHECK int files_replace_text(const char *path, const char *text);

#define WAIT_FOREVER (-1)
/* A descriptor for `path` that holds flock's `mode`; -EBUSY after `patience_ms`. */
MUST_CHECK int files_lock(const char *path, int mode, int patience_ms);
/* Whether an exclusive lock is held on it. */
bool files_is_locked(const char *path);
