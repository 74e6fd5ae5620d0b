/* Listings of host directories. An open directory reads from a snapshot, taken when it is read
 * from the start, so that changes never make it skip or repeat an entry. */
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
    mem_free(listing);
}
DEFINE_AUTO(host_listing, struct host_listing, host_listing_put)

const struct gofer_record *host_listing_at(const struct host_listing *listing, size_t index)
{
    const size_t *starts = (const size_t *)listing->starts.data;
    return (const struct gofer_record *)(listing->records.data + starts[index]);
}

/* Appends the record without its attributes, and with the number that the guest sees. */
static void add_entry(struct host_listing *listing, const struct host_inode *dir,
                      const struct gofer_record *record)
{
    const struct gofer_attr *attr = gofer_record_attr(record);
    struct gofer_id id = attr ? attr->id : (struct gofer_id){dir->id.dev, record->ino};
    struct gofer_record entry = {.ino = host_guest_ino(hostfs_of(dir), id),
                                 .length = record->length - (attr ? sizeof(*attr) : 0),
                                 .type = record->type};
    buffer_append(&listing->starts, &listing->records.length, sizeof(size_t));
    buffer_append(&listing->records, &entry, sizeof(entry));
    buffer_append(&listing->records, gofer_record_text(record), entry.length - sizeof(entry));
    listing->count++;
}

/* Returns whether all the entries are now in the name cache. */
static bool take_in_entries(struct host_listing *listing, struct host_inode *dir,
                            const struct gofer_answer *answer)
{
    bool all_cached = true;
    for (const struct gofer_record *record = NULL; gofer_answer_next(answer, &record);) {
        add_entry(listing, dir, record);
        struct host_inode *child;
        if (record->has_attr &&
            host_intern_child(dir, gofer_record_text(record), gofer_record_attr(record),
                              answer->as_of_ns, &child) == 0)
            child->attr_foreseen = true;
        else
            all_cached = false;
    }
    return all_cached;
}

int host_listing_fetch(struct host_inode *dir, bool with_attrs)
{
    AUTO(host_listing) struct host_listing *listing = MEM_NEW(struct host_listing);
    if (!listing)
        return -ENOMEM;
    listing->refs = 1;
    dir->misses = 0;

    /* While a slow listing blocks, names can be evicted or changed. */
    bool complete = !host_is_slow(dir);
    struct gofer_query query = {
        .request = {.op = GOFER_LIST, .flags = with_attrs ? GOFER_WITH_ATTRS : 0}};
    for (bool first = true; query.request.offset != -1; first = false) {
        GOFER_ANSWER(answer);
        int err = (int)host_ask(dir, NULL, &query, &answer);
        if (err < 0)
            return err == -ESTALE ? -ENOENT : err;
        if (first && (complete || answer.offset == -1))
            listing->valid_until_ns = answer.as_of_ns + HOST_VALID_NS;
        complete = take_in_entries(listing, dir, &answer) && complete;
        if (listing->records.failed || listing->starts.failed)
            return -ENOMEM;
        query.request.offset = answer.offset;
    }
    if (complete)
        dir->complete_until_ns = listing->valid_until_ns;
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
