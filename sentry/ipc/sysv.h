/* System V shared memory, semaphores and message queues. */
#pragma once

#include "abi/ipc.h"
#include "base/buffer.h"
#include "sentry/mm/guest.h"

/* For a new task: CLONE_SYSVSEM shares the parent's semaphore adjustments. */
MUST_CHECK int sysv_task_clone(struct task *parent, struct task *child, bool share);
void sysv_task_exit(struct task *task);

/* The text of /proc/sysvipc/shm, sem and msg. */
void sysv_show_shm(struct buffer *out);
void sysv_show_sem(struct buffer *out);
void sysv_show_msg(struct buffer *out);

/* The system calls, with their checks and results. All may block. */
MUST_CHECK int shm_get(struct task *task, int32_t key, uint64_t size, int flags);
MUST_CHECK int64_t shm_attach(struct task *task, int32_t id, guest_addr addr, int flags);
MUST_CHECK int shm_detach(struct task *task, guest_addr addr);
MUST_CHECK int shm_control(struct task *task, int32_t id, int command, guest_addr addr);

MUST_CHECK int sem_get(struct task *task, int32_t key, int count, int flags);
/* `timeout` may be null. */
MUST_CHECK int sem_operate(struct task *task, int32_t id, guest_addr operations, size_t count,
                           guest_addr timeout);
MUST_CHECK int sem_control(struct task *task, int32_t id, int number, int command,
                           uint64_t argument);

MUST_CHECK int msg_get(struct task *task, int32_t key, int flags);
MUST_CHECK int msg_send(struct task *task, int32_t id, guest_addr addr, uint64_t size, int flags);
MUST_CHECK int64_t msg_receive(struct task *task, int32_t id, guest_addr addr, uint64_t capacity,
                               int64_t type, int flags);
MUST_CHECK int msg_control(struct task *task, int32_t id, int command, guest_addr addr);
