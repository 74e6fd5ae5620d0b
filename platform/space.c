/* A space's arena and channel, and the slots in the arena.
 *
 * Making them takes a trip to the gofer and fresh pages, so those of ended spaces are reused. A
 * hostile guest may have kept hold of them, which gains it nothing while all guests are one user.
 */
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/host.h"
#include "base/sealed.h"
#include "platform/internal.h"

/* Bounds the descriptors and memory that are kept for reuse. */
#define REUSABLE_SPACES_MAX 32
#define REUSABLE_SLOTS_MAX 4

static struct list spare = LIST_INITIALIZER(spare);
static unsigned reusable_count;
static bool users_differ;

void space_spoil(struct space *space)
{
    if (space->stub_fds[0] >= 0)
        reusable_count--;
    host_close(fd_take(&space->stub_fds[0]));
    host_close(fd_take(&space->stub_fds[1]));
}

static void space_free(struct space *space)
{
    space_spoil(space);
    host_close(space->channel);
    if (space->arena)
        host_call(SYS_munmap, space->arena, platform.arena_bytes);
    mem_free(space->free_slots);
    mem_free(space);
}

static int space_equip(struct space *space, const struct platform_services *services)
{
    int arena_fd = services->make_sealed_memory(platform.arena_bytes);
    if (arena_fd < 0)
        return arena_fd;
    space->stub_fds[0] = arena_fd;
    reusable_count++;

    int64_t arena = host_call(SYS_mmap, 0, platform.arena_bytes, PROT_READ | PROT_WRITE, MAP_SHARED,
                              arena_fd, 0);
    if (arena < 0)
        return (int)arena;
    space->arena = (char *)arena;

    int ends[2];
    int err = services->make_channel(ends);
    if (err < 0)
        return err;
    space->channel = ends[0];
    space->stub_fds[1] = ends[1];
    return 0;
}

static int space_make(const struct platform_services *services, struct space **out)
{
    struct space *space = MEM_NEW(struct space);
    if (!space)
        return -ENOMEM;
    *space = (struct space){.channel = -1, .stub_fds = {-1, -1}};
    int err = space_equip(space, services);
    if (err < 0) {
        space_free(space);
        return err;
    }
    *out = space;
    return 0;
}

int space_new(struct space **out)
{
    struct space *space = list_first(&spare, struct space, link);
    if (!space)
        return space_make(&platform.services, out);
    list_remove(&space->link);
    space->reused = true;
    space->kept_serial = 0;
    ((struct mailbox *)space->arena)->census = (struct futex_census){0};
    *out = space;
    return 0;
}

/* Nobody counts this memory, so there is only as much as one thread needs. */
static int make_one_slot(UNUSED uint64_t size)
{
    return sealed_memory_new("stockade", SLOT_BYTES);
}

static int make_own_channel(int fds[2])
{
    return (int)host_call(SYS_socketpair, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds);
}

int space_new_for_zygote(struct space **out)
{
    return space_make(&(struct platform_services){.make_sealed_memory = make_one_slot,
                                                  .make_channel = make_own_channel},
                      out);
}

void space_delivered(struct space *space)
{
    if (users_differ || reusable_count > REUSABLE_SPACES_MAX)
        space_spoil(space);
}

struct mailbox *space_take_slot(struct space *space)
{
    uint32_t slot = space->slots_used;
    if (space->free_count) {
        slot = space->free_slots[--space->free_count];
    } else {
        if (slot == 1 && !space->free_slots)
            space->free_slots = mem_alloc(SLOTS_PER_SPACE * sizeof(*space->free_slots));
        if (slot == platform.arena_bytes / SLOT_BYTES || (slot == 1 && !space->free_slots))
            return NULL;
        space->slots_used++;
    }
    space->thread_count++;
    struct mailbox *mailbox = (struct mailbox *)(space->arena + (size_t)slot * SLOT_BYTES);
    memset(mailbox, 0, offsetof(struct mailbox, ops));
    return mailbox;
}

uint32_t space_slot_index(const struct space *space, const struct mailbox *mailbox)
{
    return (uint32_t)(((const char *)mailbox - space->arena) / SLOT_BYTES);
}

void space_free_slot(struct space *space, const struct mailbox *mailbox)
{
    if (--space->thread_count) {
        space->free_slots[space->free_count++] = (uint16_t)space_slot_index(space, mailbox);
    } else if (space->stub_fds[0] < 0 || users_differ || space->slots_used > REUSABLE_SLOTS_MAX) {
        space_free(space);
    } else {
        space->slots_used = space->free_count = 0;
        list_prepend(&spare, &space->link);
    }
}

bool space_is_private(const struct space *space)
{
    return !users_differ || !space->reused;
}

void platform_separate_users(void)
{
    users_differ = true;
    list_for_each_safe (space, &spare, struct space, link)
        space_free(space);
    list_init(&spare);
}
