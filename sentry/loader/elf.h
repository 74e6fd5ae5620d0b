/* Reading an x86-64 ELF program, and laying it out in a new address space. */
#pragma once

#include <elf.h>

#include "sentry/mm/builder.h"
#include "sentry/vfs/file.h"

#define ELF_HEADERS_MAX_BYTES (64 * KIB)

struct elf {
    struct file *file; /* borrowed */
    Elf64_Ehdr header;
    Elf64_Phdr *segments;
    uint64_t low, high, alignment; /* of the loaded segments, before the bias */
    uint64_t bias;
};

/* `start` holds the file's first `length` bytes. -ENOEXEC if it is not a whole, sound program for
 * this machine. Blocks. Serves AUTO(elf). */
MUST_CHECK int elf_read(struct task *task, struct file *file, const void *start, size_t length,
                        struct elf *elf);
void elf_cleanup(struct elf *elf);

/* The first program header of this type, or NULL. */
const Elf64_Phdr *elf_segment(const struct elf *elf, uint32_t type);
/* Reads the name in a PT_INTERP header; `path` has LINUX_PATH_MAX bytes. Blocks. */
MUST_CHECK int elf_read_interpreter(struct task *task, const struct elf *elf,
                                    const Elf64_Phdr *segment, char *path);
/* Maps it and sets `bias`. A position-independent one goes near `hint`, or anywhere if that is 0.
 * Blocks. */
MUST_CHECK int elf_map(struct mm_builder *builder, struct elf *elf, uint64_t hint);
/* Once it is mapped: where its program headers are, and the bounds of its code and data. */
uint64_t elf_headers_address(const struct elf *elf);
void elf_describe(const struct elf *elf, struct mm_image *image);

/* Reads up to `length` bytes of a program, and returns how many there were. Blocks. */
MUST_CHECK int64_t program_read(struct task *task, struct file *file, void *bytes, size_t length,
                                uint64_t offset);
