/* What the rest of the supervisor needs of stored files. */
#pragma once

#include "cli/named/server.h"

#define STORE_REQUEST "store"

/* plugin.c: gives a sandbox the files that its name, --from and --cache ask for. The front end has
 * made a sandbox that has a name, and holds its lock. It also hides the state directory. */
extern const struct plugin store_plugin;

/* Where its stored files are, or NULL if it has none; and the directories there that it writes now.
 */
const char *store_directory(void);
struct strings store_open_generations(void);

/* live.c: its part while the sandbox runs. */
extern const struct request_type store_requests[];
bool store_hear(struct sandbox *sandbox, const struct control_message *message);

/* commands.c: as in cli/commands.h. */
int command_snapshot(const char *const *words);
int command_snapshots(const char *const *words);
int command_rollback(const char *const *words);
int command_clone(const char *const *words);
int command_caches(const char *const *words);
