/* Keeps track of what has changed, and turns it into a journal's records. */
#include <string.h>

#include "base/alloc.h"
#include "sentry/fs/overlay/stored/volume.h"
#include "sentry/kernel/budget.h"

struct dirty_name {
    struct stored_record *dir;
    struct hash_node by_name;
    struct list link, dir_link;
    bool is_put, may_be_stored;
    char name[];
};

bool records_are_made;

struct stored_record *record_new(struct overlay_node *node, uint64_t id)
{
    struct stored_volume *volume = overlay_of(node)->volume;
    struct stored_record *record = MEM_NEW(struct stored_record);
    if (!record)
        return NULL;
    inode_init(&record->upper, &volume->fs, &upper_ops);
    record->id = record->upper.attr.ino = id ? id : ++volume->index.last_id;
    record->upper.attr.mode = LINUX_S_IFREG;
    record->node = node;
    list_init(&record->dirty);
    list_init(&record->names);
    list_init(&record->warm);
    hash_insert(&volume->records, &record->by_id, hash_u64(record->id));
    node->record = record;
    return record;
}

struct stored_record *record_find(const struct stored_volume *volume, uint64_t id)
{
    hash_for_each_match (record, &volume->records, hash_u64(id), struct stored_record, by_id) {
        if (record->id == id)
            return record;
    }
    return NULL;
}

static void mark_dirty(struct stored_record *record, size_t bytes)
{
    struct stored_volume *volume = volume_of(record);
    if (list_empty(&record->dirty)) {
        list_append(&volume->dirty_records, &record->dirty);
        bytes += RECORD_WEIGHT_BYTES;
    }
    record->is_put = false;
    volume->dirty_bytes += bytes;
    volume_schedule(volume);
}

void record_touch(struct stored_record *record, size_t bytes)
{
    volume_of(record)->changes++;
    mark_dirty(record, bytes);
}

/* Whether its bytes belong in the journal. */
static bool record_is_inline(const struct stored_record *record)
{
    const struct inode *inode = &record->node->inode;
    return !record->is_blob && (inode_is_regular(inode) || inode_type(inode) == LINUX_S_IFLNK);
}

static void set_costs(struct stored_record *record, uint64_t weight, uint64_t cost)
{
    uint64_t charge = cost - MIN(cost, record->free);
    disk_charge((int64_t)(charge - record->charged));
    record->charged = charge;
    volume_of(record)->live_bytes += weight - record->weight;
    record->weight = weight;
}

void record_account(struct stored_record *record)
{
    struct inode_attr *attr = &record->upper.attr;
    uint64_t inline_bytes = record_is_inline(record) ? (uint64_t)attr->size : 0;
    bool is_regular = inode_is_regular(&record->node->inode);
    if (is_regular && !record->is_blob)
        attr->blocks = (int64_t)(ALIGN_UP(inline_bytes, PAGE_BYTES) / BLOCK_BYTES);
    uint64_t data_bytes = is_regular ? (uint64_t)attr->blocks * BLOCK_BYTES : inline_bytes;
    set_costs(record, RECORD_WEIGHT_BYTES + inline_bytes + record->xattrs.length,
              RECORD_CHARGE_BYTES + data_bytes + record->xattrs.length);
}

static void note_guest(const struct overlay_node *node)
{
    if (!records_are_made) {
        node->record->is_made = false;
        overlay_of(node)->is_touched = true;
    }
}

void stored_note_node(const struct overlay_node *node)
{
    if (node->record) {
        note_guest(node);
        record_touch(node->record, 0);
    }
}

void stored_note_write(const struct overlay_node *node)
{
    if (node->record) {
        note_guest(node);
        mark_dirty(node->record, 0);
    }
}

void stored_note_replaced(const struct overlay_node *node)
{
    if (node->record)
        node->record->was_replaced = true;
}

int stored_note_name(struct overlay_node *dir, const char *name)
{
    struct stored_record *record = dir->record;
    if (!record)
        return 0;
    struct stored_volume *volume = volume_of(record);
    size_t length = strlen(name);
    uint64_t hash = hash_bytes(name, length, record->id);
    volume->changes++;
    hash_for_each_match (known, &volume->names, hash, struct dirty_name, by_name) {
        if (known->dir == record && strcmp(known->name, name) == 0) {
            known->is_put = false;
            volume_schedule(volume);
            return 0;
        }
    }
    struct dirty_name *dirty = mem_alloc(sizeof(*dirty) + length + 1);
    if (!dirty)
        return -ENOSPC;
    *dirty = (struct dirty_name){.dir = record, .may_be_stored = names_find(&dir->names, name)};
    memcpy(dirty->name, name, length + 1);
    hash_insert(&volume->names, &dirty->by_name, hash);
    list_append(&volume->dirty_names, &dirty->link);
    list_append(&record->names, &dirty->dir_link);
    volume->dirty_bytes += sizeof(*dirty) + length;
    volume_schedule(volume);
    return 0;
}

static void free_name(struct dirty_name *dirty)
{
    hash_remove(&volume_of(dirty->dir)->names, &dirty->by_name);
    list_remove(&dirty->link);
    list_remove(&dirty->dir_link);
    mem_free(dirty);
}

static struct layer_origin *add_origin(struct stored_volume *volume, struct layer_origin *parent,
                                       const char *name, const struct inode_attr *attr)
{
    struct layer_origin *origin = parent ? layer_find_origin(&volume->index, parent, name) : NULL;
    if (origin)
        return origin;
    struct layer_stamp stamp = {attr->ino,   attr->size, attr->mtime,
                                attr->ctime, attr->mode, attr->nlink};
    volume->live_bytes += sizeof(struct journal_record) + sizeof(stamp) + strlen(name);
    return layer_add_origin(&volume->index, volume->index.last_id + 1, parent, name, &stamp);
}

/* A root gets its origin only when its tree is first changed. */
static int give_root_origin(struct overlay_node *node)
{
    struct stored_record *record = node->record;
    if (record->origin || !record->layer_path || !node->lower)
        return 0;
    record->origin = add_origin(volume_of(record), NULL, "", &node->lower->attr);
    if (!record->origin)
        return -ENOSPC;
    record_touch(record, 0);
    return 0;
}

static int origin_in(struct overlay_node *dir, const char *name, const struct inode *lower,
                     struct layer_origin **out)
{
    int err = give_root_origin(dir);
    if (err < 0 || !dir->record->origin)
        return err < 0 ? err : -ESTALE;
    *out = add_origin(volume_of(dir->record), dir->record->origin, name, &lower->attr);
    return *out ? 0 : -ENOSPC;
}

int stored_cover(struct overlay_node *dir, const char *name, const struct inode *lower)
{
    struct layer_origin *origin = NULL;
    int err = dir->record && lower ? origin_in(dir, name, lower, &origin) : 0;
    return err < 0 ? err : stored_note_name(dir, name);
}

int stored_anchor(struct overlay_node *node)
{
    if (!overlay_of(node)->volume)
        return 0;
    /* From the top down. One that has a record may have moved on the host since a failed attempt.
     */
    for (struct overlay_node *done = NULL; done != node && node->parent;) {
        struct overlay_node *top = node;
        while (top->parent != done && top->parent->parent)
            top = top->parent;
        struct layer_origin *origin = NULL;
        int err = origin_in(top->parent, top->name, top->lower, &origin);
        if (err == 0 && !top->record && !record_new(top, 0))
            err = -ENOSPC;
        if (err < 0)
            return err;
        /* Before anything else can fail: a record with neither an origin nor data is unsound. */
        top->record->origin = origin;
        record_touch(top->record, 0);
        err = stored_note_name(top->parent, top->name);
        if (err < 0)
            return err;
        done = top;
    }
    return give_root_origin(node);
}

void stored_release(struct overlay_node *node)
{
    struct stored_record *record = TAKE(node->record);
    if (!record)
        return;
    list_for_each_safe (dirty, &record->names, struct dirty_name, dir_link)
        free_name(dirty);
    list_remove(&record->dirty);
    hash_remove(&volume_of(record)->records, &record->by_id);
    set_costs(record, 0, 0);
    inode_put(&record->upper);
}

static uint32_t flags_of(const struct stored_record *record)
{
    const struct overlay_node *node = record->node;
    return (node->own_attr ? LAYER_OWN_ATTR : 0) | (node->own_data ? LAYER_OWN_DATA : 0) |
           (node->upper ? LAYER_OWN_XATTRS : 0) | (node->changed ? LAYER_CHANGED : 0) |
           (node->own_data && record->is_blob ? LAYER_BLOB : 0) |
           (record->is_made ? LAYER_MADE : 0);
}

static void put_record(struct stored_record *record, struct buffer *batch)
{
    const struct overlay_node *node = record->node;
    const struct inode_attr *from = &node->inode.attr;
    struct layer_attr attr = {from->ino,   from->size,  from->blocks, from->atime,
                              from->mtime, from->ctime, from->mode,   from->nlink,
                              from->uid,   from->gid,   from->rdev,   flags_of(record)};
    journal_put_node(batch, record->id, record->origin, &attr);
    struct journal_record head = {JOURNAL_DATA, 0, (uint32_t)record->upper.attr.size, record->id,
                                  0};
    if (node->own_data && record->bytes)
        record->put_at = (int64_t)journal_put(batch, head, record->bytes);
    if (node->upper && record->has_dirty_xattrs) {
        head.kind = JOURNAL_XATTRS;
        head.length = (uint32_t)record->xattrs.length;
        journal_put(batch, head, record->xattrs.data);
    }
    if (record->layer_path && !record->is_stored) {
        head.kind = JOURNAL_LAYER;
        head.length = (uint32_t)strlen(record->layer_path);
        journal_put(batch, head, record->layer_path);
    }
    record->is_put = record->was_put = true;
}

static bool has_no_name(const struct stored_record *record)
{
    return record->node->own_attr && record->node->inode.attr.nlink == 0 && !record->layer_path;
}

/* An entry may name only what the journal has. A link count can be wrong, if it was the host's. */
static void put_if_missing(struct stored_record *record, struct buffer *batch)
{
    if (record->is_put || (record->is_stored && list_empty(&record->dirty)))
        return;
    if (list_empty(&record->dirty))
        list_append(&volume_of(record)->dirty_records, &record->dirty);
    put_record(record, batch);
}

static void put_name(struct dirty_name *dirty, struct buffer *batch)
{
    const struct name_entry *entry = names_find(&dirty->dir->node->names, dirty->name);
    dirty->is_put = true;
    if (has_no_name(dirty->dir) || (!entry && !dirty->may_be_stored))
        return;
    dirty->may_be_stored = true;
    struct journal_record head = {entry ? JOURNAL_ENTRY : JOURNAL_NO_ENTRY,
                                  entry ? entry->flags : 0, (uint32_t)strlen(dirty->name),
                                  dirty->dir->id, 0};
    put_if_missing(dirty->dir, batch);
    if (entry && entry->inode) {
        put_if_missing(node_of(entry->inode)->record, batch);
        head.other = node_of(entry->inode)->record->id;
    }
    journal_put(batch, head, dirty->name);
}

void records_put(struct stored_volume *volume, struct buffer *batch)
{
    for (const struct list *link = volume->last_stored_origin->next; link != &volume->index.origins;
         link = link->next)
        journal_put_origin(batch, container_of(link, struct layer_origin, link));
    list_for_each (record, &volume->dirty_records, struct stored_record, dirty) {
        record->is_put = false;
        if (!has_no_name(record))
            put_record(record, batch);
    }
    list_for_each (dirty, &volume->dirty_names, struct dirty_name, link)
        put_name(dirty, batch);
}

static void move_bytes(struct stored_record *record, int64_t offset)
{
    upper_drop_bytes(record);
    record->journal = host_fd_get(volume_of(record)->journals[0].host);
    record->offset = offset;
}

void records_stored(struct stored_volume *volume, int64_t offset)
{
    list_for_each_safe (record, &volume->dirty_records, struct stored_record, dirty) {
        if (!record->is_put)
            continue;
        if (record->node->own_data && record->bytes)
            move_bytes(record, offset + record->put_at);
        record->has_dirty_xattrs &= !record->node->upper;
        record->is_put = false;
        record->is_stored = true;
        list_remove(&record->dirty);
    }
    list_for_each_safe (dirty, &volume->dirty_names, struct dirty_name, link) {
        if (dirty->is_put)
            free_name(dirty);
    }
}

void records_compacted(struct stored_volume *volume, const struct layer_index *index)
{
    for (struct hash_node *item = hash_next(&volume->records, NULL); item;
         item = hash_next(&volume->records, item)) {
        struct stored_record *record = container_of(item, struct stored_record, by_id);
        const struct layer_node *node = layer_find_node(index, record->id);
        if (node && record->journal) {
            move_bytes(record, node->data.offset);
        } else if (!node) {
            /* No entry leads to it, but one still may: another name of a host file. */
            record->is_stored = false;
            record->has_dirty_xattrs = true;
            if (record->journal)
                IGNORE(upper_take_bytes(record, 0));
        }
    }
}
