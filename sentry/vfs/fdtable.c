/* Descriptor tables. Every slot below `lowest_free` is in use, and a slot's bit in `open` is set
 * exactly when it has a file. Closing can block, so a file always leaves its slot first. */
#include "sentry/vfs/fdtable.h"

#include <string.h>

#include "base/alloc.h"
#include "sentry/kernel/sysctl.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/dnotify.h"
#include "sentry/vfs/locks.h"

#define GROUP_SLOTS 64

struct slot_bits {
    uint64_t open, cloexec;
};

struct fdtable {
    unsigned refs;
    int size; /* a power of two, at least GROUP_SLOTS */
    int lowest_free;
    struct task *borrower;
    struct file **files;
    struct slot_bits *bits; /* one for each GROUP_SLOTS slots */
};

/* Open files are bounded by memory alone. */
static int64_t files_max = INT64_MAX;
SYSCTL(file_max, .path = "fs/file-max", .values = &files_max, .count = 1);

bool fdtable_is_shared(const struct fdtable *table)
{
    return table->refs > 1;
}

struct task *fdtable_borrower(const struct fdtable *table)
{
    return table->borrower;
}

static void recall_loan(const struct fdtable *table)
{
    if (unlikely(table->borrower))
        loan_recall(table->borrower);
}

void fdtable_set_borrower(struct fdtable *table, struct task *task)
{
    recall_loan(table);
    table->borrower = task;
}

void fdtable_clear_borrower(struct fdtable *table, const struct task *task)
{
    if (table->borrower == task)
        table->borrower = NULL;
}

static uint64_t bit_of(int fd)
{
    return UINT64_C(1) << (fd % GROUP_SLOTS);
}

static int make_room(struct fdtable *table, int fd)
{
    if (fd < table->size)
        return 0;
    int size = GROUP_SLOTS;
    while (size <= fd)
        size *= 2;
    AUTO(mem) struct file **files = mem_array(size, sizeof(void *));
    AUTO(mem) struct slot_bits *bits = mem_array(size / GROUP_SLOTS, sizeof(*bits));
    if (!files || !bits)
        return -ENOMEM;
    if (table->size > 0) {
        memcpy(files, table->files, table->size * sizeof(void *));
        memcpy(bits, table->bits, table->size / GROUP_SLOTS * sizeof(*bits));
    }
    mem_free(table->files);
    mem_free(table->bits);
    table->files = TAKE(files);
    table->bits = TAKE(bits);
    table->size = size;
    return 0;
}

/* The lowest slot from `fd` on that is open, or else free; at least `size` if the table has none.
 */
static int find_slot(const struct fdtable *table, int fd, bool open)
{
    for (; fd < table->size; fd = ALIGN_DOWN(fd, GROUP_SLOTS) + GROUP_SLOTS) {
        uint64_t used = table->bits[fd / GROUP_SLOTS].open;
        uint64_t wanted = (open ? used : ~used) >> (fd % GROUP_SLOTS);
        if (wanted)
            return fd + __builtin_ctzll(wanted);
    }
    return fd;
}

static void fill_slot(struct fdtable *table, int fd, struct file *file, bool cloexec)
{
    table->files[fd] = file_get(file);
    table->bits[fd / GROUP_SLOTS].open |= bit_of(fd);
    fdtable_set_cloexec(table, fd, cloexec);
}

static void drop_descriptor(struct fdtable *table, struct file *file)
{
    if (file->inode->locks && !(file->flags & LINUX_O_PATH))
        locks_descriptor_closed(file, table);
    if (file->inode->watches)
        dnotify_descriptor_closed(file, table);
    file_put(file);
}

static void close_slot(struct fdtable *table, int fd)
{
    table->bits[fd / GROUP_SLOTS].open &= ~bit_of(fd);
    table->lowest_free = MIN(table->lowest_free, fd);
    drop_descriptor(table, TAKE(table->files[fd]));
}

static struct file *file_at(const struct fdtable *table, int fd)
{
    recall_loan(table);
    return fd >= 0 && fd < table->size ? table->files[fd] : NULL;
}

static struct fdtable *new_with_room(int highest_fd)
{
    AUTO(mem) struct fdtable *table = MEM_NEW(struct fdtable);
    if (!table || make_room(table, highest_fd) < 0)
        return NULL;
    table->refs = 1;
    return TAKE(table);
}

struct fdtable *fdtable_new(void)
{
    return new_with_room(0);
}

struct fdtable *fdtable_copy(const struct fdtable *table)
{
    int group = table->size / GROUP_SLOTS - 1;
    while (group > 0 && !table->bits[group].open)
        group--;
    struct fdtable *copy = new_with_room(group * GROUP_SLOTS);
    if (!copy)
        return NULL;
    for (int fd = fdtable_next(table, 0); fd >= 0; fd = fdtable_next(table, fd + 1))
        fill_slot(copy, fd, table->files[fd], fdtable_is_cloexec(table, fd));
    copy->lowest_free = table->lowest_free;
    return copy;
}

struct fdtable *fdtable_share(struct fdtable *table)
{
    table->refs++;
    return table;
}

void fdtable_put(struct fdtable *table)
{
    if (--table->refs > 0)
        return;
    for (int fd = fdtable_next(table, 0); fd >= 0; fd = fdtable_next(table, fd + 1))
        close_slot(table, fd);
    mem_free(table->files);
    mem_free(table->bits);
    mem_free(table);
}

int fdtable_unshare(struct task *task)
{
    if (task->fds->refs == 1)
        return 0;
    struct fdtable *copy = fdtable_copy(task->fds);
    if (!copy)
        return -ENOMEM;
    fdtable_put(task->fds);
    task->fds = copy;
    return 0;
}

void fdtable_exec(struct fdtable *table)
{
    for (int fd = fdtable_next(table, 0); fd >= 0; fd = fdtable_next(table, fd + 1)) {
        if (fdtable_is_cloexec(table, fd))
            close_slot(table, fd);
    }
}

struct file *fdtable_get(struct fdtable *table, int fd)
{
    struct file *file = file_at(table, fd);
    return file && !(file->flags & LINUX_O_PATH) ? file_get(file) : NULL;
}

struct file *fdtable_get_any(struct fdtable *table, int fd)
{
    struct file *file = file_at(table, fd);
    return file ? file_get(file) : NULL;
}

int fdtable_next(const struct fdtable *table, int fd)
{
    recall_loan(table);
    fd = find_slot(table, MAX(fd, 0), true);
    return fd < table->size ? fd : -1;
}

bool fdtable_is_cloexec(const struct fdtable *table, int fd)
{
    return file_at(table, fd) && (table->bits[fd / GROUP_SLOTS].cloexec & bit_of(fd));
}

void fdtable_set_cloexec(struct fdtable *table, int fd, bool cloexec)
{
    uint64_t *word = &table->bits[fd / GROUP_SLOTS].cloexec;
    *word = cloexec ? *word | bit_of(fd) : *word & ~bit_of(fd);
}

int fdtable_size(const struct fdtable *table)
{
    return table->size;
}

int fd_limit(const struct task *task)
{
    uint64_t limit = task_rlimit(task, LINUX_RLIMIT_NOFILE);
    return (int)MIN(limit, FDTABLE_SLOTS_MAX);
}

static int first_free(struct fdtable *table)
{
    recall_loan(table);
    table->lowest_free = find_slot(table, table->lowest_free, false);
    return table->lowest_free;
}

bool fd_available(const struct task *task)
{
    return first_free(task->fds) < fd_limit(task);
}

bool fd_surely_available(const struct task *task)
{
    return task->fds->size < fd_limit(task);
}

int fd_install_from(struct task *task, struct file *file, int lowest, bool cloexec)
{
    int fd = first_free(task->fds);
    if (fd < lowest)
        fd = find_slot(task->fds, lowest, false);
    return fd < fd_limit(task) ? fd_install_at(task, file, fd, cloexec) : -EMFILE;
}

int fd_install(struct task *task, struct file *file, bool cloexec)
{
    return fd_install_from(task, file, 0, cloexec);
}

int fd_install_at(struct task *task, struct file *file, int fd, bool cloexec)
{
    struct fdtable *table = task->fds;
    if (fd < 0 || fd >= FDTABLE_SLOTS_MAX)
        return -EBADF;
    recall_loan(table);
    int err = make_room(table, fd);
    if (err < 0)
        return err;
    struct file *old = table->files[fd];
    fill_slot(table, fd, file, cloexec);
    if (old)
        drop_descriptor(table, old);
    return fd;
}

int fd_close(struct task *task, int fd)
{
    if (!file_at(task->fds, fd))
        return -EBADF;
    close_slot(task->fds, fd);
    return 0;
}
