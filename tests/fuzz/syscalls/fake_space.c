/* A fake address space: the log of the operations on it, and the private pages that were written.
 * What lies at an address is found by reading the log backwards. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "tests/fuzz/syscalls/harness.h"

#define OPS_MAX 128
#define PAGES_MAX 128
#define COPY_BYTES_MAX (256 * KIB)

struct fake_space {
    unsigned refs;
    size_t op_count, page_count;
    struct platform_op ops[OPS_MAX];
    struct page {
        uint64_t addr;
        char *bytes;
    } pages[PAGES_MAX];
};

struct backing {
    uint32_t prot;
    bool is_shared;
    int fd;
    int64_t offset;
};

static bool find_backing(const struct fake_space *space, uint64_t addr, struct backing *out)
{
    const struct platform_op *protection = NULL;
    for (size_t i = space->op_count; i--;) {
        const struct platform_op *op = &space->ops[i];
        if (op->kind == PLATFORM_REMAP && addr - op->target < op->new_length) {
            addr = op->addr + MIN(addr - op->target, op->length - PAGE_BYTES);
        } else if (addr - op->addr >= op->length) {
            continue;
        } else if (op->kind == PLATFORM_PROTECT) {
            protection = protection ? protection : op;
        } else {
            *out = (struct backing){(protection ? protection : op)->prot, op->flags & MAP_SHARED,
                                    op->fd, (int64_t)(op->offset + addr - op->addr)};
            return op->kind == PLATFORM_MAP;
        }
    }
    return false;
}

static void drop_pages(struct fake_space *space, uint64_t addr, uint64_t length)
{
    for (size_t i = space->page_count; i--;) {
        if (space->pages[i].addr - addr < length) {
            mem_free(space->pages[i].bytes);
            space->pages[i] = space->pages[--space->page_count];
        }
    }
}

static char *add_page(struct fake_space *space, uint64_t addr)
{
    char *bytes = space->page_count < PAGES_MAX ? mem_zalloc(PAGE_BYTES) : NULL;
    if (bytes)
        space->pages[space->page_count++] = (struct page){addr, bytes};
    return bytes;
}

static char *find_page(const struct fake_space *space, uint64_t addr)
{
    for (size_t i = 0; i < space->page_count; i++) {
        if (space->pages[i].addr == addr)
            return space->pages[i].bytes;
    }
    return NULL;
}

static bool copy_within_page(struct fake_space *space, char *bytes, uint64_t addr, size_t length,
                             bool writes)
{
    uint64_t start = ALIGN_DOWN(addr, PAGE_BYTES);
    struct backing backing;
    struct stat status = {0};
    if (!find_backing(space, start, &backing) ||
        !(backing.prot & (writes ? PROT_WRITE : PROT_READ)))
        return false;
    char *page = find_page(space, start);
    if (!page && backing.fd >= 0 &&
        (fstat(backing.fd, &status) < 0 || backing.offset >= status.st_size))
        return false;
    if (!page && !writes) {
        memset(bytes, 0, length);
        return backing.fd < 0 ||
               pread(backing.fd, bytes, length, backing.offset + (off_t)(addr - start)) >= 0;
    }
    if (backing.is_shared) {
        off_t offset = backing.offset + (off_t)(addr - start);
        return offset >= status.st_size ||
               pwrite(backing.fd, bytes, MIN(length, (size_t)(status.st_size - offset)), offset) >=
                   0;
    }
    if (!page && (!(page = add_page(space, start)) ||
                  (backing.fd >= 0 && pread(backing.fd, page, PAGE_BYTES, backing.offset) < 0)))
        return false;
    memcpy(writes ? page + (addr - start) : bytes, writes ? bytes : page + (addr - start), length);
    return true;
}

size_t space_copy(struct fake_space *space, void *bytes, uint64_t addr, size_t length, bool writes)
{
    size_t done = 0;
    while (done < MIN(length, COPY_BYTES_MAX)) {
        size_t part = MIN(length - done, PAGE_BYTES - (addr + done) % PAGE_BYTES);
        if (!copy_within_page(space, (char *)bytes + done, addr + done, part, writes))
            break;
        done += part;
    }
    return done;
}

static int change_layout(struct fake_space *space, const struct platform_op *op)
{
    assert(op->addr % PAGE_BYTES == 0 && op->length % PAGE_BYTES == 0 && op->length);
    int fd = op->kind == PLATFORM_MAP && op->fd >= 0 ? keep_descriptor(dup(op->fd)) : -1;
    if (space->op_count == OPS_MAX || (op->kind == PLATFORM_MAP && op->fd >= 0 && fd < 0))
        return -ENOMEM;
    space->ops[space->op_count] = *op;
    space->ops[space->op_count++].fd = fd;
    if (op->kind == PLATFORM_MAP || op->kind == PLATFORM_UNMAP)
        drop_pages(space, op->addr, op->length);
    if (op->kind != PLATFORM_REMAP)
        return 0;
    if (op->new_length < op->length)
        drop_pages(space, op->addr + op->new_length, op->length - op->new_length);
    if (op->target != op->addr)
        drop_pages(space, op->target, op->new_length);
    for (size_t i = 0; i < space->page_count; i++) {
        if (space->pages[i].addr - op->addr < op->length)
            space->pages[i].addr += op->target - op->addr;
    }
    return 0;
}

static int compare_swap(struct fake_space *space, struct platform_op *op)
{
    uint32_t found = 0;
    if (space_copy(space, &found, op->addr, sizeof(found), false) < sizeof(found))
        return -EFAULT;
    uint32_t stored = found == op->expected ? op->desired : found;
    op->expected = found;
    return space_copy(space, &stored, op->addr, sizeof(stored), true) < sizeof(stored) ? -EFAULT
                                                                                       : 0;
}

int space_apply(struct fake_space *space, struct platform_op *op)
{
    static char zeroes[PAGE_BYTES];
    switch (op->kind) {
    case PLATFORM_ADVISE:
        if (op->flags == MADV_DONTNEED)
            drop_pages(space, op->addr, op->length);
        return 0;
    case PLATFORM_CLEAR:
        assert(op->length <= PAGE_BYTES);
        return space_copy(space, zeroes, op->addr, op->length, true) < op->length ? -EFAULT : 0;
    case PLATFORM_COMPARE_SWAP:
        return compare_swap(space, op);
    case PLATFORM_RESIDENT:
        assert(op->length / PAGE_BYTES <= PLATFORM_RESIDENT_MAX);
        memset(op->vector, 1, op->length / PAGE_BYTES);
        return 0;
    default:
        return change_layout(space, op);
    }
}

struct fake_space *space_create(const struct fake_space *parent)
{
    struct fake_space *space = mem_alloc(sizeof(*space));
    if (!space)
        return NULL;
    space->refs = 1;
    space->page_count = 0;
    space->op_count = parent ? parent->op_count : 0;
    for (size_t i = 0; i < space->op_count; i++)
        space->ops[i] = parent->ops[i];
    for (size_t i = 0; parent && i < parent->page_count; i++) {
        char *page = add_page(space, parent->pages[i].addr);
        if (page)
            memcpy(page, parent->pages[i].bytes, PAGE_BYTES);
    }
    return space;
}

struct fake_space *space_share(struct fake_space *space)
{
    space->refs++;
    return space;
}

void space_drop(struct fake_space *space)
{
    if (--space->refs)
        return;
    drop_pages(space, 0, UINT64_MAX);
    mem_free(space);
}
