/* What the three kinds of System V object share: keys, ids, permissions and their control. */
#pragma once

#include "abi/ipc.h"
#include "base/buffer.h"
#include "base/hash.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/inode.h"

struct ipc_registry;

/* The first member of each object. */
struct ipc_object {
    unsigned refs; /* the registry holds one until the object is removed */
    struct ipc_registry *registry;
    int32_t id;
    bool removed;
    struct linux_ipc_perm perm;
    int64_t ctime;
    struct hash_node key_node; /* in the registry unless the key is IPC_PRIVATE */
};

union ipc_status {
    struct linux_ipc_perm perm;
    struct linux_shmid_ds shm;
    struct linux_semid_ds sem;
    struct linux_msqid_ds msg;
};

/* One kind of object. Only `release` may block. */
struct ipc_registry {
    const int64_t *max_count;
    int stat_command, stat_any_command;
    size_t status_bytes;
    /* Fills what follows the permissions. */
    void (*stat)(const struct ipc_object *object, union ipc_status *status);
    /* Optional: IPC_SET's part beyond the permissions. */
    int (*set)(struct task *task, struct ipc_object *object, const union ipc_status *status);
    /* IPC_RMID: calls ipc_remove, now or later. */
    void (*retire)(struct ipc_object *object);
    void (*release)(struct ipc_object *object);
    /* Appends the object's line in /proc/sysvipc. */
    void (*show)(const struct ipc_object *object, struct buffer *out);

    struct ipc_object **slots;
    size_t slot_count, count, first_free;
    uint16_t next_seq;
    struct hash_table keys;
};

/* The first half of a get call: the object with `key`, borrowed, or NULL if one is to be made. */
MUST_CHECK int ipc_find_key(struct ipc_registry *registry, int32_t key, int flags,
                            struct ipc_object **out);
/* The id of an object that was found, if the task has the access that `flags` asks for. */
MUST_CHECK int ipc_open(struct task *task, const struct ipc_object *object, int flags);
/* Registers a new object and returns its id, or releases it on failure. */
MUST_CHECK int ipc_add(struct task *task, struct ipc_registry *registry, struct ipc_object *object,
                       int32_t key, int flags);

/* A reference to the object with `id`, if the task has the MAY_ access to it. */
MUST_CHECK int ipc_get(struct task *task, struct ipc_registry *registry, int32_t id, unsigned may,
                       struct ipc_object **out);
void ipc_put(struct ipc_object *object);
DEFINE_AUTO(ipc, struct ipc_object, ipc_put)
bool ipc_permits(const struct task *task, const struct ipc_object *object, unsigned may);
bool ipc_is_owner(const struct task *task, const struct ipc_object *object);
/* Frees its key for another object. */
void ipc_forget_key(struct ipc_object *object);
/* Drops the registry's reference, so the caller must hold one. */
void ipc_remove(struct ipc_object *object);

/* IPC_RMID, IPC_SET, IPC_STAT and the kind's two stat commands; -EINVAL for others. Blocks. */
MUST_CHECK int ipc_control(struct task *task, struct ipc_registry *registry, int32_t id,
                           int command, guest_addr addr);
/* The end of an info command: writes `info` and returns the highest slot in use. */
MUST_CHECK int ipc_write_info(struct task *task, const struct ipc_registry *registry,
                              guest_addr addr, const void *info, size_t size);
void ipc_show(const struct ipc_registry *registry, const char *heading, struct buffer *out);

static inline int64_t ipc_now(void)
{
    return host_clock_ns(LINUX_CLOCK_REALTIME_COARSE) / NS_PER_SEC;
}
