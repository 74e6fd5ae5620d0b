/* Listings of host directories. An open directory reads from a snapshot, taken when it is read
 * from the start, so that changes never make it skip or repeat an entry. */
#include <string.h>

#include "base/alloc.h"
#include "sentry/fs/host/hostfs.h"

struct host_directory {
    struct file file;
    struct host_listing *listing;
};

void host_listing_put(struct host_listing *listing)
{
    if (--listing->refs)
        return;
    buffer_cleanup(&listing->records);
    buffer_cleanup(&listing->starts);
    mem_free(listing->by_name);
    mem_free(listing);
}
DEFINE_AUTO(host_listing, struct host_listing, host_listing_put)

const struct gofer_record *host_listing_at(const struct host_listing *listing, size_t index)
{
    const size_t *starts = (const size_t *)listing->starts.data;
    return (const struct gofer_record *)(listing->records.data + starts[index]);
}

static size_t slot_mask(const struct host_listing *listing)
{
    return (size_t)(UINT64_MAX >> __builtin_clzll(2 * listing->count + 1));
}

/* The slot that has `name`, or the free one where it belongs. */
static uint32_t *slot_for(const struct host_listing *listing, const char *name)
{
    for (size_t at = hash_bytes(name, strlen(name), 0);; at++) {
        uint32_t *slot = &listing->by_name[at & slot_mask(listing)];
        if (!*slot || strcmp(gofer_record_text(host_listing_at(listing, *slot - 1)), name) == 0)
            return slot;
    }
}

static bool index_names(struct host_listing *listing)
{
    listing->by_name = mem_array(slot_mask(listing) + 1, sizeof(*listing->by_name));
    for (size_t i = 0; listing->by_name && i < listing->count; i++)
        *slot_for(listing, gofer_record_text(host_listing_at(listing, i))) = (uint32_t)i + 1;
    return listing->by_name;
}

static int intern_entry(struct host_inode *dir, const struct gofer_record *entry, int64_t as_of_ns)
{
    struct host_inode *child;
    int err = host_intern_child(dir, gofer_record_text(entry), gofer_record_attr(entry), as_of_ns,
                                &child);
    if (err == 0)
        child->attr_foreseen = true;
    return err;
}

int64_t host_listing_find(const struct host_inode *dir, const char *name)
{
    struct host_listing *listing = dir->listing;
    uint32_t found =
        listing && (listing->by_name || index_names(listing)) ? *slot_for(listing, name) : 0;
    return (int64_t)found - 1;
}

int host_listing_intern(struct host_inode *dir, const char *name)
{
    const struct host_listing *listing = dir->listing;
    if (!listing || !listing->has_all_names || listing->valid_until_ns <= cache_now_ns())
        return -EAGAIN;
    int64_t index = host_listing_find(dir, name);
    const struct gofer_record *found = index < 0 ? NULL : host_listing_at(listing, (size_t)index);
    if (found ? !found->has_attr : !listing->by_name)
        return -EAGAIN;
    int64_t as_of_ns = listing->valid_until_ns - HOST_VALID_NS;
    return found ? intern_entry(dir, found, as_of_ns) : host_name_set(dir, name, NULL, as_of_ns);
}

/* Appends the records, with the numbers that the guest sees. Returns whether all have attributes
 * and, if `caches`, are in the name cache now. */
static bool take_in_entries(struct host_listing *listing, struct host_inode *dir,
                            const struct gofer_answer *answer, bool caches)
{
    size_t base = listing->records.length;
    buffer_append(&listing->records, answer->body, answer->length);
    bool is_complete = true;
    for (const struct gofer_record *record = NULL;
         !listing->records.failed && gofer_answer_next(answer, &record);) {
        size_t start = base + (size_t)((const char *)record - answer->body);
        const struct gofer_attr *attr = gofer_record_attr(record);
        struct gofer_id id = attr ? attr->id : (struct gofer_id){dir->id.dev, record->ino};
        ((struct gofer_record *)(listing->records.data + start))->ino =
            host_guest_ino(hostfs_of(dir), id);
        buffer_append(&listing->starts, &start, sizeof(start));
        listing->count++;
        if (!attr || (caches && intern_entry(dir, record, answer->as_of_ns) < 0))
            is_complete = false;
    }
    return is_complete;
}

int host_listing_fetch(struct host_inode *dir, uint32_t flags)
{
    AUTO(host_listing) struct host_listing *listing = MEM_NEW(struct host_listing);
    if (!listing)
        return -ENOMEM;
    listing->refs = 1;
    dir->misses = dir->fruitless_walks = 0;

    /* In a writable tree, the guest's changes reach cached inodes but not a listing's records. */
    bool caches = hostfs_of(dir)->writable;
    /* While a slow listing blocks, names can be evicted or changed. */
    bool complete = !host_is_slow(dir);
    struct gofer_query query = {.request = {.op = GOFER_LIST, .flags = flags},
                                .lets_others_run = flags & GOFER_WITH_ATTRS && !caches};
    for (bool first = true; query.request.offset != -1; first = false) {
        GOFER_ANSWER(answer);
        int err = (int)host_ask(dir, NULL, &query, &answer);
        if (err < 0)
            return err == -ESTALE ? -ENOENT : err;
        if (first && (complete || answer.offset == -1))
            listing->valid_until_ns = answer.as_of_ns + HOST_VALID_NS;
        complete = take_in_entries(listing, dir, &answer, caches) && complete;
        if (listing->records.failed || listing->starts.failed)
            return -ENOMEM;
        query.request.offset = answer.offset;
    }
    if (complete && caches)
        dir->complete_until_ns = listing->valid_until_ns;
    listing->has_attrs = complete && !caches;
    listing->has_all_names = !host_is_slow(dir) && !caches;
    host_cool(dir);
    dir->listing = TAKE(listing);
    host_keep_warm(dir);
    return 0;
}

static int directory_readdir(UNUSED struct task *task, struct file *file, int64_t position,
                             struct dir_sink *sink)
{
    struct host_directory *directory = container_of(file, struct host_directory, file);
    if (position == DIR_FIRST_POSITION || !directory->listing) {
        struct host_listing *fresh;
        int err = host_list(host_inode_of(file->inode), &fresh);
        if (err < 0)
            return err;
        host_listing_cleanup(&directory->listing);
        directory->listing = fresh;
    }
    /* Our own reference: the sink may block. */
    AUTO(host_listing) struct host_listing *listing = directory->listing;
    listing->refs++;
    for (; (uint64_t)(position - DIR_FIRST_POSITION) < listing->count; position++) {
        const struct gofer_record *entry =
            host_listing_at(listing, (size_t)(position - DIR_FIRST_POSITION));
        if (!sink->emit(sink, gofer_record_text(entry), entry->ino, entry->type, position + 1))
            break;
    }
    return 0;
}

static int directory_sync(UNUSED struct task *task, struct file *file, UNUSED bool data_only)
{
    return host_sync(host_inode_of(file->inode), false);
}

static void directory_release(struct file *file)
{
    struct host_directory *directory = container_of(file, struct host_directory, file);
    host_listing_cleanup(&directory->listing);
    mem_free(directory);
}

static const struct file_ops directory_ops = {
    .seek = file_seek,
    .readdir = directory_readdir,
    .sync = directory_sync,
    .release = directory_release,
};

int host_directory_open(struct host_inode *dir, uint32_t flags, struct file **out)
{
    struct host_directory *directory = MEM_NEW(struct host_directory);
    if (!directory)
        return -ENOMEM;
    file_init(&directory->file, &directory_ops, &dir->inode, flags);
    *out = &directory->file;
    return 0;
}
