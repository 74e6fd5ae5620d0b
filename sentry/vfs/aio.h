/* Linux's asynchronous I/O. Each request is carried out as it is submitted, and only its result
 * waits. These are the system calls, with their checks; all block. */
#pragma once

#include "abi/aio.h"
#include "sentry/mm/guest.h"

/* Returns the context's id. */
MUST_CHECK int64_t aio_setup(struct task *task, uint32_t events);
MUST_CHECK int aio_destroy(struct task *task, guest_addr id);
MUST_CHECK int64_t aio_submit(struct task *task, guest_addr id, int64_t count, guest_addr requests);
/* -EINTR if a signal came before any event. */
MUST_CHECK int64_t aio_collect(struct task *task, guest_addr id, int64_t least, int64_t most,
                               guest_addr events, int64_t deadline_ns);
