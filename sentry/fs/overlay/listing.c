/* Merged listings: first the lower directory at its own positions, then the index.
 *
 * Entries that the index had when a listing began come in the second part, and are left out of the
 * first. Later ones are left out of the second part, and stand in for the lower name in the first.
 * So a name comes once, even if it is copied up in the middle of the listing. */
#include "base/alloc.h"
#include "sentry/fs/overlay/internal.h"
#include "sentry/fs/tmp/attr.h"

/* Above every position in a hostfs directory. */
#define FIRST_INDEX_POSITION (INT64_C(1) << 40)

struct overlay_dir {
    struct file file;
    struct file *lower; /* NULL until it is listed */
    int64_t index_end;  /* the index's next position when the listing began */
};

struct merging_sink {
    struct dir_sink sink;
    struct dir_sink *target;
    const struct name_table *names;
    int64_t index_end;
    bool full;
};

static bool emit_merged(struct dir_sink *sink, const char *name, uint64_t ino, uint32_t type,
                        int64_t next_position)
{
    struct merging_sink *merging = container_of(sink, struct merging_sink, sink);
    const struct name_entry *entry = names_find(merging->names, name);
    if (entry) {
        if (!entry->inode || entry->position < merging->index_end)
            return true;
        ino = entry->inode->attr.ino;
        type = inode_type(entry->inode);
    }
    merging->full = !merging->target->emit(merging->target, name, ino, type, next_position);
    return !merging->full;
}

/* Returns 1 if the sink has filled up. A directory that the guest has changed is listed even if
 * its lower one is gone or shut. */
static int list_lower(struct task *task, struct overlay_node *node, struct overlay_dir *dir,
                      int64_t position, struct dir_sink *sink)
{
    struct merging_sink merging = {.sink.emit = emit_merged,
                                   .target = sink,
                                   .names = &node->names,
                                   .index_end = dir->index_end};
    int err = dir->lower ? 0 : layer_open(task, node->lower, false, &dir->lower);
    if (err == 0)
        err = dir->lower->ops->readdir(task, dir->lower, position, &merging.sink);
    if (node->anchored && (err == -ENOENT || err == -ESTALE || err == -EACCES))
        return 0;
    return err < 0 ? err : merging.full;
}

static int list_merged(struct task *task, struct overlay_node *node, struct overlay_dir *dir,
                       int64_t position, struct dir_sink *sink)
{
    if (position == DIR_FIRST_POSITION)
        dir->index_end = node->names.next_position;
    if (!node->lower) {
        names_list(&node->names, DIR_FIRST_POSITION, position, dir->index_end, sink);
        return 0;
    }
    /* A listing that began before the directory was detached goes on as it was. */
    bool has_lower = position < FIRST_INDEX_POSITION && (!node->own_data || dir->lower);
    int full = has_lower ? list_lower(task, node, dir, position, sink) : 0;
    if (full == 0)
        names_list(&node->names, FIRST_INDEX_POSITION, position, dir->index_end, sink);
    return MIN(full, 0);
}

static int overlay_readdir(struct task *task, struct file *file, int64_t position,
                           struct dir_sink *sink)
{
    struct overlay_node *node = node_of(file->inode);
    if (node->own_attr)
        attr_file_accessed(file);
    return list_merged(task, node, container_of(file, struct overlay_dir, file), position, sink);
}

static void overlay_dir_release(struct file *file)
{
    struct overlay_dir *dir = container_of(file, struct overlay_dir, file);
    if (dir->lower)
        file_put(dir->lower);
    mem_free(dir);
}

static const struct file_ops overlay_dir_ops = {
    .seek = file_seek,
    .readdir = overlay_readdir,
    .sync = overlay_sync_names,
    .release = overlay_dir_release,
};

int overlay_open_dir(struct overlay_node *dir, uint32_t flags, struct file **out)
{
    struct overlay_dir *opened = MEM_NEW(struct overlay_dir);
    if (!opened)
        return -ENOMEM;
    file_init(&opened->file, &overlay_dir_ops, &dir->inode, flags);
    opened->index_end = dir->names.next_position;
    *out = &opened->file;
    return 0;
}

struct probing_sink {
    struct dir_sink sink;
    bool found;
};

static bool emit_probe(struct dir_sink *sink, UNUSED const char *name, UNUSED uint64_t ino,
                       UNUSED uint32_t type, UNUSED int64_t next_position)
{
    container_of(sink, struct probing_sink, sink)->found = true;
    return false;
}

int overlay_list(struct task *task, struct overlay_node *dir, struct dir_sink *sink)
{
    struct overlay_dir listing = {0};
    int err = list_merged(task, dir, &listing, DIR_FIRST_POSITION, sink);
    if (listing.lower)
        file_put(listing.lower);
    return err;
}

int overlay_check_empty(struct task *task, struct overlay_node *dir)
{
    struct probing_sink probe = {.sink.emit = emit_probe};
    int err = overlay_list(task, dir, &probe.sink);
    return probe.found ? -ENOTEMPTY : err;
}
