/* The calls that the stub answers by itself, from what the sentry has told it. A guest that tampers
 * with this lies only to itself. */
#include "abi/fs.h"
#include "platform/stub/stub.h"

#define PATH_PLACES 4 /* that a path can have in the table */
#define PLAIN_OPEN_FLAGS (LINUX_O_CLOEXEC | LINUX_O_NOCTTY | LINUX_O_NONBLOCK | LINUX_O_LARGEFILE)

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

/* The pending path, or NULL if it is too long. */
static char *copy_path(struct mailbox *mailbox, uint64_t addr)
{
    char *text = mailbox->paths[KNOWN_PATHS].text;
    int64_t size = stub_copy_string(text, (const char *)addr, sizeof(mailbox->paths[0].text));
    return size > 0 && text[size - 1] == '\0' ? text : NULL;
}

static enum path_fact find_fact(const struct mailbox *mailbox, const char *text, size_t *vacant)
{
    size_t first = *vacant = loan_hash(text) % KNOWN_PATHS;
    for (size_t i = PATH_PLACES; mailbox->offer.table_ready && i--;) {
        size_t place = (first + i) % KNOWN_PATHS;
        const struct known_path *known = &mailbox->paths[place];
        if (stub_same_text(known->text, text) && stub_term_holds(&known->term))
            return known->fact;
    }
    for (size_t i = PATH_PLACES; mailbox->offer.table_ready && i--;) {
        if (!stub_term_holds(&mailbox->paths[(first + i) % KNOWN_PATHS].term))
            *vacant = (first + i) % KNOWN_PATHS;
    }
    return PATH_UNKNOWN;
}

/* Returns the error, or 0. */
static int refuse_readlink(struct mailbox *mailbox)
{
    const char *text = (int)mailbox->regs.rdx > 0 ? copy_path(mailbox, mailbox->regs.rdi) : NULL;
    size_t vacant = 0;
    enum path_fact fact = text ? find_fact(mailbox, text, &vacant) : PATH_UNKNOWN;
    mailbox->offer.awaited = text && fact == PATH_UNKNOWN ? (uint8_t)(vacant + 1) : 0;
    return fact == PATH_DIRECTORY ? -EINVAL : fact == PATH_MISSING ? -ENOENT : 0;
}

static bool opens_missing_file(struct mailbox *mailbox)
{
    if (!mailbox->offer.knows_missing || !mailbox->shortcuts.has_free_descriptor ||
        (uint32_t)mailbox->regs.rdx & ~(uint32_t)PLAIN_OPEN_FLAGS)
        return false;
    char *text = copy_path(mailbox, mailbox->regs.rsi);
    if (!text || *text != '/')
        return false;
    for (char *end = text + 1;; end++) {
        char next = *end;
        if (next && next != '/')
            continue;
        size_t vacant;
        *end = '\0';
        enum path_fact fact = find_fact(mailbox, text, &vacant);
        *end = next;
        if (fact == PATH_MISSING || !next)
            return fact == PATH_MISSING;
    }
}

void stub_take_offer(struct mailbox *mailbox)
{
    size_t awaited = mailbox->offer.awaited;
    uint8_t fact = mailbox->offer.fact;
    if (awaited || fact)
        mailbox->offer.awaited = mailbox->offer.fact = 0;
    if (!awaited || !fact)
        return;
    for (size_t i = 0; i < KNOWN_PATHS && !mailbox->offer.table_ready; i++)
        mailbox->paths[i].term.ticks = 0;
    mailbox->offer.table_ready = true;
    mailbox->offer.knows_missing |= fact == PATH_MISSING;
    struct known_path *known = &mailbox->paths[awaited - 1];
    stub_copy(known, &mailbox->paths[KNOWN_PATHS], sizeof(*known));
    known->term = mailbox->offer.term;
    known->fact = fact;
}

bool stub_answer(struct mailbox *mailbox)
{
    struct linux_regs *regs = &mailbox->regs;
    const uint32_t *id = known_id(&mailbox->shortcuts, regs->orig_rax);
    int err = regs->orig_rax == SYS_readlink ? refuse_readlink(mailbox) : 0;
    if (id)
        regs->rax = *id;
    else if (err < 0)
        regs->rax = (uint64_t)(int64_t)err;
    else if (regs->orig_rax == SYS_openat && opens_missing_file(mailbox))
        regs->rax = (uint64_t)-ENOENT;
    else if (regs->orig_rax == SYS_futex && mailbox->shortcuts.may_answer_wakes &&
             stub_wakes_nobody(regs))
        regs->rax = 0;
    else
        return stub_answer_from_loan(mailbox);
    return true;
}
