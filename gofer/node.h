/* Host files as the policy sees them. Every file that a request uses is reached through here.
 *
 * The gofer's working directory is its own /proc/self/fd, so that a descriptor's number is a path
 * to its file for the calls that refuse O_PATH descriptors. */
#pragma once

#include <limits.h>

#include "gofer/protocol.h"
#include "gofer/rules.h"

struct host_tree;

/* Zero it, and declare it AUTO(node). */
struct node {
    const struct host_tree *tree;
    int fd; /* O_PATH, unless the sentry sent it; negative after node_peek */
    bool owns_fd;
    bool is_kernel; /* on a filesystem that is never served: only its attributes are seen */
    bool birth_is_unstable;
    struct gofer_attr attr;
    struct rule_state rules;
};

void node_cleanup(struct node *node);

/* Notes what must be known of the host before it goes out of sight. */
void node_setup(void);
/* Makes `node`, whose `tree` and `rules` are set, stand for a tree's root. It takes `fd`. */
MUST_CHECK int node_init_root(struct node *node, int fd);

/* Whether `name` is one ordinary component. */
bool name_is_valid(const char *name);
/* Moves the first component of `*path` into `name`; -EPROTO if it is not an ordinary one. */
MUST_CHECK int path_take_name(const char **path, char name[NAME_MAX + 1]);

/* These give -ENOENT for what is hidden. */
MUST_CHECK int node_resolve(const struct host_tree *tree, const char *path, struct node *node);
MUST_CHECK int node_child(const struct node *dir, const char *name, struct node *child);
/* The same, but cheaper: the child may lack a descriptor. */
MUST_CHECK int node_peek(const struct node *dir, const char *name, struct node *child);
/* Replaces a directory with its child. */
MUST_CHECK int node_descend(struct node *node, const char *name);
/* For a descriptor from the sentry, which stays the caller's. Fails unless it is for a regular
 * file whose place is, or last was, in `tree`, and that is writable. */
MUST_CHECK int node_from_descriptor(const struct host_tree *tree, int fd, struct node *node);
/* Whether a listing of `dir` shows this entry. `type` has S_IFMT bits. */
bool node_shows_entry(const struct node *dir, const char *name, uint64_t ino, uint32_t type);

MUST_CHECK int node_refresh(struct node *node);
/* The attributes for a reply. */
struct gofer_attr node_describe(const struct node *node);

/* Whether the policy allows it: 0, or the error. The host has the last word. */
MUST_CHECK int node_may_read(const struct node *node);
MUST_CHECK int node_may_write(const struct node *node);
/* Opens a regular file, with O_RDONLY, O_WRONLY or O_RDWR, if the policy allows it. */
MUST_CHECK int node_open(const struct node *node, int access);
/* Opens for reading the child that node_peek has just `seen`. `opened` describes what it got. */
MUST_CHECK int node_open_peeked(const struct node *dir, const char *name, const struct node *seen,
                                struct node *opened);
/* Opens a directory for the gofer's own use, if the policy lets it be listed. */
MUST_CHECK int node_open_directory(const struct node *node);

struct fd_path {
    char text[12];
};
/* A path that leads to the descriptor's file, a symbolic link included, when it is followed. */
struct fd_path fd_path(int fd);
/* Where the host says that the descriptor's file is. */
MUST_CHECK int fd_place(int fd, char place[PATH_MAX]);
