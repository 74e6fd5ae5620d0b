/* Stockade's state directory, and the named sandboxes in it. docs/storage.md gives the layout.
 * Names must pass is_stored_name. What cannot go on ends the process with a message. */
#pragma once

#include "cli/text.h"

#define STATE_SETTINGS "settings.json" /* in a sandbox's directory; a clone gets a copy */

/* $STOCKADE_HOME, else $XDG_STATE_HOME/stockade, else ~/.local/state/stockade. It need not exist.
 * NULL if the environment names no home. Looks at no file. */
const char *state_path(void);
/* All three of those that the environment names, which no guest may see. */
struct strings state_paths(void);
/* state_path, made if need be, and known to have a format that this version can use. */
const char *state_open(void);

/* The directory of a sandbox. Others may keep files of their own in it: they go with the sandbox,
 * stay at a rollback, and are not cloned. */
const char *state_sandbox_path(const char *name);
bool state_exists(const char *name);
/* Ends the process unless `name` is the name of a sandbox. */
void state_require(const char *name);
/* The sandboxes' names, sorted. */
struct strings state_list(void);

/* Makes a sandbox in one step, and returns its lock, or -EEXIST. Its files are those of `from` (at
 * `from_tag`, or as they are now) unless that is NULL. `settings` may be NULL. */
int state_create(const char *name, const char *settings, const char *from, const char *from_tag);
/* Takes the lock that a sandbox's supervisor holds, and returns its close-on-exec descriptor; or
 * -EBUSY, or -ENOENT if there is no such sandbox. */
int state_lock(const char *name);
bool state_is_locked(const char *name);
/* Removes a sandbox whose lock the caller holds, with its snapshots. Clones are not affected. */
void state_remove(const char *name);

/* Replaces `file` in the sandbox's directory in one step, durably; unless it has that text. */
MUST_CHECK int state_write(const char *name, const char *file, const char *text);
/* As text_read_file. */
char *state_read(const char *name, const char *file);
