/* Decides what to lend to a task's stub, and takes the outcome back. A loan that involves a
 * descriptor is noted in its table, so that whoever else uses the table recalls it first. */
#include "sentry/vfs/loans.h"

#include <string.h>

#include "abi/syscall_table.h"
#include "base/hash.h"
#include "sentry/kernel/delivery.h"
#include "sentry/vfs/dentry.h"
#include "sentry/vfs/fdtable.h"
#include "sentry/vfs/status.h"
#include "sentry/vfs/vfs.h"

/* Of a file that may not be read on, such as a library, only this much is lent. */
#define HEAD_BYTES KIB
#define WHOLE_BYTES_MAX (LOAN_BYTES - sizeof(struct lent_file) - 1)
/* So many stat calls in a row in one directory, or answers from the last, suggest a scan. */
#define SCAN_CALLS 3
/* Of a stream, so many times as much is lent as a run of reads has taken, within these bounds. */
#define STREAM_FACTOR 4
#define STREAM_BYTES_MIN 512
#define STREAM_BYTES_MAX (64 * KIB)

static bool is_lendable(const struct inode *inode)
{
    return inode->ops->is_settled && inode->ops->is_settled(inode) && !inode->watches &&
           !inode->locks;
}

void loan_lend(struct task *task, enum loan_kind kind, uint32_t progress, uint32_t epoch,
               int64_t valid_ns)
{
    task->loan.kind = kind;
    task->loan.is_over = false;
    platform_lend(task->thread, kind, progress, epoch, valid_ns);
}

static void lend_file(struct task *task, struct file *file, int fd, bool with_bytes)
{
    const uint32_t unusual = LINUX_O_ACCMODE | LINUX_O_PATH | LINUX_O_DIRECT;
    const struct inode *inode = file->inode;
    uint32_t epoch = platform_paths_epoch();
    if (file->flags & unusual || !inode_is_regular(inode) || !is_lendable(inode))
        return;
    const struct dentry *parent = file->path.dentry->parent;
    struct lent_file *lent = platform_loan_room(task->thread, LOAN_BYTES);
    if (!lent || (parent && parent->inode->watches))
        return;
    int64_t size = inode->attr.size, valid_until_ns = inode->attr_valid_until_ns;
    bool whole = (uint64_t)size <= (task->loan.reads_on ? WHOLE_BYTES_MAX : HEAD_BYTES);
    struct guest_io bytes = guest_io_buffer(lent->bytes, whole ? (size_t)size + 1 : HEAD_BYTES);
    int64_t length =
        with_bytes ? file->ops->read(task, file, &(struct file_io){.data = &bytes}) : 0;

    /* The read may have blocked. Until then, no other thread could have used the descriptor. */
    AUTO(file) struct file *installed = fdtable_get(task->fds, fd);
    const unsigned our_references = 3;
    if (length < 0 || installed != file || file->refs != our_references ||
        file->position > INT32_MAX)
        return;
    *lent = (struct lent_file){.fd = fd,
                               .length = (uint32_t)length,
                               .is_whole = with_bytes && whole && length == size,
                               .stat = stat_of(inode->fs, &inode->attr),
                               .statx = statx_of(&file->path, &inode->attr, false)};
    task->loan.file = file_get(file);
    task->loan.fd = fd;
    task->loan.has_bytes = with_bytes;
    fdtable_set_borrower(task->fds, task);
    loan_lend(task, LOAN_FILE, (uint32_t)file->position, epoch, valid_until_ns - cache_now_ns());
}

void loan_offer_file(struct task *task, struct file *file, int fd)
{
    lend_file(task, file, fd, true);
}

void loan_offer_position(struct task *task, struct file *file, int fd, bool has_sought)
{
    file->is_sought |= has_sought;
    if (file->is_sought && !gathering_is_likely(task))
        lend_file(task, file, fd, false);
}

void loan_offer_stream(struct task *task, struct file *file, int fd, size_t count)
{
    struct task_loan *loan = &task->loan;
    bool follows = loan->reads.event + 1 == loan->events && loan->reads.fd == fd;
    loan->reads.bytes = (follows ? loan->reads.bytes : 0) + count;
    loan->reads.event = loan->events;
    loan->reads.fd = fd;
    /* A stub stores its answer before it knows that the loan stands, so nobody else may be able to
     * take those bytes. */
    const unsigned our_references = 2;
    if (!follows || count > STREAM_BYTES_MAX / 2 || file->refs != our_references ||
        fdtable_is_shared(task->fds) || file->inode->watches || gathering_is_likely(task))
        return;
    size_t length = MIN(STREAM_BYTES_MIN + STREAM_FACTOR * loan->reads.bytes, STREAM_BYTES_MAX);
    struct lent_stream *lent = platform_loan_room(task->thread, sizeof(*lent) + length);
    if (!lent || !(length = file->ops->lend(task, file, lent->bytes, length)))
        return;
    *lent = (struct lent_stream){.fd = fd, .length = (uint32_t)length};
    loan->file = file_get(file);
    fdtable_set_borrower(task->fds, task);
    loan_lend(task, LOAN_STREAM, 0, platform_paths_epoch(), NS_PER_SEC);
}

struct packer {
    struct attr_sink sink;
    const struct path *dir;
    struct lent_directory *lent;
    bool extended;
    size_t used, count;
    uint16_t slots[LENT_SLOTS]; /* the guest could change the lent ones under us */
};

static void pack_entry(struct attr_sink *sink, const char *name, const struct inode_attr *attr)
{
    struct packer *packer = container_of(sink, struct packer, sink);
    size_t result_bytes = packer->extended ? sizeof(struct linux_statx) : sizeof(struct linux_stat);
    size_t name_bytes = strlen(name) + 1;
    size_t end = ALIGN_UP(packer->used + result_bytes + name_bytes, LENT_ENTRY_UNIT);
    /* A file with other links can change without its directory's knowledge. */
    if ((attr->mode & LINUX_S_IFMT) != LINUX_S_IFREG || attr->nlink != 1 || end > LOAN_BYTES ||
        packer->count == LENT_ENTRIES_MAX)
        return;
    void *entry = (char *)packer->lent + packer->used;
    if (packer->extended)
        *(struct linux_statx *)entry = statx_of(packer->dir, attr, true);
    else
        *(struct linux_stat *)entry = stat_of(path_inode(packer->dir)->fs, attr);
    memcpy((char *)entry + result_bytes, name, name_bytes);

    uint32_t slot = loan_hash(name);
    while (packer->slots[slot % ARRAY_SIZE(packer->slots)])
        slot++;
    packer->slots[slot % ARRAY_SIZE(packer->slots)] = (uint16_t)(packer->used / LENT_ENTRY_UNIT);
    packer->used = end;
    packer->count++;
}

static bool has_mount_points(const struct dentry *dir)
{
    list_for_each (child, &dir->children, struct dentry, sibling_link) {
        if (child->mounts || child->grafted)
            return true;
    }
    return false;
}

static void lend_directory(struct task *task, const struct status_call *call, const char *prefix)
{
    uint32_t epoch = platform_paths_epoch();
    int64_t valid_until_ns;
    AUTO(path) struct path dir = {0};
    if (vfs_resolve_timed(task, call->dirfd, prefix, LINUX_AT_EMPTY_PATH, &dir, &valid_until_ns) <
        0)
        return;
    AUTO(file) struct file *base = fdtable_get_any(task->fds, call->dirfd);
    struct inode *inode = path_inode(&dir);
    struct packer packer = {.sink = {.emit = pack_entry, .hits = task->loan.scan_hits},
                            .dir = &dir,
                            .lent = platform_loan_room(task->thread, LOAN_BYTES),
                            .extended = call->number == LINUX_SYS_statx,
                            .used = offsetof(struct lent_directory, entries)};
    task->loan.scan_hits = 0;
    if (!packer.lent || !inode_is_directory(inode) || !is_lendable(inode) ||
        (base && (*prefix || base->inode != inode)) ||
        inode->ops->list_attrs(inode, LENT_ENTRIES_MAX, &packer.sink) < 0 ||
        has_mount_points(dir.dentry))
        return;
    AUTO(file) struct file *base_now = fdtable_get_any(task->fds, call->dirfd);
    if (base_now != base)
        return;

    struct lent_directory *lent = packer.lent;
    lent->call = *call;
    lent->result_bytes = packer.extended ? sizeof(struct linux_statx) : sizeof(struct linux_stat);
    lent->prefix_length = (uint32_t)strlen(prefix);
    memcpy(lent->prefix, prefix, strlen(prefix));
    memcpy(lent->slots, packer.slots, sizeof(packer.slots));
    if (base)
        fdtable_set_borrower(task->fds, task);
    loan_lend(task, LOAN_DIRECTORY, 0, epoch,
              MIN(valid_until_ns, packer.sink.valid_until_ns) - cache_now_ns());
}

bool loan_is_scanning(const struct task *task)
{
    return task->loan.scan_hits >= SCAN_CALLS;
}

void loan_offer_directory(struct task *task, const struct status_call *call, const char *path)
{
    struct task_loan *loan = &task->loan;
    const char *slash = strrchr(path, '/');
    size_t length = slash ? (size_t)(slash + 1 - path) : 0;
    if (!*path || length >= LENT_PREFIX_MAX || call->flags & LINUX_AT_STATX_FORCE_SYNC)
        return;
    uint64_t key = hash_bytes(path, length, (uint64_t)call->dirfd);
    bool follows = loan->scan_event + 1 == loan->events && loan->scan_key == key;
    loan->scan_streak = follows ? loan->scan_streak + 1 : 1;
    loan->scan_key = key;
    loan->scan_event = loan->events;
    /* Where a loan cannot be had or does not help, it is tried ever more seldom. */
    bool is_due = loan->scan_streak >= SCAN_CALLS && !(loan->scan_streak & (loan->scan_streak + 1));
    if (!is_due && !loan_is_scanning(task))
        return;
    char prefix[LENT_PREFIX_MAX];
    *(char *)mempcpy(prefix, path, length) = '\0';
    lend_directory(task, call, prefix);
}

void loan_recall(struct task *task)
{
    struct task_loan *loan = &task->loan;
    if (loan->is_over)
        return;
    loan->is_over = true;
    struct loan_outcome outcome = platform_end_loan(task->thread);
    fdtable_clear_borrower(task->fds, task);
    if (loan->kind == LOAN_ACTIONS) {
        signal_take_back_actions(task, outcome.progress);
        return;
    }
    if (loan->kind == LOAN_DIRECTORY) {
        loan->scan_hits = MIN(outcome.progress, LENT_ENTRIES_MAX);
        return;
    }
    if (loan->kind == LOAN_STREAM) {
        loan->reads.bytes += outcome.progress;
        loan->file->ops->take_back(loan->file, outcome.progress);
        return;
    }
    loan->file->position = outcome.progress;
    if (loan->has_bytes && loan->file->inode->attr.size > (int64_t)HEAD_BYTES)
        loan->reads_on = outcome.progress >= HEAD_BYTES;
    /* Our own reference keeps this from blocking. */
    if (outcome.closed)
        IGNORE(fd_close(task, loan->fd));
}

void loan_settle(struct task *task)
{
    struct task_loan *loan = &task->loan;
    loan->events++;
    if (unlikely(fdtable_borrower(task->fds)))
        loan_recall(fdtable_borrower(task->fds));
    if (likely(loan->kind == LOAN_NONE))
        return;
    loan_recall(task);
    const struct linux_regs *regs = platform_regs(task->thread);
    if (loan->kind == LOAN_FILE && loan->has_bytes && regs->orig_rax == LINUX_SYS_read &&
        (int)regs->rdi == loan->fd)
        loan->reads_on = true;
    loan->kind = LOAN_NONE;
    if (loan->file)
        file_put(TAKE(loan->file));
}
