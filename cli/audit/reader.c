/* Drains the trails. Its own counts are the only ones that it believes. */
#include "cli/audit/reader.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/host.h"
#include "base/sealed.h"
#include "cli/channel.h"
#include "cli/sandbox.h"

#define BATCH_NS (100 * NS_PER_MS)

struct trail {
    struct source bell;
    struct trail_memory *memory; /* NULL if there is no trail, or it has made no sense */
    uint64_t place, end;
    int64_t time_ns; /* of its last record */
    bool is_full;    /* its writer waits for an answer */

    struct record next;
    int64_t next_length; /* 0 if `next` holds none */
    struct record_storage *storage;
};

static struct trail trails[TRAIL_COUNT];
static bool all_is_wanted, is_due;

static void read_ahead(struct trail *trail, bool is_final)
{
    enum witness witness = (enum witness)(trail - trails);
    trail->next_length = 0;
    if (!trail->memory || trail->place == trail->end)
        return;
    if (!trail->storage)
        trail->storage = malloc(sizeof(*trail->storage));
    int64_t length = trail->storage ? record_parse(trail->memory->ring, trail->place, trail->end,
                                                   witness, trail->storage, &trail->next)
                                    : -ENOMEM;
    if (length < 0) {
        trail->memory = NULL;
        sandbox_end(REASON_FAILED, EXIT_STOCKADE_FAILED,
                    "cannot read the %s's record of events: %s; the sandbox has ended",
                    witness_name(witness), error_text(length));
    } else if (is_final || !trail->next.is_unconfirmed) {
        int64_t *time_ns = &trail->next.event.time_ns;
        int64_t now_ns = host_monotonic_ns();
        *time_ns = trail->time_ns = MAX(MIN(*time_ns, now_ns), trail->time_ns);
        trail->next_length = length;
    }
}

static struct trail *oldest(void)
{
    struct trail *found = NULL;
    for (struct trail *trail = trails; trail < trails + TRAIL_COUNT; trail++) {
        if (trail->next_length && (!found || trail->time_ns < found->time_ns))
            found = trail;
    }
    return found;
}

static void release(struct trail *trail)
{
    /* Behind a pending event, the writer would only find the ring full again. */
    bool has_room = atomic_exchange(&trail->memory->tail, trail->place) != trail->place ||
                    trail->place == trail->end;
    if (trail->is_full && has_room) {
        trail->is_full = false;
        IGNORE(host_send(trail->bell.fd, "", 1, NULL, 0, false));
    }
}

void reader_drain(bool is_final)
{
    for (struct trail *trail = trails; trail < trails + TRAIL_COUNT; trail++) {
        if (trail->memory) {
            atomic_store(&trail->memory->is_asleep, true);
            trail->end = atomic_load(&trail->memory->head);
        }
        read_ahead(trail, is_final);
    }
    for (struct trail *trail; (trail = oldest()); read_ahead(trail, is_final)) {
        trail->place += (uint64_t)trail->next_length;
        if (trail->next.event.kind != TRAIL_NOTHING)
            audit_take(&trail->next);
    }
    audit_batch_done();
    for (struct trail *trail = trails; trail < trails + TRAIL_COUNT; trail++) {
        if (trail->memory)
            release(trail);
    }
}

static void batch_is_due(UNUSED struct deadline *deadline)
{
    is_due = false;
    reader_drain(false);
}

static void hear_bell(struct source *bell, UNUSED short revents)
{
    static struct deadline batch = {.fire = batch_is_due};
    char kind = 0;
    int64_t length = channel_receive(bell->fd, &kind, sizeof(kind));
    if (length <= 0 && length != -EAGAIN) {
        source_close(bell);
    } else if (kind == TRAIL_BELL_FULL) {
        container_of(bell, struct trail, bell)->is_full = true;
        reader_drain(false);
    } else if (!is_due) {
        is_due = true;
        deadline_set(&batch, BATCH_NS);
    }
}

/* The user's soft limit on the size of files is meant for the guest. */
static int make_memory(void)
{
    struct rlimit limit = {0};
    bool is_lifted = getrlimit(RLIMIT_FSIZE, &limit) == 0 &&
                     limit.rlim_cur < sizeof(struct trail_memory) &&
                     setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0;
    AUTO(fd) int memfd = sealed_memory_new("stockade-trail", sizeof(struct trail_memory));
    return is_lifted && setrlimit(RLIMIT_FSIZE, &limit) < 0 ? -errno : fd_take(&memfd);
}

int reader_make_trail(enum witness witness)
{
    struct trail *trail = &trails[witness];
    AUTO(fd) int memfd = make_memory();
    void *memory = MAP_FAILED;
    if (memfd >= 0)
        memory = mmap(NULL, sizeof(*trail->memory), PROT_READ | PROT_WRITE, MAP_SHARED, memfd, 0);
    int err = memfd < 0 ? memfd : memory == MAP_FAILED ? -errno : 0;
    int bell = channel_make(&trail->bell.fd);
    if (err < 0 || (err = (int)host_send(trail->bell.fd, "", 1, &memfd, 1, true)) < 0)
        FAIL("cannot make memory for the sandbox's events: %s; lift any `ulimit -f` or `ulimit -v` "
             "on Stockade itself, and use --ulimit instead",
             error_text(err));
    trail->memory = memory;
    if (sandbox_get()->options->hidden.count)
        atomic_store(&trail->memory->has_hidden_paths, true);
    trail->time_ns = host_monotonic_ns();
    trail->bell.events = POLLIN;
    trail->bell.ready = hear_bell;
    source_add(&trail->bell);
    reader_want(all_is_wanted);
    return bell;
}

void reader_want(bool is_wanted)
{
    all_is_wanted = is_wanted;
    for (struct trail *trail = trails; trail < trails + TRAIL_COUNT; trail++) {
        if (trail->memory) {
            atomic_store(&trail->memory->is_wanted, is_wanted);
            atomic_store(&trail->memory->is_asleep, true);
        }
    }
}
