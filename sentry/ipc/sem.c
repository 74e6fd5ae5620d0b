/* System V semaphores. Whoever changes a set also carries out the waiting operations that have
 * become possible, so a waiter never misses a value that held only for a moment. */
#include <inttypes.h>

#include "base/alloc.h"
#include "sentry/ipc/registry.h"
#include "sentry/ipc/sysv.h"
#include "sentry/kernel/sysctl.h"

#define WAITING 1

struct semaphore {
    int32_t value, pid;
};

struct sem_set {
    struct ipc_object object;
    int64_t otime;
    struct list requests; /* of sem_request.link, oldest first */
    struct list undos;    /* of sem_undo.set_link */
    size_t count;
    struct semaphore semaphores[];
};

/* What a group of tasks owes one set when the last of them ends. */
struct sem_undo {
    struct sem_set *set;
    struct list set_link, owner_link;
    int16_t adjustments[];
};

struct sem_undo_list {
    unsigned refs;
    struct list undos; /* of sem_undo.owner_link */
};

struct sem_request {
    struct list link;
    struct task *task;
    const struct linux_sembuf *operations, *blocked_on;
    size_t count;
    struct sem_undo *undo;
    bool alters;
    int result; /* or WAITING */
};

enum {
    MAX_PER_SET,
    MAX_IN_ALL,
    MAX_OPERATIONS,
    MAX_SETS,
};
static int64_t limits[] = {32000, 1024000000, 500, 32000};
SYSCTL(sem, .path = "kernel/sem", .values = limits, .count = ARRAY_SIZE(limits), .max = INT32_MAX);
static size_t semaphores_in_use;

static struct sem_set *set_of(const struct ipc_object *object)
{
    return container_of(object, struct sem_set, object);
}

static void finish(struct sem_request *request, int result)
{
    request->result = result;
    list_remove(&request->link);
    task_wake(request->task);
}

static void undo_free(struct sem_undo *undo)
{
    list_remove(&undo->set_link);
    list_remove(&undo->owner_link);
    mem_free(undo);
}

static void set_stat(const struct ipc_object *object, union ipc_status *status)
{
    status->sem.otime = set_of(object)->otime;
    status->sem.ctime = object->ctime;
    status->sem.nsems = set_of(object)->count;
}

static void set_retire(struct ipc_object *object)
{
    struct sem_set *set = set_of(object);
    list_for_each_safe (request, &set->requests, struct sem_request, link)
        finish(request, -EIDRM);
    list_for_each_safe (undo, &set->undos, struct sem_undo, set_link)
        undo_free(undo);
    ipc_remove(object);
}

static void set_release(struct ipc_object *object)
{
    semaphores_in_use -= set_of(object)->count;
    mem_free(set_of(object));
}

static void set_show(const struct ipc_object *object, struct buffer *out)
{
    const struct linux_ipc_perm *perm = &object->perm;
    buffer_printf(out, "%10zu %5u %5u %5u %5u %10" PRId64 " %10" PRId64 "\n", set_of(object)->count,
                  perm->uid, perm->gid, perm->cuid, perm->cgid, set_of(object)->otime,
                  object->ctime);
}

static struct ipc_registry sets = {
    .max_count = &limits[MAX_SETS],
    .stat_command = LINUX_SEM_STAT,
    .stat_any_command = LINUX_SEM_STAT_ANY,
    .status_bytes = sizeof(struct linux_semid_ds),
    .stat = set_stat,
    .retire = set_retire,
    .release = set_release,
    .show = set_show,
};

void sysv_show_sem(struct buffer *out)
{
    ipc_show(&sets,
             "       key      semid perms      nsems   uid   gid  cuid  cgid      otime"
             "      ctime\n",
             out);
}

int sem_get(struct task *task, int32_t key, int count, int flags)
{
    if (count < 0 || count > limits[MAX_PER_SET])
        return -EINVAL;
    struct ipc_object *found = NULL;
    int err = ipc_find_key(&sets, key, flags, &found);
    if (err < 0)
        return err;
    if (found)
        return (size_t)count > set_of(found)->count ? -EINVAL : ipc_open(task, found, flags);
    if (count == 0)
        return -EINVAL;
    if ((int64_t)semaphores_in_use + count > limits[MAX_IN_ALL])
        return -ENOSPC;
    struct sem_set *set = mem_zalloc(sizeof(*set) + count * sizeof(set->semaphores[0]));
    if (!set)
        return -ENOMEM;
    list_init(&set->requests);
    list_init(&set->undos);
    set->count = count;
    semaphores_in_use += count;
    return ipc_add(task, &sets, &set->object, key, flags);
}

/* 0 if one operation can be done now; else WAITING or an error. */
static int check_operation(const struct sem_set *set, const struct sem_request *request,
                           const struct linux_sembuf *operation)
{
    int value = set->semaphores[operation->number].value + operation->change;
    if (value < 0 || (operation->change == 0 && value != 0))
        return operation->flags & LINUX_IPC_NOWAIT ? -EAGAIN : WAITING;
    int adjustment = 0;
    if (operation->flags & LINUX_SEM_UNDO)
        adjustment = request->undo->adjustments[operation->number] - operation->change;
    return value > LINUX_SEMVMX || adjustment < INT16_MIN || adjustment > INT16_MAX ? -ERANGE : 0;
}

static void apply_operation(struct sem_set *set, struct sem_request *request, size_t index,
                            int sign)
{
    const struct linux_sembuf *operation = &request->operations[index];
    int change = sign * operation->change;
    set->semaphores[operation->number].value += change;
    if (operation->flags & LINUX_SEM_UNDO) {
        int16_t *adjustment = &request->undo->adjustments[operation->number];
        *adjustment = (int16_t)(*adjustment - change);
    }
}

/* Does all of the operations or none: 0, WAITING or an error. */
static int try_request(struct sem_set *set, struct sem_request *request)
{
    for (size_t done = 0; done < request->count; done++) {
        int result = check_operation(set, request, &request->operations[done]);
        if (result != 0) {
            request->blocked_on = &request->operations[done];
            while (done > 0)
                apply_operation(set, request, --done, -1);
            return result;
        }
        apply_operation(set, request, done, 1);
    }
    for (size_t i = 0; i < request->count; i++)
        set->semaphores[request->operations[i].number].pid = request->task->process->pid;
    set->otime = ipc_now();
    return 0;
}

/* Finishes the waiting requests of one kind that can be, up to the first that changes a value. */
static bool serve_kind(struct sem_set *set, bool altering)
{
    list_for_each_safe (request, &set->requests, struct sem_request, link) {
        int result = request->alters == altering ? try_request(set, request) : WAITING;
        if (result != WAITING)
            finish(request, result);
        if (result == 0 && altering)
            return true;
    }
    return false;
}

/* Those that wait for zero see each state first. */
static void serve_waiters(struct sem_set *set)
{
    do {
        serve_kind(set, false);
    } while (serve_kind(set, true));
}

static struct sem_undo_list *undo_list_of(struct task *task)
{
    if (!task->sem_undo) {
        task->sem_undo = MEM_NEW(struct sem_undo_list);
        if (!task->sem_undo)
            return NULL;
        task->sem_undo->refs = 1;
        list_init(&task->sem_undo->undos);
    }
    return task->sem_undo;
}

static struct sem_undo *undo_for(struct task *task, struct sem_set *set)
{
    struct sem_undo_list *owner = undo_list_of(task);
    if (!owner)
        return NULL;
    list_for_each (known, &owner->undos, struct sem_undo, owner_link) {
        if (known->set == set)
            return known;
    }
    struct sem_undo *undo = mem_zalloc(sizeof(*undo) + set->count * sizeof(undo->adjustments[0]));
    if (undo) {
        undo->set = set;
        list_append(&set->undos, &undo->set_link);
        list_prepend(&owner->undos, &undo->owner_link);
    }
    return undo;
}

int sysv_task_clone(struct task *parent, struct task *child, bool share)
{
    child->sem_undo = share ? undo_list_of(parent) : NULL;
    if (child->sem_undo)
        child->sem_undo->refs++;
    return share && !child->sem_undo ? -ENOMEM : 0;
}

void sysv_task_exit(struct task *task)
{
    struct sem_undo_list *owner = TAKE(task->sem_undo);
    if (!owner || --owner->refs > 0)
        return;
    list_for_each_safe (undo, &owner->undos, struct sem_undo, owner_link) {
        struct sem_set *set = undo->set;
        for (size_t i = 0; i < set->count; i++) {
            int value = set->semaphores[i].value + undo->adjustments[i];
            if (undo->adjustments[i] != 0)
                set->semaphores[i] =
                    (struct semaphore){MAX(0, MIN(value, LINUX_SEMVMX)), task->process->pid};
        }
        set->otime = ipc_now();
        undo_free(undo);
        serve_waiters(set);
    }
    mem_free(owner);
}

static int run_request(struct sem_set *set, struct sem_request *request, int64_t deadline_ns)
{
    bool undoes = false;
    for (size_t i = 0; i < request->count; i++) {
        if (request->operations[i].number >= set->count)
            return -EFBIG;
        request->alters |= request->operations[i].change != 0;
        undoes |= (request->operations[i].flags & LINUX_SEM_UNDO) != 0;
    }
    if (!ipc_permits(request->task, &set->object, request->alters ? MAY_WRITE : MAY_READ))
        return -EACCES;
    request->undo = undoes ? undo_for(request->task, set) : NULL;
    if (undoes && !request->undo)
        return -ENOMEM;

    request->result = try_request(set, request);
    if (request->result == 0 && request->alters)
        serve_waiters(set);
    if (request->result == WAITING)
        list_append(&set->requests, &request->link);
    while (request->result == WAITING) {
        int err = task_sleep(request->task, deadline_ns);
        if (err < 0) /* never restarted */
            finish(request, err == -ETIMEDOUT ? -EAGAIN : -EINTR);
    }
    return request->result;
}

int sem_operate(struct task *task, int32_t id, guest_addr operations, size_t count,
                guest_addr timeout)
{
    if ((int64_t)count > limits[MAX_OPERATIONS])
        return -E2BIG;
    if (count == 0)
        return -EINVAL;
    AUTO(mem) struct linux_sembuf *copy = mem_array(count, sizeof(*copy));
    if (!copy)
        return -ENOMEM;
    int64_t timeout_ns = DEADLINE_NEVER;
    AUTO(ipc) struct ipc_object *object = NULL;
    int err = guest_read(task, copy, operations, count * sizeof(*copy));
    if (err == 0 && timeout.raw != 0)
        err = guest_read_timespec(task, timeout, &timeout_ns);
    if (err == 0)
        err = ipc_get(task, &sets, id, 0, &object);
    if (err < 0)
        return err;
    struct sem_request request = {.task = task, .operations = copy, .count = count};
    return run_request(set_of(object), &request, deadline_after(timeout_ns));
}

static int count_waiters(struct sem_set *set, int number, bool for_zero)
{
    int count = 0;
    list_for_each (request, &set->requests, struct sem_request, link) {
        const struct linux_sembuf *operation = request->blocked_on;
        count += operation->number == number && (operation->change == 0) == for_zero;
    }
    return count;
}

static void assign(struct task *task, struct sem_set *set, size_t first, const uint16_t *values,
                   size_t count)
{
    for (size_t i = 0; i < count; i++) {
        set->semaphores[first + i] = (struct semaphore){values[i], task->process->pid};
        list_for_each (undo, &set->undos, struct sem_undo, set_link)
            undo->adjustments[first + i] = 0;
    }
    set->object.ctime = ipc_now();
    serve_waiters(set);
}

static int control_all(struct task *task, struct sem_set *set, bool sets_them, guest_addr addr)
{
    AUTO(mem) uint16_t *values = mem_array(set->count, sizeof(*values));
    if (!values)
        return -ENOMEM;
    if (!sets_them) {
        for (size_t i = 0; i < set->count; i++)
            values[i] = (uint16_t)set->semaphores[i].value;
        return guest_write(task, addr, values, set->count * sizeof(*values));
    }
    if (guest_read(task, values, addr, set->count * sizeof(*values)) < 0)
        return -EFAULT;
    for (size_t i = 0; i < set->count; i++) {
        if (values[i] > LINUX_SEMVMX)
            return -ERANGE;
    }
    assign(task, set, 0, values, set->count);
    return 0;
}

static int control_values(struct task *task, int32_t id, int number, int command, uint64_t argument)
{
    if (command == LINUX_SETVAL && (uint32_t)argument > LINUX_SEMVMX)
        return -ERANGE;
    bool writes = command == LINUX_SETVAL || command == LINUX_SETALL;
    AUTO(ipc) struct ipc_object *object = NULL;
    int err = ipc_get(task, &sets, id, writes ? MAY_WRITE : MAY_READ, &object);
    if (err < 0)
        return err;
    struct sem_set *set = set_of(object);
    if (command == LINUX_GETALL || command == LINUX_SETALL)
        return control_all(task, set, writes, guest_at(argument));
    if (number < 0 || (size_t)number >= set->count)
        return -EINVAL;
    switch (command) {
    case LINUX_GETPID:
        return set->semaphores[number].pid;
    case LINUX_GETVAL:
        return set->semaphores[number].value;
    case LINUX_SETVAL:
        assign(task, set, number, &(uint16_t){(uint16_t)argument}, 1);
        return 0;
    default:
        return count_waiters(set, number, command == LINUX_GETZCNT);
    }
}

int sem_control(struct task *task, int32_t id, int number, int command, uint64_t argument)
{
    if (id < 0)
        return -EINVAL;
    if (command >= LINUX_GETPID && command <= LINUX_SETALL)
        return control_values(task, id, number, command, argument);
    if (command != LINUX_IPC_INFO && command != LINUX_SEM_INFO)
        return ipc_control(task, &sets, id, command, guest_at(argument));

    bool usage = command == LINUX_SEM_INFO;
    struct linux_seminfo info = {
        .semmap = (int32_t)limits[MAX_IN_ALL],
        .semmni = (int32_t)limits[MAX_SETS],
        .semmns = (int32_t)limits[MAX_IN_ALL],
        .semmnu = (int32_t)limits[MAX_IN_ALL],
        .semmsl = (int32_t)limits[MAX_PER_SET],
        .semopm = (int32_t)limits[MAX_OPERATIONS],
        .semume = (int32_t)limits[MAX_OPERATIONS],
        .semusz = (int32_t)(usage ? sets.count : sizeof(struct sem_undo)),
        .semvmx = LINUX_SEMVMX,
        .semaem = usage ? (int32_t)semaphores_in_use : LINUX_SEMVMX,
    };
    return ipc_write_info(task, &sets, guest_at(argument), &info, sizeof(info));
}
