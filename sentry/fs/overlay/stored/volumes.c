/* Opens volumes, and mounts their layers. */
#include "sentry/fs/overlay/stored/volumes.h"

#include "base/alloc.h"
#include "gofer/policy.h"
#include "sentry/fs/overlay/stored/volume.h"
#include "sentry/kernel/budget.h"

_Static_assert((int)ENTRY_COVERS_LOWER == LAYER_COVERS_LOWER &&
                   (int)ENTRY_CHANGED == LAYER_NAME_CHANGED,
               "entries' flags are stored as they are");

/* The supervisor does not wait long for the end. */
#define LAST_COMPACTION_BYTES_MAX (128 * MIB)

static struct stored_volume *volumes[GOFER_VOLUMES_MAX];

static int volume_usage(UNUSED struct filesystem *fs, struct fs_usage *usage)
{
    uint64_t limit = MAX(sandbox_config()->disk_bytes, disk_room());
    *usage = (struct fs_usage){.blocks = limit / PAGE_BYTES,
                               .free_blocks = disk_room() / PAGE_BYTES,
                               .files = limit / RECORD_CHARGE_BYTES,
                               .free_files = disk_room() / RECORD_CHARGE_BYTES};
    return 0;
}

/* Appends a struct journal for each that counts. */
static int open_journals(uint32_t number, struct buffer *journals)
{
    for (int64_t position = 0;; position++) {
        GOFER_ANSWER(answer);
        struct gofer_query query = {
            .request = {.op = GOFER_JOURNAL_OPEN, .tree = number, .offset = position}};
        int err = (int)gofer_ask(&query, &answer);
        if (err < 0)
            return err == -ENOENT && position > 0 ? 0 : err;
        struct journal journal = {fd_take(&answer.fds[0]), answer.offset >= 0, answer.offset};
        if (position > 0 && journal.length == 0)
            host_close(journal.fd);
        else
            buffer_append(journals, &journal, sizeof(journal));
        if (journals->failed || (journal.length != 0 && journal_is_whole(journal.fd)))
            return journals->failed ? -ENOMEM : 0;
    }
}

static int load(struct stored_volume *volume)
{
    AUTO(buffer) struct buffer opened = {0};
    int err = open_journals(volume->number, &opened);
    struct journal *journals = (struct journal *)opened.data;
    size_t count = opened.length / sizeof(*journals);
    if (err == 0)
        err = journal_load(&volume->index, journals, count);
    if (err < 0)
        return err;
    volume->journals = mem_array(count, sizeof(*volume->journals));
    for (size_t i = 0; i < count; i++) {
        struct host_fd *host = volume->journals ? host_fd_new(journals[i].fd) : NULL;
        if (!host)
            return -ENOMEM;
        volume->journals[volume->journal_count++] =
            (struct loaded_journal){host, journals[i].length};
    }
    volume->synced = journals[0].is_complete ? journals[0].length : 0;
    volume->last_stored_origin = volume->index.origins.prev;
    volume->live_bytes = volume->index.origins_by_id.count * RECORD_WEIGHT_BYTES / 2;
    list_for_each (node, &volume->index.nodes, struct layer_node, link)
        volume->live_bytes += layer_node_weight(node);
    return 0;
}

/* A failure ends the sandbox, so nothing is undone. */
static int open_volume(uint32_t number)
{
    if (volumes[number])
        return 0;
    struct stored_volume *volume = volumes[number] = MEM_NEW(struct stored_volume);
    if (!volume)
        return -ENOMEM;
    filesystem_init(&volume->fs, "stored", 0);
    volume->fs.usage = volume_usage;
    volume->number = number;
    layer_index_init(&volume->index);
    list_init(&volume->dirty_records);
    list_init(&volume->dirty_names);
    records_are_made = true;
    return load(volume);
}

static int begin_layer(struct task *task, struct overlay_node *root,
                       const struct mount_config *mount)
{
    if (root->lower)
        return record_new(root, 0) ? 0 : -ENOMEM;
    struct new_inode spec = {
        .mode = LINUX_S_IFDIR | mount->mode, .uid = mount->uid, .gid = mount->gid};
    int err = node_give_upper(task, root, &spec);
    root->inode.attr.nlink = 2;
    return err;
}

int volumes_mount(struct task *task, const struct mount_config *mount, struct inode *lower,
                  struct inode **root)
{
    int err = open_volume(mount->volume - 1);
    if (err < 0)
        return err;
    struct overlay_node *node =
        overlay_new_stored(volumes[mount->volume - 1], &volumes[mount->volume - 1]->fs, lower);
    if (!node)
        return -ENOMEM;
    overlay_of(node)->copies_moves = mount->is_project;
    const char *path = mount->is_cache ? "/" : mount->path;
    err = layer_restore(task, node, path);
    if (err == -ENOENT)
        err = begin_layer(task, node, mount);
    if (err < 0)
        return err;
    node->record->layer_path = path;
    linked_name_layer(node);
    /* The first reference is never dropped: a file must not look removed when it is unmounted. */
    *root = inode_get(&node->inode);
    return 0;
}

bool volumes_keep(struct inode *dir, const char *name)
{
    if (dir->ops != &overlay_inode_ops)
        return false;
    const struct name_entry *entry = names_find(&node_of(dir)->names, name);
    const struct overlay_node *node = entry && entry->inode ? node_of(entry->inode) : NULL;
    return node && node->record && !node->record->is_made && node->own_data;
}

void volumes_built(void)
{
    records_are_made = false;
    for (size_t i = 0; i < ARRAY_SIZE(volumes); i++) {
        if (volumes[i])
            layer_index_drop_nodes(&volumes[i]->index);
    }
}

int volumes_flush(bool seal)
{
    if (!volumes[0])
        return -EINVAL;
    return seal ? volume_seal(volumes[0]) : volume_commit(volumes[0], false);
}

int volumes_finish(void)
{
    int first = 0;
    for (size_t i = 0; i < ARRAY_SIZE(volumes); i++) {
        int err = volumes[i] ? volume_commit(volumes[i], false) : 0;
        first = first < 0 ? first : err;
    }
    for (size_t i = 0; first == 0 && i < ARRAY_SIZE(volumes); i++) {
        if (volumes[i] && volumes[i]->live_bytes < LAST_COMPACTION_BYTES_MAX)
            volume_tidy(volumes[i]);
    }
    return first;
}
