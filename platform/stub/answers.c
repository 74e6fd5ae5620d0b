/* The calls that the stub answers by itself, from what the sentry has told it. A guest that tampers
 * with this lies only to itself. */
#include "platform/stub/stub.h"

#define DIRECTORY_PLACES 4 /* that a path can have in the table */

bool stub_term_holds(const struct term *term)
{
    return cpu_ticks() - term->since < term->ticks && term->epoch == stub.doorbell->paths_epoch;
}

bool stub_same_text(const char *left, const char *right)
{
    for (; *left == *right; left++, right++) {
        if (!*left)
            return true;
    }
    return false;
}

static const uint32_t *known_id(const struct platform_shortcuts *shortcuts, uint64_t number)
{
    switch (number) {
    case SYS_getpid:
        return &shortcuts->pid;
    case SYS_gettid:
        return &shortcuts->tid;
    case SYS_getuid:
        return &shortcuts->uid;
    case SYS_geteuid:
        return &shortcuts->euid;
    case SYS_getgid:
        return &shortcuts->gid;
    case SYS_getegid:
        return &shortcuts->egid;
    default:
        return NULL;
    }
}

static bool names_known_directory(struct mailbox *mailbox)
{
    struct known_directory *wanted = &mailbox->directories[KNOWN_DIRECTORIES];
    mailbox->directory.awaited = 0;
    int64_t size =
        stub_copy_string(wanted->path, (const char *)mailbox->regs.rdi, sizeof(wanted->path));
    if (size <= 0 || wanted->path[size - 1] != '\0')
        return false;
    size_t first = loan_hash(wanted->path) % KNOWN_DIRECTORIES, vacant = first;
    for (size_t i = DIRECTORY_PLACES; mailbox->directory.table_ready && i--;) {
        size_t place = (first + i) % KNOWN_DIRECTORIES;
        if (!stub_term_holds(&mailbox->directories[place].term))
            vacant = place;
        else if (stub_same_text(mailbox->directories[place].path, wanted->path))
            return true;
    }
    mailbox->directory.awaited = (uint8_t)(vacant + 1);
    return false;
}

void stub_take_offer(struct mailbox *mailbox)
{
    size_t awaited = mailbox->directory.awaited;
    bool offered = mailbox->directory.offered;
    if (awaited || offered)
        mailbox->directory.awaited = mailbox->directory.offered = 0;
    if (!awaited || !offered)
        return;
    for (size_t i = 0; i < KNOWN_DIRECTORIES && !mailbox->directory.table_ready; i++)
        mailbox->directories[i].term.ticks = 0;
    mailbox->directory.table_ready = true;
    struct known_directory *known = &mailbox->directories[awaited - 1];
    stub_copy(known, &mailbox->directories[KNOWN_DIRECTORIES], sizeof(*known));
    known->term = mailbox->directory.term;
}

bool stub_answer(struct mailbox *mailbox)
{
    struct linux_regs *regs = &mailbox->regs;
    const uint32_t *id = known_id(&mailbox->shortcuts, regs->orig_rax);
    if (id)
        regs->rax = *id;
    else if (regs->orig_rax == SYS_readlink && names_known_directory(mailbox))
        regs->rax = (uint64_t)-EINVAL;
    else if (regs->orig_rax == SYS_futex && mailbox->shortcuts.may_answer_wakes &&
             stub_wakes_nobody(regs))
        regs->rax = 0;
    else
        return stub_answer_from_loan(mailbox);
    return true;
}
