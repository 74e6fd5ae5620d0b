/* Directory entries, hashed by name and ordered by position. */
#include "sentry/fs/tmp/names.h"

#include <string.h>

#include "base/alloc.h"

static struct name_entry *entry_at(const struct tree_node *node)
{
    return node ? container_of(node, struct name_entry, by_position) : NULL;
}

static bool comes_before(const struct tree_node *a, const struct tree_node *b)
{
    return entry_at(a)->position < entry_at(b)->position;
}

struct name_entry *names_find(const struct name_table *table, const char *name)
{
    if (table->by_name.count == 0)
        return NULL;
    uint64_t hash = hash_bytes(name, strlen(name), 0);
    hash_for_each_match (entry, &table->by_name, hash, struct name_entry, by_name) {
        if (strcmp(entry->name, name) == 0)
            return entry;
    }
    return NULL;
}

struct name_entry *names_add(struct name_table *table, const char *name, struct inode *inode)
{
    size_t length = strlen(name);
    struct name_entry *entry = mem_alloc(sizeof(*entry) + length + 1);
    if (!entry)
        return NULL;
    *entry = (struct name_entry){.position = table->next_position++,
                                 .inode = inode ? inode_get(inode) : NULL};
    memcpy(entry->name, name, length + 1);
    hash_insert(&table->by_name, &entry->by_name, hash_bytes(name, length, 0));
    tree_insert(&table->by_position, &entry->by_position, comes_before);
    return entry;
}

void names_remove(struct name_table *table, struct name_entry *entry)
{
    assert(!entry->inode);
    hash_remove(&table->by_name, &entry->by_name);
    tree_remove(&table->by_position, &entry->by_position);
    mem_free(entry);
    if (table->by_name.count == 0)
        hash_destroy(&table->by_name);
}

void names_clear(struct name_table *table)
{
    /* Dropping a subdirectory comes back here. Only the outermost call drops anything. */
    static struct hash_node *doomed;
    static bool dropping;

    for (struct name_entry *entry = names_from(table, 0); entry; entry = names_next(entry)) {
        entry->by_name.next = doomed;
        doomed = &entry->by_name;
    }
    hash_destroy(&table->by_name);
    table->by_position.root = NULL;
    if (dropping)
        return;

    dropping = true;
    while (doomed) {
        struct name_entry *entry = container_of(doomed, struct name_entry, by_name);
        doomed = doomed->next;
        if (entry->inode)
            inode_put(entry->inode);
        mem_free(entry);
    }
    dropping = false;
}

struct name_entry *names_from(const struct name_table *table, int64_t position)
{
    const struct tree_node *found = NULL;
    for (const struct tree_node *node = table->by_position.root; node;) {
        if (entry_at(node)->position >= position) {
            found = node;
            node = node->left;
        } else {
            node = node->right;
        }
    }
    return entry_at(found);
}

struct name_entry *names_next(const struct name_entry *entry)
{
    return entry_at(tree_next(&entry->by_position));
}

void names_list(const struct name_table *table, int64_t base, int64_t from, int64_t end,
                struct dir_sink *sink)
{
    for (const struct name_entry *entry = names_from(table, from - base);
         entry && entry->position < end; entry = names_next(entry)) {
        if (entry->inode && !sink->emit(sink, entry->name, entry->inode->attr.ino,
                                        inode_type(entry->inode), base + entry->position + 1))
            return;
    }
}
