/* One POSIX message queue, as its filesystem sees it. */
#pragma once

#include "base/tree.h"
#include "sentry/ipc/mqueue.h"

/* A request to be told when a message comes to an empty queue. */
struct mqueue_notice {
    struct process *owner;      /* a reference; NULL while there is no request */
    const struct file *through; /* the request ends when this is closed */
    struct linux_sigevent event;
    struct file *socket; /* a reference, for SIGEV_THREAD */
    uint8_t cookie[LINUX_NOTIFY_COOKIE_LEN];
};

struct mqueue {
    struct inode inode;
    int64_t max_messages, max_size, count, bytes;
    struct tree messages; /* in the order in which they are received */
    struct waitq changes;
    int64_t receivers; /* that wait for a message */
    struct mqueue_notice notice;

    /* The filesystem keeps these. */
    struct list link;
    uint32_t creator;
    int64_t position;
    char name[LINUX_NAME_MAX + 1]; /* empty once unlinked */
};

/* The inode's `open`. */
int mqueue_file_new(struct task *task, struct inode *inode, uint32_t flags, struct file **out);
void mqueue_drop_messages(struct mqueue *queue);
