/* Remembers refusals, and the last text on standard error, by which the supervisor tells a refusal
 * that mattered from a mere probe. A command that succeeds sends none of it. */
#include "sentry/audit/clues.h"

#include "sentry/syscalls/syscalls.h"
#include "sentry/vfs/vfs.h"

#define CLUES_PER_SHELF 32
#define CLUE_TEXT_BYTES 320
#define RECENT_CALLS 100
#define WORDS_BYTES (4 * KIB)
#define WORDS_BYTES_PER_WRITE KIB
#define WORDS_VECTORS_MAX 8

struct clue {
    struct trail_event event;
    uint64_t serial, call_count;
    char texts[CLUE_TEXT_BYTES]; /* each with a NUL */
};

static struct shelf {
    size_t added;
    struct clue clues[CLUES_PER_SHELF];
} shelves[CLUE_SHELF_COUNT];

static uint64_t last_serial;
static char words[WORDS_BYTES];
static size_t words_length;
uint64_t audit_call_count;

static bool repeats(const struct clue *clue, const struct trail_entry *entry)
{
    const struct trail_event *old = &clue->event;
    const struct trail_event *new = &entry->event;
    return old->kind == new->kind && old->command == new->command && old->value == new->value &&
           old->lengths[0] == entry->texts[0].length &&
           (!old->lengths[0] || memcmp(clue->texts, entry->texts[0].bytes, old->lengths[0]) == 0);
}

void clue_remember(const struct task *task, enum clue_shelf index, struct trail_entry *entry)
{
    entry->event.command = task->process->command_id;
    entry->event.pid = task->process->pid;
    size_t length = TRAIL_TEXTS;
    for (size_t i = 0; i < TRAIL_TEXTS; i++)
        length += entry->texts[i].length;
    if (length > CLUE_TEXT_BYTES)
        return;
    struct shelf *shelf = &shelves[index];
    if (!shelf->added || !repeats(&shelf->clues[(shelf->added - 1) % CLUES_PER_SHELF], entry))
        shelf->added++;
    struct clue *clue = &shelf->clues[(shelf->added - 1) % CLUES_PER_SHELF];
    clue->event = entry->event;
    clue->serial = ++last_serial;
    clue->call_count = audit_call_count;
    char *text = clue->texts;
    for (size_t i = 0; i < TRAIL_TEXTS; i++) {
        clue->event.lengths[i] = (uint32_t)entry->texts[i].length;
        if (entry->texts[i].length)
            text = mempcpy(text, entry->texts[i].bytes, entry->texts[i].length);
        *text++ = '\0';
    }
}

void clue_add(const struct task *task, enum clue_shelf index, struct trail_entry *entry)
{
    clue_remember(task, index, entry);
    if (trail_is_wanted())
        trail_add(entry);
}

static size_t keep_words(struct task *task, struct guest_iovec range, size_t most)
{
    size_t length = MIN(range.length, most);
    if (words_length + length > sizeof(words)) {
        size_t kept = sizeof(words) / 2;
        memmove(words, words + words_length - kept, kept);
        words_length = kept;
    }
    if (guest_read(task, words + words_length, range.base, length) == 0)
        words_length += length;
    return length;
}

void audit_error_output(struct task *task, uint32_t number, const struct syscall_args *args,
                        size_t count)
{
    struct guest_iovec ranges[WORDS_VECTORS_MAX] = {{arg_addr(args, 1), count}};
    size_t range_count = number == LINUX_SYS_write ? 1 : MIN(arg_u32(args, 2), ARRAY_SIZE(ranges));
    if (number != LINUX_SYS_write &&
        guest_read(task, ranges, arg_addr(args, 1), range_count * sizeof(*ranges)) < 0)
        return;
    size_t left = MIN(count, WORDS_BYTES_PER_WRITE);
    for (size_t i = 0; i < range_count && left; i++)
        left -= keep_words(task, ranges[i], left);
}

/* Programs look for a file before they make it. */
static bool has_appeared(struct task *task, const struct clue *clue)
{
    AUTO(path) struct path path = {0};
    return clue->event.kind == TRAIL_MISSING &&
           vfs_resolve(task, LINUX_AT_FDCWD, clue->texts, 0, &path) == 0;
}

static void send_clue(const struct clue *clue)
{
    struct trail_entry entry = {.event = clue->event};
    entry.event.flags |= TRAIL_CLUE;
    const char *text = clue->texts;
    for (size_t i = 0; i < TRAIL_TEXTS; i++) {
        entry.texts[i] = (struct trail_text){text, clue->event.lengths[i]};
        text += clue->event.lengths[i] + 1;
    }
    trail_add(&entry);
}

/* The command's oldest clue that is newer than `serial`, or NULL. */
static const struct clue *clue_after(uint32_t command, uint64_t serial)
{
    const struct clue *found = NULL;
    for (const struct shelf *shelf = shelves; shelf < shelves + CLUE_SHELF_COUNT; shelf++) {
        for (size_t i = 0; i < MIN(shelf->added, CLUES_PER_SHELF); i++) {
            const struct clue *clue = &shelf->clues[i];
            if (clue->event.command == command && clue->serial > serial &&
                (!found || clue->serial < found->serial))
                found = clue;
        }
    }
    return found;
}

static void send_clues(struct task *task)
{
    uint32_t command = task->process->command_id;
    uint64_t last = last_serial;
    struct clue clue = {0}; /* A copy, since we may block. */
    for (const struct clue *next;
         (next = clue_after(command, clue.serial)) && next->serial <= last;) {
        clue = *next;
        if (!has_appeared(task, &clue))
            send_clue(&clue);
    }
    trail_add(&(struct trail_entry){
        .event = {.kind = TRAIL_LAST_WORDS, .flags = TRAIL_CLUE, .command = command},
        .texts = {{words, words_length}}});
}

void clues_conclude(struct task *task)
{
    const struct process *process = task->process;
    for (struct shelf *shelf = shelves; shelf < shelves + CLUE_SHELF_COUNT; shelf++) {
        for (size_t i = 0; i < MIN(shelf->added, CLUES_PER_SHELF); i++) {
            struct clue *clue = &shelf->clues[i];
            if (clue->event.pid != process->pid)
                continue;
            if (process->exit_status == 0 || process->child_has_failed)
                clue->event.flags |= TRAIL_SURVIVED;
            else if (audit_call_count - clue->call_count <= RECENT_CALLS)
                clue->event.flags |= TRAIL_RECENT;
        }
    }
    if (process->exit_status != 0 && process->parent)
        process->parent->child_has_failed = true;
    if (process->exit_status != 0 && process->leads_command && task->mm)
        send_clues(task);
}
