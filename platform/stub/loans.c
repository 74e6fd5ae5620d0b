/* Answers calls from a loan; see platform/loan.h.
 *
 * The sentry can end the loan at any moment. So an answer counts only if the state is still the one
 * that it was made from; otherwise the call goes to the sentry, which stores its result again. */
#include "abi/fs.h"
#include "platform/stub/stub.h"

#define UNANSWERED (-1)

struct attempt {
    const struct linux_regs *regs;
    uint64_t state; /* as the answer leaves it */
};

static int64_t store(uint64_t addr, const void *result, size_t length)
{
    return stub_copy((void *)addr, result, length) < 0 ? UNANSWERED : 0;
}

static int64_t read_at(const struct lent_file *file, const struct linux_regs *regs, uint64_t offset)
{
    uint64_t start = MIN(offset, file->length), left = file->length - start;
    if (offset > INT32_MAX || regs->rdx > INT32_MAX || regs->rsi > LOWER_HALF_END - regs->rdx ||
        (!file->is_whole && (offset > file->length || regs->rdx > left)))
        return UNANSWERED;
    return stub_copy((void *)regs->rsi, file->bytes + start, MIN(regs->rdx, left));
}

static int64_t read_on(const struct lent_file *file, struct attempt *attempt)
{
    int64_t count = read_at(file, attempt->regs, (uint32_t)attempt->state);
    attempt->state += (uint64_t)MAX(count, 0);
    return count;
}

static int64_t seek(struct attempt *attempt)
{
    uint32_t whence = (uint32_t)attempt->regs->rdx, old = (uint32_t)attempt->state;
    uint64_t position = attempt->regs->rsi + (whence == LINUX_SEEK_CUR ? old : 0);
    if (whence > LINUX_SEEK_CUR || position > INT32_MAX)
        return UNANSWERED;
    attempt->state += position - old;
    return (int64_t)position;
}

static bool names_descriptor(uint64_t path, uint64_t flags)
{
    char first = 0;
    return (uint32_t)flags == LINUX_AT_EMPTY_PATH &&
           (!path || (stub_copy(&first, (const void *)path, 1) == 1 && !first));
}

static int64_t answer_from_file(const struct lent_file *file, struct attempt *attempt)
{
    const struct linux_regs *regs = attempt->regs;
    switch (regs->orig_rax) {
    case SYS_read:
        return read_on(file, attempt);
    case SYS_pread64:
        return read_at(file, regs, regs->r10);
    case SYS_lseek:
        return seek(attempt);
    case SYS_fstat:
        return store(regs->rsi, &file->stat, sizeof(file->stat));
    case SYS_newfstatat:
        return names_descriptor(regs->rsi, regs->r10)
                   ? store(regs->rdx, &file->stat, sizeof(file->stat))
                   : UNANSWERED;
    case SYS_statx:
        return names_descriptor(regs->rsi, regs->rdx) && !(regs->r10 & LINUX_STATX_RESERVED)
                   ? store(regs->r8, &file->statx, sizeof(file->statx))
                   : UNANSWERED;
    case SYS_ioctl:
        return (uint32_t)regs->rsi == LINUX_TCGETS ? -ENOTTY : UNANSWERED;
    case SYS_close:
        attempt->state ^= LOAN_STANDS | LOAN_CLOSED;
        return 0;
    default:
        return UNANSWERED;
    }
}

static int64_t answer_from_stream(const struct lent_stream *stream, struct attempt *attempt)
{
    const struct linux_regs *regs = attempt->regs;
    uint32_t done = (uint32_t)attempt->state;
    if (regs->orig_rax != SYS_read || (int)regs->rdi != stream->fd ||
        regs->rdx > stream->length - done || regs->rsi > LOWER_HALF_END - regs->rdx)
        return UNANSWERED;
    attempt->state += regs->rdx;
    return store(regs->rsi, stream->bytes + done, regs->rdx) < 0 ? UNANSWERED : (int64_t)regs->rdx;
}

static bool is_call(const struct status_call *call, const struct linux_regs *regs, uint64_t *path,
                    uint64_t *buffer)
{
    if (regs->orig_rax != (uint64_t)call->number)
        return false;
    if (call->number == SYS_stat || call->number == SYS_lstat) {
        *path = regs->rdi;
        *buffer = regs->rsi;
        return true;
    }
    bool extended = call->number == SYS_statx;
    *path = regs->rsi;
    *buffer = extended ? regs->r8 : regs->rdx;
    return (int)regs->rdi == call->dirfd &&
           (int)(extended ? regs->rdx : regs->r10) == call->flags &&
           (!extended || (uint32_t)regs->r10 == call->mask);
}

static int64_t answer_from_directory(const struct lent_directory *dir, struct attempt *attempt)
{
    char path[LENT_PREFIX_MAX + LINUX_NAME_MAX + 1];
    uint64_t path_addr, buffer;
    if (!is_call(&dir->call, attempt->regs, &path_addr, &buffer))
        return UNANSWERED;
    int64_t size = stub_copy_string(path, (const char *)path_addr, sizeof(path));
    if (size <= dir->prefix_length || path[size - 1] != '\0')
        return UNANSWERED;
    for (size_t i = 0; i < dir->prefix_length; i++) {
        if (path[i] != dir->prefix[i])
            return UNANSWERED;
    }
    const char *name = path + dir->prefix_length;
    for (uint32_t slot = loan_hash(name); dir->slots[slot % LENT_SLOTS]; slot++) {
        const char *entry =
            (const char *)dir + (size_t)dir->slots[slot % LENT_SLOTS] * LENT_ENTRY_UNIT;
        if (stub_same_text(entry + dir->result_bytes, name)) {
            attempt->state += (uint32_t)attempt->state < LENT_ENTRIES_MAX;
            return store(buffer, entry, dir->result_bytes);
        }
    }
    return UNANSWERED;
}

/* Keeps the bytes at `src`, and `model` to describe them. */
static bool keep(struct mailbox *mailbox, struct attempt *attempt, struct gathered_write model,
                 uint64_t src)
{
    size_t before = (uint32_t)attempt->state, after = before + gathered_size(model.length);
    struct gathered_write *write = mailbox_gathered(mailbox, before);
    if (after > LOAN_BYTES ||
        stub_copy((char *)write - model.length, (const void *)src, model.length) < 0)
        return false;
    *write = model;
    mailbox->loan.gathered = (uint32_t)after;
    attempt->state += after - before;
    return true;
}

static int64_t answer_from_actions(struct mailbox *mailbox, struct lent_actions *actions,
                                   struct attempt *attempt)
{
    const struct linux_regs *regs = attempt->regs;
    int signal = (int)regs->rdi;
    if (regs->orig_rax != SYS_rt_sigaction || signal < 1 || signal > LINUX_NSIG ||
        signal == LINUX_SIGKILL || signal == LINUX_SIGSTOP || regs->r10 != sizeof(uint64_t) ||
        !regs->rsi == !regs->rdx || actions->changed & LINUX_SIGBIT(signal))
        return UNANSWERED;
    if (regs->rdx)
        return store(regs->rdx, &actions->of[signal - 1], sizeof(actions->of[0]));
    actions->changed |= LINUX_SIGBIT(signal);
    struct gathered_write write = {.length = sizeof(actions->of[0]), .offset = signal};
    return keep(mailbox, attempt, write, regs->rsi) ? 0 : UNANSWERED;
}

static int64_t gather(struct mailbox *mailbox, struct attempt *attempt)
{
    const struct linux_regs *regs = attempt->regs;
    const struct write_targets *targets = &mailbox->loan.targets;
    bool at_offset = regs->orig_rax == SYS_pwrite64;
    uint32_t target = 0;
    while (target < WRITE_TARGETS && targets->fds[target] != (int)regs->rdi)
        target++;
    if ((regs->orig_rax != SYS_write && !at_offset) || target == WRITE_TARGETS ||
        (int)regs->rdi < 0 || regs->rdx > GATHERED_BYTES_MAX ||
        regs->rsi > LOWER_HALF_END - regs->rdx || (at_offset && regs->r10 > GATHERED_OFFSET_MAX))
        return UNANSWERED;
    if (targets->discards[target])
        return (int64_t)regs->rdx;
    struct gathered_write write = {.target = target,
                                   .length = (uint32_t)regs->rdx,
                                   .offset = at_offset ? (int64_t)regs->r10 : -1};
    return keep(mailbox, attempt, write, regs->rsi) ? (int64_t)write.length : UNANSWERED;
}

bool stub_answer_from_loan(struct mailbox *mailbox)
{
    struct loan *loan = &mailbox->loan;
    struct linux_regs *regs = &mailbox->regs;
    uint64_t state = atomic_load(&loan->state);
    if (!(state & LOAN_STANDS) || !stub_term_holds(&loan->term))
        return false;
    void *lent = mailbox->data + loan->offset;
    struct attempt attempt = {.regs = regs, .state = state};
    int64_t result = UNANSWERED;
    if (loan->kind == LOAN_WRITES)
        result = gather(mailbox, &attempt);
    else if (loan->kind == LOAN_ACTIONS)
        result = answer_from_actions(mailbox, lent, &attempt);
    else if (loan->kind == LOAN_DIRECTORY)
        result = answer_from_directory(lent, &attempt);
    else if (loan->kind == LOAN_STREAM)
        result = answer_from_stream(lent, &attempt);
    else if ((int)regs->rdi == ((const struct lent_file *)lent)->fd)
        result = answer_from_file(lent, &attempt);
    if (result == UNANSWERED ||
        !atomic_compare_exchange_strong(&loan->state, &state, attempt.state))
        return false;
    regs->rax = (uint64_t)result;
    return true;
}
