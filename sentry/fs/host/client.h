/* Requests to the gofer.
 *
 * A quick request runs under the kernel lock, on the channel of the current CPU, whose gofer thread
 * is pinned there: the two take turns on one core and never wake another. A request that may be
 * slow goes down a lane, from a spare thread. */
#pragma once

#include "base/fiber.h"
#include "base/host.h"
#include "gofer/protocol.h"
#include "sentry/kernel/host_fd.h"

struct gofer_query {
    struct gofer_request request;
    const char *texts[GOFER_TEXT_COUNT]; /* NULL for an empty one */
    const void *data;
    size_t data_length;
    const struct host_fd *sent;
    bool enters_slow_mount; /* for host_ask */
    bool goes_aside;        /* it is only sent, to the gofer thread on `aside_cpu` */
    unsigned aside_cpu;
    bool lets_others_run; /* the kernel lock may be dropped meanwhile */
};

/* Declare it with GOFER_ANSWER. */
struct gofer_answer {
    int64_t as_of_ns; /* the time of cache_now_ns at which it was true */
    int64_t offset;
    const char *body; /* good until the next request or block */
    size_t length;
    size_t fd_count;
    int fds[HOST_MESSAGE_FDS_MAX]; /* closed at the end of the scope, but for those taken */
};

void gofer_answer_cleanup(struct gofer_answer *answer);
#define GOFER_ANSWER(name) AUTO(gofer_answer) struct gofer_answer name = {0}

/* Moves `*record` to the next record, or from NULL to the first. False at the end. */
static inline bool gofer_answer_next(const struct gofer_answer *answer,
                                     const struct gofer_record **record)
{
    *record = gofer_record_next(answer->body, answer->length, *record);
    return *record != NULL;
}

/* Returns the reply's result. Blocks only if the query lets others run. */
MUST_CHECK int64_t gofer_ask(const struct gofer_query *query, struct gofer_answer *answer);
/* The answer to a query that went aside. Nothing may block in between. */
MUST_CHECK int64_t gofer_collect_aside(unsigned cpu, struct gofer_answer *answer);
/* Whether a query sent aside to `cpu` would run beside one that is asked now. */
bool gofer_is_free_aside(unsigned cpu);

/* A channel for slow requests, made at its first use and kept. Zero it. */
struct gofer_lane {
    struct mutex lock;
    int socket;
    char *message;
};
/* The caller holds the lane's lock. Blocks. */
MUST_CHECK int64_t gofer_ask_slowly(struct gofer_lane *lane, const struct gofer_query *query,
                                    struct gofer_answer *answer);

/* How many descriptors may be kept open only in case they are needed again. */
size_t gofer_spare_descriptors(void);
