/* Applies records to an index. They are hostile: every length, number and name is checked. */
#include <limits.h>
#include <string.h>

#include "abi/fs.h"
#include "base/alloc.h"
#include "store/journal.h"
#include "store/tables.h"

#define LAYERS_MAX 4096
#define NODE_FLAGS ((LAYER_MADE << 1) - 1)
#define ENTRY_FLAGS (LAYER_COVERS_LOWER | LAYER_NAME_CHANGED)

struct record {
    struct journal_record head;
    const char *bytes;
    struct layer_extent place; /* of the bytes */
};

static uint32_t type_of(const struct layer_node *node)
{
    return node->attr.mode & LINUX_S_IFMT;
}

static bool take_name(const char *bytes, size_t length, char name[NAME_MAX + 1])
{
    if (length == 0 || length > NAME_MAX || memchr(bytes, '/', length) ||
        memchr(bytes, '\0', length))
        return false;
    memcpy(name, bytes, length);
    name[length] = '\0';
    return strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

static struct layer_origin *origin_by_id(const struct layer_index *index, uint64_t id)
{
    hash_for_each_match (origin, &index->origins_by_id, hash_u64(id), struct layer_origin, by_id) {
        if (origin->id == id)
            return origin;
    }
    return NULL;
}

static int apply_origin(struct layer_index *index, const struct record *record)
{
    struct layer_stamp stamp;
    char name[NAME_MAX + 1] = "";
    if (record->head.length < sizeof(stamp) || origin_by_id(index, record->head.id))
        return -EUCLEAN;
    memcpy(&stamp, record->bytes, sizeof(stamp));
    struct layer_origin *parent = origin_by_id(index, record->head.other);
    if (record->head.other &&
        (!parent ||
         !take_name(record->bytes + sizeof(stamp), record->head.length - sizeof(stamp), name) ||
         layer_find_origin(index, parent, name)))
        return -EUCLEAN;
    return layer_add_origin(index, record->head.id, parent, name, &stamp) ? 0 : -ENOMEM;
}

static bool is_time(struct linux_timespec time)
{
    return time.nsec >= 0 && time.nsec < NS_PER_SEC;
}

static bool is_sound(const struct layer_attr *attr, bool has_origin)
{
    uint32_t type = attr->mode & LINUX_S_IFMT;
    bool is_known = type == LINUX_S_IFREG || type == LINUX_S_IFDIR || type == LINUX_S_IFLNK ||
                    type == LINUX_S_IFIFO || type == LINUX_S_IFSOCK || type == LINUX_S_IFCHR ||
                    type == LINUX_S_IFBLK;
    bool has_data = attr->flags & LAYER_OWN_DATA;
    return is_known && !(attr->flags & ~NODE_FLAGS) && attr->size >= 0 && attr->blocks >= 0 &&
           is_time(attr->atime) && is_time(attr->mtime) && is_time(attr->ctime) &&
           (has_origin || has_data) &&
           (!(attr->flags & LAYER_BLOB) || (has_data && type == LINUX_S_IFREG));
}

static int apply_node(struct layer_index *index, const struct record *record)
{
    struct layer_attr attr;
    if (record->head.length != sizeof(attr))
        return -EUCLEAN;
    memcpy(&attr, record->bytes, sizeof(attr));
    struct layer_origin *origin = origin_by_id(index, record->head.other);
    struct layer_node *node = layer_find_node(index, record->head.id);
    if ((record->head.other && !origin) || !is_sound(&attr, origin) ||
        (node && type_of(node) != (attr.mode & LINUX_S_IFMT)))
        return -EUCLEAN;
    if (!node) {
        node = MEM_NEW(struct layer_node);
        if (!node)
            return -ENOMEM;
        node->id = record->head.id;
        list_init(&node->entries);
        list_append(&index->nodes, &node->link);
        hash_insert(&index->nodes_by_id, &node->by_id, hash_u64(node->id));
        index->last_id = MAX(index->last_id, node->id);
    }
    node->attr = attr;
    node->origin = origin;
    if (attr.flags & LAYER_BLOB)
        node->data = (struct layer_extent){0};
    return 0;
}

static int apply_data(struct layer_node *node, const struct record *record)
{
    size_t length = record->head.length;
    bool fits = type_of(node) == LINUX_S_IFLNK
                    ? length < PATH_MAX && !memchr(record->bytes, '\0', length)
                    : type_of(node) == LINUX_S_IFREG && length <= LAYER_INLINE_MAX;
    node->data = record->place;
    return fits ? 0 : -EUCLEAN;
}

static int apply_xattrs(struct layer_node *node, const struct record *record)
{
    if (record->head.length > LAYER_XATTRS_MAX)
        return -EUCLEAN;
    buffer_cleanup(&node->xattrs);
    buffer_append(&node->xattrs, record->bytes, record->head.length);
    if (node->xattrs.failed)
        return -ENOMEM;
    size_t at = 0;
    for (struct layer_xattr xattr; layer_next_xattr(&node->xattrs, &at, &xattr);) {
        if (!xattr.name[0] || strlen(xattr.name) > XATTR_NAME_MAX || xattr.size > XATTR_SIZE_MAX)
            return -EUCLEAN;
    }
    return at == node->xattrs.length ? 0 : -EUCLEAN;
}

static int apply_entry(struct layer_index *index, struct layer_node *dir,
                       const struct record *record)
{
    char name[NAME_MAX + 1];
    struct layer_node *node = layer_find_node(index, record->head.other);
    if (type_of(dir) != LINUX_S_IFDIR || !take_name(record->bytes, record->head.length, name) ||
        (record->head.other && !node) || (record->head.flags & ~ENTRY_FLAGS))
        return -EUCLEAN;

    struct layer_entry *entry = layer_find_entry(index, dir, name);
    if (record->head.kind == JOURNAL_NO_ENTRY) {
        if (entry)
            layer_free_entry(index, entry);
        return 0;
    }
    if (!entry) {
        entry = mem_zalloc(sizeof(*entry) + record->head.length + 1);
        if (!entry)
            return -ENOMEM;
        entry->dir = dir;
        memcpy(entry->name, name, record->head.length);
        list_append(&dir->entries, &entry->link);
        hash_insert(&index->entries_by_name, &entry->by_name, layer_hash_name(dir, name));
    }
    entry->node = node;
    entry->flags = record->head.flags;
    return 0;
}

static int apply_layer(struct layer_index *index, struct layer_node *root,
                       const struct record *record)
{
    size_t length = record->head.length;
    if (length >= PATH_MAX || memchr(record->bytes, '\0', length) ||
        (type_of(root) != LINUX_S_IFDIR && type_of(root) != LINUX_S_IFREG))
        return -EUCLEAN;
    struct layer *layer = mem_zalloc(sizeof(*layer) + length + 1);
    if (!layer)
        return -ENOMEM;
    layer->root = root;
    memcpy(layer->path, record->bytes, length);

    size_t count = 0;
    list_for_each_safe (other, &index->layers, struct layer, link) {
        if (strcmp(other->path, layer->path) == 0) {
            list_remove(&other->link);
            mem_free(other);
        } else {
            count++;
        }
    }
    list_append(&index->layers, &layer->link);
    return count < LAYERS_MAX ? 0 : -E2BIG;
}

static int apply_record(struct layer_index *index, const struct record *record)
{
    if (record->head.id == 0 || record->head.id > LAYER_ID_MAX)
        return -EUCLEAN;
    if (index->nodes_by_id.count + index->entries_by_name.count + index->origins_by_id.count >=
        LAYER_ITEMS_MAX)
        return -E2BIG;
    if (record->head.kind == JOURNAL_ORIGIN)
        return apply_origin(index, record);
    if (record->head.kind == JOURNAL_NODE)
        return apply_node(index, record);

    struct layer_node *node = layer_find_node(index, record->head.id);
    switch (node ? record->head.kind : 0) {
    case JOURNAL_DATA:
        return apply_data(node, record);
    case JOURNAL_XATTRS:
        return apply_xattrs(node, record);
    case JOURNAL_ENTRY:
    case JOURNAL_NO_ENTRY:
        return apply_entry(index, node, record);
    case JOURNAL_LAYER:
        return apply_layer(index, node, record);
    default:
        return -EUCLEAN;
    }
}

int journal_apply(struct layer_index *index, const void *records, struct layer_extent place)
{
    for (size_t at = 0; at < place.length;) {
        struct record record;
        if (place.length - at < sizeof(record.head))
            return -EUCLEAN;
        memcpy(&record.head, (const char *)records + at, sizeof(record.head));
        at += sizeof(record.head);
        size_t padded = ALIGN_UP((size_t)record.head.length, sizeof(uint64_t));
        if (padded > place.length - at)
            return -EUCLEAN;
        record.bytes = (const char *)records + at;
        record.place =
            (struct layer_extent){place.offset + (int64_t)at, place.journal, record.head.length};
        int err = apply_record(index, &record);
        if (err < 0)
            return err;
        at += padded;
    }
    return 0;
}

/* Counts a name of `node`, and the first time moves it to the end of `reached`. */
static bool reach(struct layer_node *node, struct list *reached)
{
    if (node->names++ > 0)
        return type_of(node) != LINUX_S_IFDIR;
    list_remove(&node->link);
    list_append(reached, &node->link);
    bool is_inline = (node->attr.flags & (LAYER_OWN_DATA | LAYER_BLOB)) == LAYER_OWN_DATA;
    if (is_inline && type_of(node) == LINUX_S_IFLNK && node->data.length == 0)
        return false;
    if (is_inline && (type_of(node) == LINUX_S_IFREG || type_of(node) == LINUX_S_IFLNK))
        node->attr.size = node->data.length;
    return true;
}

int journal_finish(struct layer_index *index)
{
    /* The old list's nodes get a new head, and those that are reached come back. */
    struct list unreached;
    list_append(&index->nodes, &unreached);
    list_remove(&index->nodes);

    bool sound = true;
    list_for_each (layer, &index->layers, struct layer, link)
        sound &= layer->root->names == 0 && reach(layer->root, &index->nodes);
    list_for_each (dir, &index->nodes, struct layer_node, link) {
        list_for_each (entry, &dir->entries, struct layer_entry, link)
            sound &= !entry->node || reach(entry->node, &index->nodes);
    }
    layer_free_nodes(index, &unreached);
    return sound ? 0 : -EUCLEAN;
}
