/* The guest's git objects. They are copied to a scratch directory and read from there with libgit2,
 * which checks each against its name. Only what a new ref reaches goes to the host, as loose
 * objects that we write: never a file of the guest's. */
#pragma once

#include <git2.h>

#include "cli/review/nodes.h"

#define SCRATCH_NAME "scratch"
#define GIT_OBJECT_BYTES_MAX GIB
#define GIT_OBJECTS_MAX 2000000
#define GIT_SCRATCH_BYTES_MAX (16 * GIB)

DEFINE_AUTO(commit, git_commit, git_commit_free)
DEFINE_AUTO(tree, git_tree, git_tree_free)

struct objects {
    const struct review_source *source;
    git_odb *host, *both;
    git_repository *repository; /* `both`, with no configuration and no refs */
    struct hash_table seen;
    git_oid *missing; /* that the host lacks, each after all that it refers to */
    size_t missing_count, commit_count;
};

/* These return NULL, or what is wrong. */
MUST_CHECK const char *objects_open(const struct review_source *source, struct objects *objects);
/* Adds all that `tip` needs to `missing`. */
MUST_CHECK const char *objects_want(struct objects *objects, const git_oid *tip);
MUST_CHECK const char *objects_write(struct objects *objects);
/* index.c. Gives the host's index the entries in which commit `new` differs from `old`, which may
 * be NULL. The guest's own index is never read. The result waits in scratch for index_write. */
MUST_CHECK const char *index_prepare(struct objects *objects, const git_oid *old,
                                     const git_oid *new);
MUST_CHECK int index_write(const struct review_source *source);

bool objects_descends(const struct objects *objects, const git_oid *tip, const git_oid *ancestor);
/* What libgit2 last complained of. */
const char *git_problem(void);
/* Copies `size` bytes of `fd` to the relative `path` in scratch. */
MUST_CHECK int scratch_put(const struct review_source *source, const char *path, int fd,
                           uint64_t size);
const char *scratch_path(const struct review_source *source, const char *path);
void scratch_remove(const struct review_source *source);
/* A file for the git directory, as readable as the user's umask allows. */
MUST_CHECK int git_file_write(const struct side *git, const char *path, const void *bytes,
                              size_t length, bool is_durable);
