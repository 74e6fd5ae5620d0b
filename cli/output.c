/* Relays output. A pipe is read only when its destination has room, so a reader that has stalled
 * keeps nothing else waiting. */
#include "cli/output.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/host.h"
#include "cli/events.h"
#include "cli/terminal.h"
#include "cli/text.h"

#define CHUNK_BYTES (16 * KIB)
#define RELAYS_MAX 4                /* the log, the console, and two streams */
#define DRAINED_BYTES_MAX (4 * MIB) /* more than a pipe holds */

struct relay {
    struct source source;
    int pipe, to;
    enum output_kind kind;
    size_t chunk_bytes;
};

static struct relay relays[RELAYS_MAX];
static size_t relay_count;
static uint64_t bytes_left = UINT64_MAX;
static void (*on_excess)(void);

void output_limit(uint64_t bytes, void (*exceeded)(void))
{
    bytes_left = bytes;
    on_excess = exceeded;
}

static bool show_log(int to, const char *bytes, size_t length)
{
    for (const char *end; terminal_is_raw() && (end = memchr(bytes, '\n', length));) {
        events_write(to, bytes, (size_t)(end - bytes));
        events_write(to, "\r\n", 2);
        length -= (size_t)(end + 1 - bytes);
        bytes = end + 1;
    }
    return events_write(to, bytes, length);
}

static bool show_guest(int to, const char *bytes, size_t length)
{
    size_t allowed = MIN(length, bytes_left);
    bytes_left -= allowed;
    bool shown = events_write(to, bytes, allowed);
    if (allowed < length && on_excess)
        TAKE(on_excess)();
    return shown;
}

/* Copies one chunk, and returns whether there was one. */
static bool copy_chunk(struct relay *relay)
{
    char chunk[CHUNK_BYTES];
    ssize_t length = relay->pipe < 0 ? -1 : read(relay->pipe, chunk, relay->chunk_bytes);
    if (length < 0)
        return false;
    bool shown = length > 0 && (relay->kind == OUTPUT_LOG ? show_log : show_guest)(relay->to, chunk,
                                                                                   (size_t)length);
    if (!shown) {
        source_remove(&relay->source);
        close(fd_take(&relay->pipe));
    }
    return shown;
}

static void choose_wait(struct source *source)
{
    const struct relay *relay = container_of(source, struct relay, source);
    bool has_room = poll(&(struct pollfd){.fd = relay->to, .events = POLLOUT}, 1, 0) != 0;
    source->fd = has_room ? relay->pipe : relay->to;
    source->events = has_room ? POLLIN : POLLOUT;
}

static void relay_ready(struct source *source, UNUSED short revents)
{
    copy_chunk(container_of(source, struct relay, source));
}

int output_open(int to, enum output_kind kind)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0 || fcntl(ends[0], F_SETFL, O_NONBLOCK) < 0)
        FAIL("cannot make a pipe for the output: %s", error_text(errno));
    struct stat status;
    bool is_pipe = fstat(to, &status) == 0 && S_ISFIFO(status.st_mode);
    assert(relay_count < RELAYS_MAX);
    struct relay *relay = &relays[relay_count++];
    *relay = (struct relay){.source = {.fd = -1, .ready = relay_ready, .prepare = choose_wait},
                            .pipe = ends[0],
                            .to = to,
                            .kind = kind,
                            .chunk_bytes = is_pipe ? PIPE_BUF : CHUNK_BYTES};
    source_add(&relay->source);
    return ends[1];
}

void output_drain(void)
{
    for (size_t i = relay_count; i-- > 0;) {
        for (size_t done = 0; done < DRAINED_BYTES_MAX && copy_chunk(&relays[i]);)
            done += relays[i].chunk_bytes;
    }
}
