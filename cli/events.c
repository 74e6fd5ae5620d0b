/* The event loop. An alarm follows the first deadline, to free us from a call that blocks. */
#include "cli/events.h"

#include <signal.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/host.h"
#include "cli/text.h"

#define OVERDUE_NS (200 * NS_PER_MS)
#define NEVER INT64_MAX

/* A removed source leaves NULL until the next wait, so that the others keep their places. */
static struct source **sources;
static struct pollfd *polled;
static size_t source_count, source_capacity;
static struct deadline **deadlines;
static size_t deadline_count, deadline_capacity;
static int64_t alarm_ns = NEVER;
static bool hurries;

static void *resize(void *array, size_t count, size_t size)
{
    void *resized = reallocarray(array, count, size);
    if (!resized)
        FAIL("cannot watch the sandbox: %s", error_text(ENOMEM));
    return resized;
}

void source_add(struct source *source)
{
    if (source_count == source_capacity) {
        source_capacity = 2 * source_capacity + 16;
        sources = resize(sources, source_capacity, sizeof(struct source *));
        polled = resize(polled, source_capacity, sizeof(*polled));
    }
    polled[source_count].revents = 0;
    sources[source_count++] = source;
}

void source_remove(const struct source *source)
{
    for (size_t i = 0; i < source_count; i++) {
        if (sources[i] == source)
            sources[i] = NULL;
    }
}

void source_close(struct source *source)
{
    source_remove(source);
    host_close(fd_take(&source->fd));
}

static struct deadline *first_deadline(void)
{
    struct deadline *first = NULL;
    for (size_t i = 0; i < deadline_count; i++) {
        if (!first || deadlines[i]->at_ns < first->at_ns)
            first = deadlines[i];
    }
    return first;
}

static void on_alarm(UNUSED int signal)
{
}

static struct timeval timeval_of(int64_t ns)
{
    return (struct timeval){ns / NS_PER_SEC, ns % NS_PER_SEC / NS_PER_US};
}

static void follow_with_alarm(void)
{
    static bool is_handled;
    const struct deadline *first = first_deadline();
    int64_t due_ns = hurries ? 0 : first ? first->at_ns : NEVER;
    if (due_ns == alarm_ns)
        return;
    alarm_ns = due_ns;
    struct itimerval alarm = {0};
    if (due_ns != NEVER) {
        alarm.it_value = timeval_of(MAX(due_ns - host_monotonic_ns(), 0) + OVERDUE_NS);
        alarm.it_interval = timeval_of(OVERDUE_NS);
    }
    if (!is_handled)
        is_handled = sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL) == 0;
    if (!is_handled || setitimer(ITIMER_REAL, &alarm, NULL) < 0)
        FAIL("cannot keep time: %s", error_text(errno));
}

static void forget(const struct deadline *deadline)
{
    for (size_t i = 0; i < deadline_count; i++) {
        if (deadlines[i] == deadline)
            deadlines[i] = deadlines[--deadline_count];
    }
}

void deadline_set(struct deadline *deadline, uint64_t from_now_ns)
{
    forget(deadline);
    if (deadline_count == deadline_capacity) {
        deadline_capacity = 2 * deadline_capacity + 16;
        deadlines = resize(deadlines, deadline_capacity, sizeof(struct deadline *));
    }
    deadline->at_ns = host_monotonic_ns() + (int64_t)MIN(from_now_ns, (uint64_t)NEVER / 2);
    deadlines[deadline_count++] = deadline;
    follow_with_alarm();
}

void deadline_cancel(const struct deadline *deadline)
{
    forget(deadline);
    follow_with_alarm();
}

static void fire_due_deadlines(void)
{
    int64_t now_ns = deadline_count ? host_monotonic_ns() : 0;
    for (struct deadline *due; (due = first_deadline()) && due->at_ns <= now_ns;) {
        forget(due);
        due->fire(due);
    }
    follow_with_alarm();
}

static void prepare_sources(void)
{
    for (size_t i = 0; i < source_count; i++) {
        if (sources[i] && sources[i]->prepare)
            sources[i]->prepare(sources[i]);
    }
    size_t kept = 0;
    for (size_t i = 0; i < source_count; i++) {
        if (!sources[i])
            continue;
        polled[kept] = (struct pollfd){.fd = sources[i]->fd, .events = sources[i]->events};
        sources[kept++] = sources[i];
    }
    source_count = kept;
}

void events_wait(void)
{
    prepare_sources();
    const struct deadline *first = first_deadline();
    int64_t left_ns = first ? MAX(first->at_ns - host_monotonic_ns(), 0) : 0;
    struct timespec left = {left_ns / NS_PER_SEC, left_ns % NS_PER_SEC};
    if (ppoll(polled, source_count, first ? &left : NULL, NULL) < 0 && errno != EINTR)
        FAIL("cannot watch the sandbox: %s", error_text(errno));
    for (size_t i = 0; i < source_count; i++) {
        if (sources[i] && polled[i].revents && polled[i].fd == sources[i]->fd)
            sources[i]->ready(sources[i], polled[i].revents);
    }
    fire_due_deadlines();
}

bool events_write(int fd, const char *bytes, size_t length)
{
    while (length) {
        ssize_t written = write(fd, bytes, length);
        if (written < 0 && errno == EAGAIN &&
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1) > 0)
            continue;
        if (written < 0 && errno != EINTR)
            return errno == EBADF; /* A terminal that is open for reading only shows nothing. */
        if (written < 0 && hurries)
            return false;
        bytes += MAX(written, 0);
        length -= (size_t)MAX(written, 0);
        if (length)
            fire_due_deadlines();
    }
    return true;
}

void events_hurry(void)
{
    hurries = true;
    follow_with_alarm();
}
