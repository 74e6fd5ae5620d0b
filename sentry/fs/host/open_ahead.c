/* While a program reads through a directory, as grep -r does, its files are opened in batches. */
#include <string.h>

#include "base/alloc.h"
#include "sentry/fs/host/foresight.h"
#include "sentry/kernel/task.h"

/* A file that was opened this lately is not likely to be the next. */
#define OPENED_LATELY_NS (10 * HOST_VALID_NS)
#define OPENS_PER_LISTING 3
#define OPEN_AHEAD_MIN 8
#define SHARED_BATCH_MIN 24

static int64_t open_credit;
/* A program that copies files lists the extended attributes of each. */
static int64_t xattrs_wanted_until_ns;

/* The next files of the listing that nobody has opened, each with its NUL; returns how many. */
static size_t choose_files(struct host_inode *dir, size_t most, struct buffer *chosen)
{
    struct host_listing *listing = dir->listing;
    size_t count = 0;
    int64_t now = cache_now_ns();
    while (count < most && listing->next_to_open < listing->count) {
        const struct gofer_record *entry = host_listing_at(listing, listing->next_to_open++);
        if (entry->type != LINUX_S_IFREG)
            continue;
        const char *text = gofer_record_text(entry);
        const struct host_name *name = host_name_find(dir, text);
        const struct host_inode *known = name ? name->inode : NULL;
        if (known && (known->reader || (known->bytes && known->bytes->valid_until_ns > now) ||
                      (known->opened_ns && now - known->opened_ns < OPENED_LATELY_NS)))
            continue;
        buffer_append(chosen, text, strlen(text) + 1);
        count++;
    }
    return count;
}

static void keep_bytes(struct host_inode *file, const struct gofer_record *record, int64_t as_of_ns)
{
    const char *name = gofer_record_text(record);
    size_t length = (size_t)gofer_record_attr(record)->size;
    mem_free(file->bytes);
    file->bytes = mem_alloc(sizeof(*file->bytes) + length);
    if (!file->bytes)
        return;
    *file->bytes = (struct host_bytes){as_of_ns + HOST_VALID_NS, length};
    memcpy(file->bytes->data, name + strlen(name) + 1, length);
    host_keep_warm(file);
}

/* Asks for the next files of the listing. False if there are none, or the gofer refuses. */
static bool ask_for_files(struct host_inode *dir, size_t most, struct gofer_query *query,
                          struct gofer_answer *answer)
{
    AUTO(buffer) struct buffer chosen = {0};
    size_t count = choose_files(dir, most, &chosen);
    earn(&open_credit, -(int64_t)count);
    uint32_t extras =
        GOFER_AND_READ | (xattrs_wanted_until_ns > cache_now_ns() ? GOFER_AND_XATTRS : 0);
    query->request = (struct gofer_request){.op = GOFER_OPEN_MANY,
                                            .flags = hostfs_of(dir)->writable ? 0 : extras};
    query->data = chosen.data;
    query->data_length = chosen.length;
    return count && !chosen.failed && host_ask(dir, NULL, query, answer) >= 0;
}

static void take_in_files(struct host_inode *dir, struct gofer_answer *answer)
{
    int *fd = answer->fds;
    for (const struct gofer_record *record = NULL; gofer_answer_next(answer, &record);) {
        struct host_inode *file;
        if (host_intern_child(dir, gofer_record_text(record), gofer_record_attr(record),
                              answer->as_of_ns, &file) < 0)
            return;
        if (gofer_record_attr(record)->flags & GOFER_ATTR_NO_XATTRS)
            file->no_xattrs_until_ns = answer->as_of_ns + HOST_VALID_NS;
        if (record->has_bytes)
            keep_bytes(file, record, answer->as_of_ns);
        else
            host_keep_reader(file, fd_take(fd++));
        file->reader_foreseen = true;
    }
}

/* A scan can take its names from elsewhere, such as git's index. Opens in a row in a system's
 * directory are seldom one. */
static void list_if_scanned(struct host_inode *dir)
{
    static uint64_t last_ino;
    static int64_t streak;
    streak = dir->id.ino == last_ino ? streak + 1 : 1;
    last_ino = dir->id.ino;
    if (streak == OPENS_PER_LISTING + likely_entries(dir) / NAMES_PER_WALK && !dir->listing &&
        !(dir->flags & GOFER_ATTR_SYSTEM))
        IGNORE(host_listing_fetch(dir, 0));
}

/* If the guest waits on a core of its own, the gofer's thread there does half of the work. */
void open_ahead(struct host_inode *dir)
{
    if (host_is_slow(dir))
        return;
    list_if_scanned(dir);
    if (!dir->listing)
        return;
    earn(&open_credit, CREDIT_PER_MISS);
    if (open_credit < OPEN_AHEAD_MIN)
        return;
    size_t wanted = MIN(dir->listing->count - dir->listing->next_to_open, (size_t)open_credit);
    size_t most = MIN(GOFER_OPEN_MANY_MAX, gofer_spare_descriptors() / 4);
    const struct task *task = task_current();
    unsigned cpu = task && task->thread ? platform_cpu(task->thread) : 0;
    bool shares = wanted >= SHARED_BATCH_MIN && task && task->thread && gofer_is_free_aside(cpu);
    most = MIN(most, shares ? (wanted + 1) / 2 : wanted);

    GOFER_ANSWER(aside);
    shares = shares &&
             ask_for_files(dir, most, &(struct gofer_query){.goes_aside = true, .aside_cpu = cpu},
                           &aside);
    GOFER_ANSWER(answer);
    if (dir->listing && ask_for_files(dir, most, &(struct gofer_query){0}, &answer))
        take_in_files(dir, &answer);
    if (shares && gofer_collect_aside(cpu, &aside) >= 0)
        take_in_files(dir, &aside);
}

void note_opened(struct host_inode *inode, int64_t now_ns)
{
    note_use(&inode->reader_foreseen, &open_credit);
    inode->opened_ns = now_ns;
}

struct host_bytes *host_take_bytes(struct host_inode *inode)
{
    host_cache_trim();
    if (!inode->reader && !inode->bytes && host_first_name(inode)) {
        struct host_inode *dir = host_first_name(inode)->dir;
        AUTO(inode) UNUSED struct inode *held = inode_get(&dir->inode);
        open_ahead(dir);
    }
    AUTO(mem) struct host_bytes *bytes = TAKE(inode->bytes);
    int64_t now = cache_now_ns();
    if (!bytes || inode->reader || bytes->valid_until_ns <= now)
        return NULL;
    note_opened(inode, now);
    return TAKE(bytes);
}

bool host_lacks_xattrs(const struct host_inode *inode)
{
    int64_t now = cache_now_ns();
    xattrs_wanted_until_ns = now + HOST_VALID_NS;
    return inode->no_xattrs_until_ns > now;
}
