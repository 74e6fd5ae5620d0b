/* Intrusive hash tables. A zeroed table is empty. Insertion cannot fail: without memory to grow,
 * chains get longer. The caller hashes and compares its own keys. */
#pragma once

#include "base/macros.h"

struct hash_node {
    struct hash_node *next;
    uint64_t hash;
};

struct hash_table {
    struct hash_node **buckets; /* NULL while `only_bucket` serves */
    struct hash_node *only_bucket;
    size_t mask, count;
};

/* xxHash under this process's random seed, so that a guest cannot aim at one bucket. `salt` folds
 * in a second key, such as a parent's address. */
uint64_t hash_bytes(const void *bytes, size_t length, uint64_t salt);
static inline uint64_t hash_u64(uint64_t key)
{
    return hash_bytes(&key, sizeof(key), 0);
}

void hash_insert(struct hash_table *table, struct hash_node *node, uint64_t hash);
void hash_remove(struct hash_table *table, struct hash_node *node);
/* The first node with `hash` if `after` is NULL, else the next such node; NULL at the end. */
struct hash_node *hash_match(const struct hash_table *table, const struct hash_node *after,
                             uint64_t hash);
/* Walks all nodes the same way. Fetch a node's successor before removing it. */
struct hash_node *hash_next(const struct hash_table *table, const struct hash_node *after);
/* Frees the buckets, not the nodes, and leaves the table empty. */
void hash_destroy(struct hash_table *table);

static inline void *hash_item(struct hash_node *node, size_t offset)
{
    return node ? (char *)node - offset : NULL;
}

/* Declares `item`, and visits each one whose hash is `value`. */
#define hash_for_each_match(item, table, value, type, member)                                      \
    for (__typeof__(type) *item =                                                                  \
             hash_item(hash_match(table, NULL, value), offsetof(type, member));                    \
         item; item = hash_item(hash_match(table, &item->member, item->member.hash),               \
                                offsetof(type, member)))
