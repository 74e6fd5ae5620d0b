/* Finds a library's writable segment, and copies it. */
#include "tests/fuzz/snapshot.h"

#include <link.h>
#include <stdlib.h>
#include <string.h>

#include "base/macros.h"

#define LIBRARY_PREFIX "libfuzzed-"

/* Unseen by the sanitizer, whose red zones lie among the data. */
static void copy_words(void *to, const void *from, size_t count)
{
    __asm__ volatile("rep movsq" : "+D"(to), "+S"(from), "+c"(count) : : "memory");
}

static int find_data(struct dl_phdr_info *info, UNUSED size_t size, void *context)
{
    struct snapshot *snapshot = context;
    if (!strstr(info->dlpi_name, LIBRARY_PREFIX))
        return 0;
    uintptr_t start = 0;
    uintptr_t end = 0;
    for (const Elf64_Phdr *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum;
         part++) {
        if (part->p_type == PT_GNU_RELRO)
            start = info->dlpi_addr + part->p_vaddr + part->p_memsz;
        if (part->p_type == PT_LOAD)
            end = info->dlpi_addr + part->p_vaddr + part->p_memsz;
    }
    snapshot->start = (uintptr_t *)start;
    snapshot->words = (end - start + sizeof(uintptr_t) - 1) / sizeof(uintptr_t);
    return 1;
}

void snapshot_restore(struct snapshot *snapshot)
{
    if (!snapshot->saved) {
        dl_iterate_phdr(find_data, snapshot);
        if (!snapshot->start || !(snapshot->saved = calloc(snapshot->words, sizeof(uintptr_t))))
            abort();
        copy_words(snapshot->saved, snapshot->start, snapshot->words);
    }
    copy_words(snapshot->start, snapshot->saved, snapshot->words);
}
