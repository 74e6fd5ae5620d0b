/* Reading the two sides: the guest's nodes, and the host's files. No link is followed. */
#pragma once

#include <sys/stat.h>

#include "cli/review/source.h"

#define DIGEST_BYTES 32
/* Larger files are neither compared nor applied. */
#define REVIEW_FILE_BYTES_MAX (4 * GIB)

/* What a path holds. Zeroed, nothing. */
struct version {
    uint32_t mode;                /* with the type */
    uint8_t digest[DIGEST_BYTES]; /* SHA-256 of a file's data or a link's target */
};

bool versions_equal(const struct version *a, const struct version *b);
struct version version_of_bytes(uint32_t mode, const void *bytes, size_t length);
/* Digests the first `size` bytes of `fd`, and writes them to `copy` unless that is negative. A file
 * that ends sooner counts as filled with zeros. */
MUST_CHECK int digest_file(int fd, uint64_t size, int copy, uint8_t *digest);
/* Appends `size` bytes in the same way. */
MUST_CHECK int read_file(int fd, uint64_t size, struct buffer *out);
MUST_CHECK int write_fully(int fd, const void *bytes, size_t length);

/* Whether it is one component, and neither "." nor "..". */
bool is_plain_name(const char *name);
/* `directory` is "" at the top. */
const char *path_join(const char *directory, const char *name);
int64_t time_ns(struct timespec time);

/* NULL if `directory` is, or has no such child. */
const struct guest_node *node_child(const struct guest_node *directory, const char *name);
/* The node at a relative path, or NULL. If an ancestor leaves no room for it, a removed one. */
const struct guest_node *node_at(const struct guest_node *top, const char *path);
MUST_CHECK int node_read(const struct guest_node *node, struct buffer *out);

/* The directory that holds the relative `path`, made on the way with mode `create` unless that is
 * 0. Refuses a path that is not plain. */
MUST_CHECK int host_open_parent(int top, const char *path, uint32_t create);
MUST_CHECK int host_stat(int top, const char *path, struct stat *status);
/* For reading; -EINVAL unless it is a regular file. */
MUST_CHECK int host_open_file(int top, const char *path, struct stat *status);
/* Appends a file's data or a link's target; -EFBIG beyond `limit`. */
MUST_CHECK int host_read(int top, const char *path, uint64_t limit, struct buffer *out);
