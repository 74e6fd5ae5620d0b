/* The event loop of the supervisor and of its clients: descriptors to watch, and deadlines. It
 * never ticks. A callback must not wait for the sandbox, and may add or remove any source or
 * deadline, and free one that it has removed. */
#pragma once

#include <poll.h>

#include "base/macros.h"

/* The fields may change while it is added. A negative `fd` is not watched. */
struct source {
    int fd;
    short events; /* as for poll */
    void (*ready)(struct source *source, short revents);
    void (*prepare)(struct source *source); /* NULL, or called before each wait */
};
void source_add(struct source *source);
/* Does nothing to one that is not added. */
void source_remove(const struct source *source);
/* Also closes its descriptor, and leaves -1 there. */
void source_close(struct source *source);

/* Fires once. Zero it and set `fire` before use. */
struct deadline {
    void (*fire)(struct deadline *deadline);
    int64_t at_ns;
};
/* Sets or moves it. */
void deadline_set(struct deadline *deadline, uint64_t from_now_ns);
void deadline_cancel(const struct deadline *deadline);

/* Waits until something is ready or due, and runs its callbacks. */
void events_wait(void);

/* A call that blocks while a deadline is overdue, such as a write to a stopped terminal, fails with
 * EINTR. This one keeps the deadlines meanwhile and goes on. False if nobody reads any more, or
 * after events_hurry. */
bool events_write(int fd, const char *bytes, size_t length);
/* From now on no call blocks for long. For a process that must end even if nobody reads. */
void events_hurry(void);
