/* The writer's side of a trail. */
#include "base/trail.h"

#include <sys/mman.h>

#include "base/host.h"

struct trail_memory *trail_memory;
static int bell = -1;

int trail_attach(int fd)
{
    char byte;
    AUTO(fd) int memory = -1;
    size_t count = 1;
    int64_t result = host_receive(fd, &byte, sizeof(byte), &memory, &count, false);
    if (result < 0)
        return result == -EBADF ? 0 : (int)result;
    void *mapped = mmap(NULL, sizeof(*trail_memory), PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    if (mapped == MAP_FAILED)
        return -errno;
    trail_memory = mapped;
    bell = fd;
    return 0;
}

static void wake_reader(void)
{
    if (atomic_exchange(&trail_memory->is_asleep, false))
        IGNORE(host_send(bell, &(char){TRAIL_BELL_NEWS}, 1, NULL, 0, false));
}

static bool await_room(uint64_t end)
{
    while (end - atomic_load(&trail_memory->tail) > TRAIL_RING_BYTES) {
        char byte = TRAIL_BELL_FULL;
        int64_t result = host_send(bell, &byte, sizeof(byte), NULL, 0, true);
        if (result > 0)
            result = host_receive(bell, &byte, sizeof(byte), NULL, NULL, true);
        if (result <= 0 && result != -EINTR)
            return false;
    }
    return true;
}

static uint64_t put(uint64_t place, const char *bytes, size_t length)
{
    size_t offset = place % TRAIL_RING_BYTES;
    size_t first = MIN(length, TRAIL_RING_BYTES - offset);
    if (length) {
        memcpy(trail_memory->ring + offset, bytes, first);
        memcpy(trail_memory->ring, bytes + first, length - first);
    }
    return place + length;
}

static int64_t append(const struct trail_entry *entry, uint32_t kind)
{
    struct trail_event event = entry->event;
    event.kind = kind;
    event.time_ns = host_monotonic_ns();
    uint64_t start = atomic_load(&trail_memory->head);
    uint64_t end = start + sizeof(event);
    for (size_t i = 0; i < TRAIL_TEXTS; i++) {
        event.lengths[i] = (uint32_t)MIN(entry->texts[i].length, TRAIL_TEXT_BYTES_MAX);
        event.flags |= event.lengths[i] < entry->texts[i].length ? TRAIL_CUT << i : 0;
        end += event.lengths[i];
    }
    end = ALIGN_UP(end, TRAIL_ALIGNMENT);
    if (!await_room(end))
        return -EIO;
    uint64_t place = put(start, (const char *)&event, sizeof(event));
    for (size_t i = 0; i < TRAIL_TEXTS; i++)
        place = put(place, entry->texts[i].bytes, event.lengths[i]);
    atomic_store(&trail_memory->head, end);
    return (int64_t)(start % TRAIL_RING_BYTES);
}

void trail_add(const struct trail_entry *entry)
{
    if (trail_memory && append(entry, entry->event.kind) >= 0)
        wake_reader();
}

int64_t trail_add_pending(const struct trail_entry *entry)
{
    return append(entry, entry->event.kind | TRAIL_PENDING);
}

void trail_settle(int64_t place, enum trail_kind kind)
{
    atomic_store((_Atomic uint32_t *)(trail_memory->ring + place), kind);
    wake_reader();
}
