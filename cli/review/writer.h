/* Puts files on the host, each in one step, below a top directory and through no link. */
#pragma once

#include "cli/review/nodes.h"

/* The one name that a file has on its way into place. An interrupted run can leave it, and the
 * next one removes it. */
#define TEMPORARY_NAME ".stockade-apply"

/* Up to this many files are synced one by one; more, with their whole filesystem. */
#define SYNC_EACH_FILES_MAX 100

struct content {
    uint32_t mode;     /* of a file or a link */
    const void *bytes; /* a link's end with a NUL; NULL to read `fd` */
    uint64_t size;
    int fd;
    const uint8_t *digest; /* that `fd` must have; else the write gives -ESTALE */
    bool is_durable;       /* its data is on the disk before it has the name */
};

/* Makes or replaces the relative `path`. `create` is as for host_open_parent. As root, it keeps the
 * old file's owner, or else takes the directory's. */
MUST_CHECK int host_write(int top, const char *path, uint32_t create,
                          const struct content *content);
/* Removes the temporary name beside `path`. */
void host_tidy(int top, const char *path);
