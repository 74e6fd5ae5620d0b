/* The tables of System V objects. */
#include "sentry/ipc/registry.h"

#include <string.h>

#include "base/alloc.h"

#define MODE_BITS 0777U

int ipc_find_key(struct ipc_registry *registry, int32_t key, int flags, struct ipc_object **out)
{
    *out = NULL;
    if (key == LINUX_IPC_PRIVATE)
        return 0;
    hash_for_each_match (object, &registry->keys, hash_u64(key), struct ipc_object, key_node) {
        if (object->perm.key == key) {
            *out = object;
            return (flags & LINUX_IPC_CREAT) && (flags & LINUX_IPC_EXCL) ? -EEXIST : 0;
        }
    }
    return flags & LINUX_IPC_CREAT ? 0 : -ENOENT;
}

bool ipc_is_owner(const struct task *task, const struct ipc_object *object)
{
    return task->cred->euid == object->perm.uid || task->cred->euid == object->perm.cuid;
}

bool ipc_permits(const struct task *task, const struct ipc_object *object, unsigned may)
{
    const struct linux_ipc_perm *perm = &object->perm;
    uint32_t granted = perm->mode;
    if (ipc_is_owner(task, object))
        granted >>= 6;
    else if (cred_in_group(task->cred, perm->gid) || cred_in_group(task->cred, perm->cgid))
        granted >>= 3;
    return !(may & ~granted) || cred_capable(task->cred, LINUX_CAP_IPC_OWNER);
}

int ipc_open(struct task *task, const struct ipc_object *object, int flags)
{
    return ipc_permits(task, object, (flags >> 6 | flags >> 3 | flags) & 7) ? object->id : -EACCES;
}

static int free_slot(struct ipc_registry *registry)
{
    if ((int64_t)registry->count >= MIN(*registry->max_count, LINUX_IPCMNI))
        return -ENOSPC;
    size_t slot = registry->first_free;
    while (slot < registry->slot_count && registry->slots[slot])
        slot++;
    if (slot == registry->slot_count) {
        size_t count = MAX(2 * slot, 16);
        struct ipc_object **slots = mem_realloc(registry->slots, count * sizeof(void *));
        if (!slots)
            return -ENOMEM;
        memset(slots + slot, 0, (count - slot) * sizeof(void *));
        registry->slots = slots;
        registry->slot_count = count;
    }
    registry->first_free = slot + 1;
    return (int)slot;
}

int ipc_add(struct task *task, struct ipc_registry *registry, struct ipc_object *object,
            int32_t key, int flags)
{
    int slot = free_slot(registry);
    if (slot < 0) {
        registry->release(object);
        return slot;
    }
    const struct cred *cred = task->cred;
    uint16_t seq = registry->next_seq++;
    *object = (struct ipc_object){
        .refs = 1,
        .registry = registry,
        .id = seq * LINUX_IPCMNI + slot,
        .perm = {.key = key, .mode = flags & MODE_BITS, .seq = seq},
        .ctime = ipc_now(),
    };
    object->perm.uid = object->perm.cuid = cred->euid;
    object->perm.gid = object->perm.cgid = cred->egid;
    registry->slots[slot] = object;
    registry->count++;
    if (key != LINUX_IPC_PRIVATE)
        hash_insert(&registry->keys, &object->key_node, hash_u64(key));
    return object->id;
}

static struct ipc_object *in_slot_of(const struct ipc_registry *registry, int32_t id)
{
    size_t slot = (size_t)id % LINUX_IPCMNI;
    return id >= 0 && slot < registry->slot_count ? registry->slots[slot] : NULL;
}

int ipc_get(struct task *task, struct ipc_registry *registry, int32_t id, unsigned may,
            struct ipc_object **out)
{
    struct ipc_object *object = in_slot_of(registry, id);
    if (!object || object->id != id)
        return -EINVAL;
    if (!ipc_permits(task, object, may))
        return -EACCES;
    object->refs++;
    *out = object;
    return 0;
}

void ipc_put(struct ipc_object *object)
{
    if (--object->refs == 0)
        object->registry->release(object);
}

void ipc_forget_key(struct ipc_object *object)
{
    if (object->perm.key != LINUX_IPC_PRIVATE)
        hash_remove(&object->registry->keys, &object->key_node);
    object->perm.key = LINUX_IPC_PRIVATE;
}

void ipc_remove(struct ipc_object *object)
{
    struct ipc_registry *registry = object->registry;
    size_t slot = (size_t)object->id % LINUX_IPCMNI;
    assert(!object->removed && object->refs > 1);
    ipc_forget_key(object);
    registry->slots[slot] = NULL;
    registry->first_free = MIN(registry->first_free, slot);
    registry->count--;
    object->removed = true;
    object->refs--;
}

static int write_status(struct task *task, const struct ipc_object *object, guest_addr addr)
{
    union ipc_status status;
    memset(&status, 0, sizeof(status));
    status.perm = object->perm;
    object->registry->stat(object, &status);
    return guest_write(task, addr, &status, object->registry->status_bytes);
}

static int change(struct task *task, struct ipc_object *object, const union ipc_status *status)
{
    if (status->perm.uid == UINT32_MAX || status->perm.gid == UINT32_MAX)
        return -EINVAL;
    int err = object->registry->set ? object->registry->set(task, object, status) : 0;
    if (err < 0)
        return err;
    object->perm.uid = status->perm.uid;
    object->perm.gid = status->perm.gid;
    object->perm.mode = (object->perm.mode & ~MODE_BITS) | (status->perm.mode & MODE_BITS);
    object->ctime = ipc_now();
    return 0;
}

int ipc_control(struct task *task, struct ipc_registry *registry, int32_t id, int command,
                guest_addr addr)
{
    if (command == registry->stat_command || command == registry->stat_any_command) {
        const struct ipc_object *listed = in_slot_of(registry, id);
        if (!listed)
            return -EINVAL;
        if (command == registry->stat_command && !ipc_permits(task, listed, MAY_READ))
            return -EACCES;
        return write_status(task, listed, addr) < 0 ? -EFAULT : listed->id;
    }
    if (id < 0 || command < LINUX_IPC_RMID || command > LINUX_IPC_STAT)
        return -EINVAL;

    union ipc_status status = {0};
    if (command == LINUX_IPC_SET && guest_read(task, &status, addr, registry->status_bytes) < 0)
        return -EFAULT;
    AUTO(ipc) struct ipc_object *object = NULL;
    int err = ipc_get(task, registry, id, command == LINUX_IPC_STAT ? MAY_READ : 0, &object);
    if (err < 0)
        return err;
    if (command == LINUX_IPC_STAT)
        return write_status(task, object, addr);
    if (!ipc_is_owner(task, object) && !cred_capable(task->cred, LINUX_CAP_SYS_ADMIN))
        return -EPERM;
    if (command == LINUX_IPC_SET)
        return change(task, object, &status);
    registry->retire(object);
    return 0;
}

int ipc_write_info(struct task *task, const struct ipc_registry *registry, guest_addr addr,
                   const void *info, size_t size)
{
    if (guest_write(task, addr, info, size) < 0)
        return -EFAULT;
    size_t end = registry->slot_count;
    while (end > 0 && !registry->slots[end - 1])
        end--;
    return end == 0 ? 0 : (int)end - 1;
}

void ipc_show(const struct ipc_registry *registry, const char *heading, struct buffer *out)
{
    buffer_puts(out, heading);
    for (size_t slot = 0; slot < registry->slot_count; slot++) {
        const struct ipc_object *object = registry->slots[slot];
        if (object) {
            buffer_printf(out, "%10d %10d  %4o ", object->perm.key, object->id, object->perm.mode);
            registry->show(object, out);
        }
    }
}
