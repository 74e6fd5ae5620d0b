/* The volumes that the sandbox's files are stored in; see store/generation.h.
 *
 * 1. The sentry names a volume and a number, never a path. It gets a descriptor for writing only to
 *    a blob of the newest generation, and never to a journal.
 * 2. Each such descriptor holds a shared flock, which the sentry cannot drop and which lasts until
 *    the last copy and the last mapping of it have gone. So the gofer can tell which blobs are
 *    still lent.
 * 3. At a seal, a lent blob moves on to the next generation and leaves a copy behind. */
#pragma once

#include <pthread.h>

#include "gofer/serve.h"
#include "store/generation.h"

struct host_volume {
    pthread_mutex_t lock; /* not held across a flush or a copy, but for a seal's */
    struct chain chain;
    int journal, draft; /* for writing; -1 until needed */
    bool is_open;       /* the newest generation has lost its GENERATION_LENGTH */
    uint64_t names_changed, names_synced;
    uint64_t *lent; /* at least the blobs that are lent; maybe some twice */
    size_t lent_count, lent_capacity;
};

/* volumes.c: the steps of the start. `path` is that of a volume's newest generation. */
void volumes_add(const char *path);
void volumes_open_pool(void);
/* The pool's descriptor, which the jail may replace; negative if there are no volumes. */
int *volumes_pool(void);
void volumes_finish(void);

/* NULL past the last. */
struct host_volume *volume_at(uint32_t index);
/* The request's volume, locked. */
struct host_volume *volume_lock(const struct call *call);
void volume_unlock(struct host_volume *volume);
DEFINE_AUTO(host_volume, struct host_volume, volume_unlock)
/* Call before anything in the newest generation is changed. */
MUST_CHECK int volume_open(struct host_volume *volume);

/* blobs.c: all of step 3, or none of it. */
MUST_CHECK int blobs_hand_over(struct host_volume *volume, const struct generation *next);

int64_t serve_journal_open(struct call *call);
int64_t serve_journal_write(struct call *call);
int64_t serve_journal_replace(struct call *call);
int64_t serve_volume_sync(struct call *call);
int64_t serve_volume_seal(struct call *call);
int64_t serve_blob_open(struct call *call);
int64_t serve_blob_remove(struct call *call);
