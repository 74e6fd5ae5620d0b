/* A volume's files on the host: a chain of generations, each a directory in one pool.
 *
 * 1. A generation has a journal, and blobs that are named by their node's number. A blob is the
 *    file of that name in the newest generation that has one.
 * 2. Only the newest generation of a chain is written. The others are sealed, and may be in other
 *    chains too.
 * 3. Small facts are symbolic links, which appear in one step and need no block of a full disk. */
#pragma once

#include "store/journal.h"

#define GENERATION_NAME_LENGTH 16 /* hexadecimal digits */
#define GENERATIONS_MAX 4096      /* in one chain */

#define GENERATION_JOURNAL "journal"
#define GENERATION_DRAFT "draft"   /* begins the name of a file that is not finished */
#define GENERATION_PARENT "parent" /* link: the generation before, if any */
#define GENERATION_LENGTH "length" /* link: the journal's length, while nothing can write here */
#define GENERATION_NEXT "next"     /* link: what the gofer may move on to, by sealing this one */

struct generation {
    char name[GENERATION_NAME_LENGTH + 1];
};

/* A path from the pool. */
struct generation_path {
    char text[GENERATION_NAME_LENGTH + 32];
};
struct generation_path generation_file(const struct generation *generation, const char *file);
struct generation_path generation_blob(const struct generation *generation, uint64_t id);
/* The number of the blob that has this file name, or 0. */
uint64_t generation_blob_id(const char *file);

/* False if `name` cannot be a generation's. */
bool generation_parse(const char *name, struct generation *out);
/* Reads a link that names a generation. */
MUST_CHECK int generation_read_link(int dirfd, const char *path, struct generation *out);
/* What GENERATION_LENGTH says; -ENOENT if the generation is open. */
int64_t generation_length(int pool, const struct generation *generation);
MUST_CHECK int generation_set_length(int pool, const struct generation *generation, int64_t length);
/* fsync of a file or directory. */
MUST_CHECK int generation_sync(int dirfd, const char *path);

struct chain {
    int pool;                 /* borrowed */
    struct generation *items; /* the newest first */
    size_t count;
};
/* Follows the parents from `newest`. -EUCLEAN if one is missing, or if there are too many. */
MUST_CHECK int chain_read(struct chain *chain, int pool, const struct generation *newest);
void chain_cleanup(struct chain *chain);
/* Opens the journal of item `position` for reading. */
MUST_CHECK int chain_open_journal(const struct chain *chain, size_t position, struct journal *out);
/* A descriptor for reading, from item `*position` or an older one, to which that moves. */
MUST_CHECK int chain_open_blob(const struct chain *chain, uint64_t id, size_t *position);
