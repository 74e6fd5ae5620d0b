/* Host calls on descriptors that may keep the caller waiting. */
#pragma once

#include "sentry/vfs/file.h"

/* What a call may hold up. */
enum host_pace {
    HOST_PACE_INSTANT, /* nothing: it runs under the kernel lock */
    HOST_PACE_BRISK,   /* this host thread, for a moment */
    HOST_PACE_SLOW,    /* a spare thread, for as long as it takes */
};

/* A host call whose arguments are all integers. Blocks, unless it is instant. */
int64_t host_call_paced(enum host_pace pace, int number, const int64_t arguments[6]);
#define HOST_CALL_PACED(pace, number, ...) host_call_paced(pace, number, (int64_t[6]){__VA_ARGS__})

/* fsync or fdatasync, and fallocate. Both block. */
MUST_CHECK int host_flush(int fd, bool data_only);
MUST_CHECK int host_allocate(int fd, int mode, int64_t offset, int64_t length);

/* One preadv2 or pwritev2, through a buffer of the sentry's. */
struct host_transfer {
    int fd;
    int64_t offset; /* or AT_POSITION for the descriptor's own */
    int flags;      /* RWF_* */
    enum host_pace pace;
    size_t most;
    bool writes;
};
#define HOST_TRANSFER_MAX MIB

/* Returns the count, by which `data` and the transfer's `offset` have advanced. */
MUST_CHECK int64_t host_transfer_once(struct host_transfer *transfer, struct guest_io *data);
/* Goes on until all has moved or a count is short. An error counts only if nothing moved. */
MUST_CHECK int64_t host_transfer_all(struct host_transfer *transfer, struct guest_io *data);

/* Takes what changes in a host file's life (size, times, links) from fstat, and gives the rest. */
struct stat;
MUST_CHECK int host_read_status(int fd, struct inode_attr *attr, struct stat *status);
