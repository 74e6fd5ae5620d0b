/* The pool of all generations, and the volumes that lead into it.
 *
 * A volume is the directory of a sandbox or a cache. Its link `head` names its newest generation,
 * and each link in `snapshots` a sealed one. The locks, in the order that they are taken:
 * 1. The volume's directory: held to start using it, and to move its head or change its snapshots.
 * 2. Its file `writer`: held by the supervisor and the gofer that write its head.
 * 3. The pool's directory: held from when a generation is made, or its name is read, until a link
 *    or a pin keeps it; and while garbage is sought.
 * A pin is a shared lock on a generation's directory. It keeps that and its ancestors whole. */
#pragma once

#include "store/generation.h"

#define STATE_SANDBOXES "sandboxes"
#define STATE_CACHES "caches"
#define STATE_TRASH "trash"
#define VOLUME_HEAD "head"
#define VOLUME_SNAPSHOTS "snapshots"
#define VOLUME_WRITER "writer"
#define VOLUME_LOCK "lock" /* of a sandbox: see state_lock */

/* pool.c. Those that return no error end the process instead. */

const char *pool_path(void);
int pool_fd(void);
const char *pool_file(const struct generation *generation, const char *file);
/* Holds the pool's lock to the end of the scope. Exit handlers may take it again after a FAIL. */
#define POOL_GUARD() AUTO(pool_lock) UNUSED int pool_guard_ = pool_lock()
int pool_lock(void);
void pool_lock_cleanup(const int *lock);
/* Returns the descriptor that holds the pin. */
int pool_pin(const struct generation *generation);
/* A name that nothing has had. */
struct generation pool_new_name(void);
/* An empty generation, on top of `parent` unless that is NULL. */
struct generation pool_add(const struct generation *parent, bool is_durable);
/* Whether it adds nothing to its parent. */
bool pool_is_empty(const struct generation *generation);
/* For a head whose writers have been killed or have finished: drops the torn end of its journal and
 * the blobs that no file has, and makes the rest durable. */
MUST_CHECK int pool_settle(const struct generation *head);

/* collect.c: removes the generations that nothing leads to. Among the relatives of `changed`,
 * unless that is NULL, it also removes the blobs that only removed snapshots had. */
void pool_collect(const struct generation *changed);

/* volume.c */

struct volume {
    const char *kind, *name; /* for messages: "sandbox" or "cache" */
    const char *path;
    int lock; /* of the directory */
};

/* Both take the first lock. The second makes the cache if need be. */
struct volume volume_of_sandbox(const char *name);
struct volume volume_of_cache(const char *name);
void volume_cleanup(struct volume *volume);
/* Makes the volume at `path` in one step, and returns its VOLUME_LOCK, or -EEXIST. */
int volume_create(const char *path, const struct generation *parent, const char *settings);
/* Removes it in one step, and then its files. */
void volume_remove(struct volume *volume);
/* Its head if `tag` is NULL, else that snapshot. */
struct generation volume_find(const struct volume *volume, const char *tag);
/* Takes the second lock, having given a run that is ending time to let go; or gives -EBUSY. */
int volume_take_writer(const struct volume *volume);
/* A sealed generation with the files as they are now, whether or not a sandbox is running. */
struct generation volume_seal(const struct volume *volume);
/* Pins the files of a sandbox at `tag`, or as they are now. Returns the pin. */
int volume_pin_source(const char *name, const char *tag, struct generation *out);
_Noreturn void volume_fail(const struct volume *volume, const char *action, int error);

/* live.c: asks a running sandbox to write what it holds in memory, and with `seal` to move on to
 * the generation that GENERATION_NEXT names. -ENOTCONN if it is starting or has stopped. */
MUST_CHECK int live_flush(const char *name, bool seal);
