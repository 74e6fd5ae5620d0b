/* POSIX message queues. */
#pragma once

#include "abi/ipc.h"
#include "sentry/vfs/file.h"

/* A reference to the root of the sandbox's one mqueue filesystem. */
MUST_CHECK int mqueue_root(struct inode **root);

/* `attr` may be NULL. Both block. */
MUST_CHECK int mqueue_open(struct task *task, const char *name, uint32_t flags, uint32_t mode,
                           const struct linux_mq_attr *attr, struct file **out);
MUST_CHECK int mqueue_unlink(struct task *task, const char *name);

/* These give -EBADF if `file` is NULL or not a queue. All but the last block. */
MUST_CHECK int mqueue_send(struct task *task, struct file *file, guest_addr addr, uint64_t size,
                           uint32_t priority, int64_t deadline_ns);
MUST_CHECK int64_t mqueue_receive(struct task *task, struct file *file, guest_addr addr,
                                  uint64_t capacity, uint32_t *priority, int64_t deadline_ns);
/* A NULL event withdraws the process's request. */
MUST_CHECK int mqueue_notify(struct task *task, struct file *file,
                             const struct linux_sigevent *event);
MUST_CHECK int mqueue_attributes(struct file *file, struct linux_mq_attr *attr);
