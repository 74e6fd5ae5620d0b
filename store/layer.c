/* An index in memory: looking things up in it, and freeing it. */
#include "store/layer.h"

#include <string.h>

#include "base/alloc.h"
#include "store/tables.h"

void layer_index_init(struct layer_index *index)
{
    *index = (struct layer_index){0};
    list_init(&index->layers);
    list_init(&index->nodes);
    list_init(&index->origins);
}

void layer_free_entry(struct layer_index *index, struct layer_entry *entry)
{
    hash_remove(&index->entries_by_name, &entry->by_name);
    list_remove(&entry->link);
    mem_free(entry);
}

void layer_free_nodes(struct layer_index *index, struct list *nodes)
{
    list_for_each_safe (node, nodes, struct layer_node, link) {
        list_for_each_safe (entry, &node->entries, struct layer_entry, link)
            layer_free_entry(index, entry);
        hash_remove(&index->nodes_by_id, &node->by_id);
        buffer_cleanup(&node->xattrs);
        mem_free(node);
    }
    list_init(nodes);
}

void layer_index_drop_nodes(struct layer_index *index)
{
    list_for_each_safe (layer, &index->layers, struct layer, link)
        mem_free(layer);
    list_init(&index->layers);
    layer_free_nodes(index, &index->nodes);
    hash_destroy(&index->nodes_by_id);
    hash_destroy(&index->entries_by_name);
}

void layer_index_cleanup(struct layer_index *index)
{
    layer_index_drop_nodes(index);
    list_for_each_safe (origin, &index->origins, struct layer_origin, link)
        mem_free(origin);
    hash_destroy(&index->origins_by_id);
    hash_destroy(&index->origins_by_name);
    layer_index_init(index);
}

struct layer *layer_find(const struct layer_index *index, const char *path)
{
    list_for_each (layer, &index->layers, struct layer, link) {
        if (strcmp(layer->path, path) == 0)
            return layer;
    }
    return NULL;
}

struct layer_node *layer_find_node(const struct layer_index *index, uint64_t id)
{
    hash_for_each_match (node, &index->nodes_by_id, hash_u64(id), struct layer_node, by_id) {
        if (node->id == id)
            return node;
    }
    return NULL;
}

uint64_t layer_hash_name(const void *parent, const char *name)
{
    return hash_bytes(name, strlen(name), (uintptr_t)parent);
}

struct layer_entry *layer_find_entry(const struct layer_index *index, const struct layer_node *dir,
                                     const char *name)
{
    hash_for_each_match (entry, &index->entries_by_name, layer_hash_name(dir, name),
                         struct layer_entry, by_name) {
        if (entry->dir == dir && strcmp(entry->name, name) == 0)
            return entry;
    }
    return NULL;
}

struct layer_origin *layer_find_origin(const struct layer_index *index,
                                       const struct layer_origin *parent, const char *name)
{
    hash_for_each_match (origin, &index->origins_by_name, layer_hash_name(parent, name),
                         struct layer_origin, by_name) {
        if (origin->parent == parent && strcmp(origin->name, name) == 0)
            return origin;
    }
    return NULL;
}

struct layer_origin *layer_add_origin(struct layer_index *index, uint64_t id,
                                      struct layer_origin *parent, const char *name,
                                      const struct layer_stamp *stamp)
{
    size_t size = strlen(name) + 1;
    struct layer_origin *origin = mem_alloc(sizeof(*origin) + size);
    if (!origin)
        return NULL;
    *origin = (struct layer_origin){.id = id, .parent = parent, .stamp = *stamp};
    memcpy(origin->name, name, size);
    hash_insert(&index->origins_by_id, &origin->by_id, hash_u64(id));
    hash_insert(&index->origins_by_name, &origin->by_name, layer_hash_name(parent, name));
    list_append(&index->origins, &origin->link);
    index->last_id = MAX(index->last_id, id);
    return origin;
}

void layer_origin_path(const struct layer_origin *origin, struct buffer *out)
{
    /* The first pass only makes room, as the names come last first. */
    buffer_append(out, "", 0);
    for (const struct layer_origin *part = origin; part->parent; part = part->parent)
        buffer_printf(out, "%s%s", part == origin ? "" : "/", part->name);
    size_t end = out->length;
    for (; origin->parent && !out->failed; origin = origin->parent) {
        size_t length = strlen(origin->name);
        end -= length;
        memcpy(out->data + end, origin->name, length);
        if (origin->parent->parent)
            out->data[--end] = '/';
    }
}

void layer_append_xattr(struct buffer *xattrs, const struct layer_xattr *xattr)
{
    buffer_append(xattrs, xattr->name, strlen(xattr->name) + 1);
    buffer_append(xattrs, &xattr->size, sizeof(xattr->size));
    buffer_append(xattrs, xattr->value, xattr->size);
}

bool layer_next_xattr(const struct buffer *xattrs, size_t *at, struct layer_xattr *out)
{
    size_t left = xattrs->length - *at;
    if (left == 0)
        return false;
    out->name = xattrs->data + *at;
    size_t head = strnlen(out->name, left) + 1 + sizeof(out->size);
    if (head > left)
        return false;
    out->value = out->name + head;
    memcpy(&out->size, out->value - sizeof(out->size), sizeof(out->size));
    if (out->size > left - head)
        return false;
    *at += head + out->size;
    return true;
}
