/* Writing a core file: the ELF header, a segment for the notes and one for each mapping, the notes,
 * and then the memory, with holes for pages of zeros. */
#include <elf.h>
#include <string.h>

#include "base/alloc.h"
#include "sentry/kernel/core_dump.h"
#include "sentry/kernel/x86_64/cpu.h"
#include "sentry/mm/mm.h"
#include "sentry/vfs/attr.h"

#define CORE_NAME "core"
#define CORE_MODE 0600
#define CHUNK_BYTES (256 * KIB)
/* A mapping up to this size is read whole. Of a larger one, stretches with no resident page are
 * skipped, so that a vast reserve costs neither the time nor the page tables to read it. */
#define STRETCH_BYTES (256 * MIB)

struct writer {
    struct task *task;
    struct file *file;
    uint64_t allowance; /* what RLIMIT_CORE leaves; holes are free, as on Linux */
    char *chunk;        /* CHUNK_BYTES */
};

/* Whether the loader may have changed this read-only mapping: it leads into a writable one. */
static bool is_relro(struct mm *mm, const struct mm_region *region)
{
    struct mm_region next;
    return !(region->prot & LINUX_PROT_EXEC) && mm_region_from(mm, region->end, &next) &&
           next.start == region->end && next.file == region->file && next.prot & LINUX_PROT_WRITE;
}

static bool starts_elf_file(struct mm *mm, const struct mm_region *region)
{
    char magic[SELFMAG];
    return region->offset == 0 && mm_read(mm, magic, guest_at(region->start), SELFMAG) == 0 &&
           memcmp(magic, ELFMAG, SELFMAG) == 0;
}

/* How much of a mapping is dumped: what a debugger cannot find in a file. */
static uint64_t dumped_bytes(struct mm *mm, const struct mm_region *region)
{
    uint64_t whole = region->end - region->start;
    if (region->dont_dump || !(region->prot & LINUX_PROT_READ))
        return 0;
    if (!region->file)
        return whole;
    if (region->shared)
        return region->file->inode->attr.nlink == 0 ? whole : 0;
    if (region->prot & LINUX_PROT_WRITE || is_relro(mm, region))
        return whole;
    return starts_elf_file(mm, region) ? PAGE_BYTES : 0;
}

/* Fills `table` with the program headers, and returns the size of the file. */
static uint64_t plan(struct mm *mm, size_t notes_bytes, struct buffer *table)
{
    Elf64_Phdr notes = {.p_type = PT_NOTE, .p_filesz = notes_bytes, .p_align = sizeof(uint32_t)};
    buffer_append(table, &notes, sizeof(notes));
    for (struct mm_region region = {0}; mm_region_from(mm, region.end, &region);) {
        Elf64_Phdr load = {.p_type = PT_LOAD,
                           .p_flags = (region.prot & LINUX_PROT_READ ? PF_R : 0) |
                                      (region.prot & LINUX_PROT_WRITE ? PF_W : 0) |
                                      (region.prot & LINUX_PROT_EXEC ? PF_X : 0),
                           .p_vaddr = region.start,
                           .p_filesz = dumped_bytes(mm, &region),
                           .p_memsz = region.end - region.start,
                           .p_align = PAGE_BYTES};
        buffer_append(table, &load, sizeof(load));
    }
    Elf64_Phdr *segments = (Elf64_Phdr *)table->data;
    uint64_t offset = sizeof(Elf64_Ehdr) + table->length;
    for (size_t i = 0; i < table->length / sizeof(*segments); i++) {
        segments[i].p_offset = offset;
        offset = ALIGN_UP(offset + segments[i].p_filesz, PAGE_BYTES);
    }
    return offset;
}

/* This and the others return false when the dump must end here. */
static bool put(struct writer *writer, const void *bytes, size_t length, uint64_t offset)
{
    size_t allowed = MIN(length, writer->allowance);
    writer->allowance -= allowed;
    struct guest_io io = guest_io_buffer((void *)bytes, allowed);
    return vfs_write_at(writer->task, writer->file, &io, (int64_t)offset) == (int64_t)length;
}

static bool is_zero_page(const char *page)
{
    return page[0] == 0 && memcmp(page, page + 1, PAGE_BYTES - 1) == 0;
}

/* Writes each run of pages that are not all zeros. */
static bool put_chunk(struct writer *writer, size_t length, uint64_t offset)
{
    for (size_t start = 0, end; start < length; start = end + PAGE_BYTES) {
        for (end = start; end < length && !is_zero_page(writer->chunk + end);)
            end += PAGE_BYTES;
        if (end > start && !put(writer, writer->chunk + start, end - start, offset + start))
            return false;
    }
    return true;
}

static bool put_stretch(struct writer *writer, uint64_t start, uint64_t length, uint64_t offset)
{
    for (uint64_t done = 0; done < length;) {
        size_t wanted = MIN(length - done, CHUNK_BYTES);
        size_t got = mm_read_some(writer->task->mm, writer->chunk, guest_at(start + done), wanted);
        got = ALIGN_DOWN(got, PAGE_BYTES);
        if (!put_chunk(writer, got, offset + done))
            return false;
        done += got < wanted ? got + PAGE_BYTES : got; /* An unreadable page is a hole. */
        fiber_yield();
        if (signal_fatal_pending(writer->task))
            return false;
    }
    return true;
}

static bool put_segment(struct writer *writer, const Elf64_Phdr *segment)
{
    for (uint64_t done = 0; done < segment->p_filesz; done += STRETCH_BYTES) {
        uint64_t start = segment->p_vaddr + done;
        uint64_t length = MIN(segment->p_filesz - done, STRETCH_BYTES);
        bool untouched = segment->p_filesz > STRETCH_BYTES &&
                         mm_resident(writer->task->mm, start, start + length, NULL) == 0;
        if (signal_fatal_pending(writer->task))
            return false;
        if (!untouched && !put_stretch(writer, start, length, segment->p_offset + done))
            return false;
    }
    return true;
}

static bool put_all(struct writer *writer, const struct buffer *table, const struct buffer *notes)
{
    const Elf64_Phdr *segments = (const Elf64_Phdr *)table->data;
    Elf64_Ehdr header = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_CORE,
        .e_machine = CPU_ELF_MACHINE,
        .e_version = EV_CURRENT,
        .e_phoff = sizeof(header),
        .e_ehsize = sizeof(header),
        .e_phentsize = sizeof(*segments),
        .e_phnum = (uint16_t)(table->length / sizeof(*segments))}; /* A space has fewer mappings. */
    bool going = put(writer, &header, sizeof(header), 0) &&
                 put(writer, segments, table->length, header.e_phoff) &&
                 put(writer, notes->data, notes->length, segments[0].p_offset);
    for (size_t i = 1; going && i < header.e_phnum; i++)
        going = put_segment(writer, &segments[i]);
    return going;
}

bool core_file_write(struct task *task, const struct buffer *notes)
{
    AUTO(mem) char *chunk = mem_alloc(CHUNK_BYTES);
    AUTO(buffer) struct buffer table = {0};
    uint64_t size = plan(task->mm, notes->length, &table);
    if (!chunk || table.failed || notes->failed)
        return false;

    /* Always a new file: an old name could be a link to another, or a pipe. */
    AUTO(file) struct file *file = NULL;
    IGNORE(vfs_unlink(task, LINUX_AT_FDCWD, CORE_NAME, 0));
    if (vfs_open(task, LINUX_AT_FDCWD, CORE_NAME, LINUX_O_WRONLY | LINUX_O_CREAT | LINUX_O_EXCL,
                 CORE_MODE, &file) < 0)
        return false;
    struct writer writer = {task, file, task_rlimit(task, LINUX_RLIMIT_CORE), chunk};
    if (put_all(&writer, &table, notes))
        IGNORE(vfs_resize(task, &file->path, file, (int64_t)size)); /* It may end in a hole. */
    return true;
}
