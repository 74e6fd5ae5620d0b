/* The ELF loader. The file is the guest's, so every size and address in it is checked. */
#include "sentry/loader/elf.h"

#include <string.h>

#include "abi/x86_64/regs.h"
#include "base/alloc.h"

#define ALIGNMENT_MAX_BYTES GIB

#define for_each_load(segment, elf)                                                                \
    for (const Elf64_Phdr *segment = (elf)->segments;                                              \
         (segment) < (elf)->segments + (elf)->header.e_phnum; (segment)++)                         \
        if ((segment)->p_type == PT_LOAD)

int64_t program_read(struct task *task, struct file *file, void *bytes, size_t length,
                     uint64_t offset)
{
    struct guest_io io = guest_io_buffer(bytes, length);
    return offset > INT64_MAX - length ? 0 : vfs_read_at(task, file, &io, (int64_t)offset);
}

static int read_exactly(struct task *task, struct file *file, void *bytes, size_t length,
                        uint64_t offset)
{
    int64_t got = program_read(task, file, bytes, length, offset);
    return got < 0 ? (int)got : (size_t)got < length ? -ENOEXEC : 0;
}

static bool header_is_sound(const Elf64_Ehdr *header)
{
    return memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
           header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_machine == EM_X86_64 &&
           (header->e_type == ET_EXEC || header->e_type == ET_DYN) &&
           header->e_phentsize == sizeof(Elf64_Phdr) && header->e_phnum > 0 &&
           header->e_phnum <= ELF_HEADERS_MAX_BYTES / sizeof(Elf64_Phdr);
}

static bool segment_is_sound(const Elf64_Phdr *segment, uint64_t file_size)
{
    if (segment->p_filesz > segment->p_memsz ||
        !guest_range_valid(guest_at(segment->p_vaddr), segment->p_memsz))
        return false;
    return segment->p_filesz == 0 ||
           (segment->p_offset <= file_size && segment->p_filesz <= file_size - segment->p_offset &&
            segment->p_offset % PAGE_BYTES == segment->p_vaddr % PAGE_BYTES);
}

static int measure(struct elf *elf)
{
    elf->low = UINT64_MAX;
    elf->alignment = PAGE_BYTES;
    for_each_load (segment, elf) {
        if (!segment_is_sound(segment, (uint64_t)elf->file->inode->attr.size))
            return -ENOEXEC;
        elf->low = MIN(elf->low, ALIGN_DOWN(segment->p_vaddr, PAGE_BYTES));
        elf->high = MAX(elf->high, ALIGN_UP(segment->p_vaddr + segment->p_memsz, PAGE_BYTES));
        if (__builtin_popcountll(segment->p_align) == 1 && segment->p_align <= ALIGNMENT_MAX_BYTES)
            elf->alignment = MAX(elf->alignment, segment->p_align);
    }
    return elf->low < elf->high ? 0 : -ENOEXEC;
}

int elf_read(struct task *task, struct file *file, const void *start, size_t length,
             struct elf *elf)
{
    *elf = (struct elf){.file = file};
    if (length < sizeof(elf->header))
        return -ENOEXEC;
    memcpy(&elf->header, start, sizeof(elf->header));
    if (!header_is_sound(&elf->header))
        return -ENOEXEC;

    size_t size = elf->header.e_phnum * sizeof(Elf64_Phdr);
    uint64_t offset = elf->header.e_phoff;
    elf->segments = mem_alloc(size);
    if (!elf->segments)
        return -ENOMEM;
    int err = 0;
    if (offset <= length && size <= length - offset)
        memcpy(elf->segments, (const char *)start + offset, size);
    else
        err = read_exactly(task, file, elf->segments, size, offset);
    return err < 0 ? err : measure(elf);
}

void elf_cleanup(struct elf *elf)
{
    mem_free(TAKE(elf->segments));
}

const Elf64_Phdr *elf_segment(const struct elf *elf, uint32_t type)
{
    for (size_t i = 0; i < elf->header.e_phnum; i++) {
        if (elf->segments[i].p_type == type)
            return &elf->segments[i];
    }
    return NULL;
}

int elf_read_interpreter(struct task *task, const struct elf *elf, const Elf64_Phdr *segment,
                         char *path)
{
    if (segment->p_filesz < 2 || segment->p_filesz > LINUX_PATH_MAX)
        return -ENOEXEC;
    int err = read_exactly(task, elf->file, path, segment->p_filesz, segment->p_offset);
    return err < 0 ? err : path[segment->p_filesz - 1] ? -ENOEXEC : 0;
}

static int map_segment(struct mm_builder *builder, const struct elf *elf, const Elf64_Phdr *segment)
{
    uint32_t prot = (segment->p_flags & PF_R ? LINUX_PROT_READ : 0) |
                    (segment->p_flags & PF_W ? LINUX_PROT_WRITE : 0) |
                    (segment->p_flags & PF_X ? LINUX_PROT_EXEC : 0);
    uint64_t addr = elf->bias + segment->p_vaddr, file_end = addr + segment->p_filesz;
    uint64_t start = ALIGN_DOWN(addr, PAGE_BYTES);
    uint64_t zero_start = segment->p_filesz ? ALIGN_UP(file_end, PAGE_BYTES) : start;
    uint64_t end = ALIGN_UP(addr + segment->p_memsz, PAGE_BYTES);
    int err = 0;
    if (segment->p_filesz)
        err = mm_builder_map(builder, start, zero_start, prot, elf->file,
                             ALIGN_DOWN(segment->p_offset, PAGE_BYTES));
    if (err < 0 || segment->p_memsz == segment->p_filesz)
        return err; /* The rest of the last page keeps the file's bytes. */
    if (zero_start > file_end && prot & LINUX_PROT_WRITE)
        err = mm_builder_clear(builder, file_end, zero_start);
    if (err == 0 && end > zero_start)
        err =
            mm_builder_map(builder, zero_start, end,
                           LINUX_PROT_READ | LINUX_PROT_WRITE | (prot & LINUX_PROT_EXEC), NULL, 0);
    return err;
}

int elf_map(struct mm_builder *builder, struct elf *elf, uint64_t hint)
{
    if (elf->header.e_type == ET_DYN) {
        uint64_t low = ALIGN_DOWN(elf->low, elf->alignment);
        uint64_t base = mm_builder_choose(builder, ALIGN_DOWN(hint, elf->alignment),
                                          elf->high - low, elf->alignment);
        if (!base)
            return -ENOMEM;
        elf->bias = base - low;
    }
    for_each_load (segment, elf) {
        int err = map_segment(builder, elf, segment);
        if (err < 0)
            return err;
    }
    return 0;
}

uint64_t elf_headers_address(const struct elf *elf)
{
    uint64_t offset = elf->header.e_phoff;
    for_each_load (segment, elf) {
        if (offset >= segment->p_offset && offset - segment->p_offset < segment->p_filesz)
            return elf->bias + segment->p_vaddr + offset - segment->p_offset;
    }
    return elf->bias;
}

void elf_describe(const struct elf *elf, struct mm_image *image)
{
    image->start_code = UINT64_MAX;
    for_each_load (segment, elf) {
        uint64_t start = elf->bias + segment->p_vaddr, end = start + segment->p_filesz;
        if (segment->p_flags & PF_X) {
            image->start_code = MIN(image->start_code, start);
            image->end_code = MAX(image->end_code, end);
        }
        image->start_data = MAX(image->start_data, start);
        image->end_data = MAX(image->end_data, end);
    }
}
