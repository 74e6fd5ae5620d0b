/* Chained hash tables that grow fourfold at a load of a half, as each node met is a cache miss. */
#include "base/hash.h"

#include <string.h>
#include <sys/auxv.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/alloc.h"

#define PREFETCH_BUCKETS 32

static uint64_t seed;

/* The kernel's random bytes for this process, hashed because libc draws its canary from them. */
__attribute__((constructor)) static void choose_seed(void)
{
    seed = XXH3_64bits((const void *)getauxval(AT_RANDOM), 16);
}

uint64_t hash_bytes(const void *bytes, size_t length, uint64_t salt)
{
    return XXH3_64bits_withSeed(bytes, length, seed + salt * UINT64_C(0x9e3779b97f4a7c15));
}

static struct hash_node **bucket_of(const struct hash_table *table, uint64_t hash)
{
    return table->buckets ? &table->buckets[hash & table->mask]
                          : (struct hash_node **)&table->only_bucket;
}

static void link_node(struct hash_table *table, struct hash_node *node)
{
    struct hash_node **bucket = bucket_of(table, node->hash);
    node->next = *bucket;
    *bucket = node;
}

static void grow(struct hash_table *table)
{
    size_t size = table->buckets ? (table->mask + 1) * 4 : 16;
    struct hash_table bigger = {
        .buckets = mem_array(size, sizeof(void *)), .mask = size - 1, .count = table->count};
    if (!bigger.buckets)
        return;
    for (size_t i = 0; i <= table->mask; i++) {
        __builtin_prefetch(*bucket_of(table, i + PREFETCH_BUCKETS), 1);
        for (struct hash_node *node = *bucket_of(table, i), *next; node; node = next) {
            next = node->next;
            link_node(&bigger, node);
        }
    }
    mem_free(table->buckets);
    *table = bigger;
}

void hash_insert(struct hash_table *table, struct hash_node *node, uint64_t hash)
{
    if (table->count > MAX(table->mask / 2, 3))
        grow(table);
    node->hash = hash;
    link_node(table, node);
    table->count++;
}

void hash_remove(struct hash_table *table, struct hash_node *node)
{
    struct hash_node **link = bucket_of(table, node->hash);
    while (*link != node) {
        assert(*link);
        link = &(*link)->next;
    }
    *link = node->next;
    table->count--;
}

struct hash_node *hash_match(const struct hash_table *table, const struct hash_node *after,
                             uint64_t hash)
{
    struct hash_node *node = after ? after->next : *bucket_of(table, hash);
    while (node && node->hash != hash)
        node = node->next;
    return node;
}

struct hash_node *hash_next(const struct hash_table *table, const struct hash_node *after)
{
    if (after && after->next)
        return after->next;
    for (size_t i = after ? (after->hash & table->mask) + 1 : 0; i <= table->mask; i++) {
        if (*bucket_of(table, i))
            return *bucket_of(table, i);
    }
    return NULL;
}

void hash_destroy(struct hash_table *table)
{
    mem_free(table->buckets);
    *table = (struct hash_table){0};
}
