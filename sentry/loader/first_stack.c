/* The first stack, as the x86-64 ABI lays it out. From the top: a null word, the path, the strings,
 * the platform's name, random bytes; then, aligned, auxv, envp, argv and argc. */
#include "sentry/loader/first_stack.h"

#include <string.h>

#include "abi/time.h"
#include "base/alloc.h"
#include "base/host.h"

#define PLATFORM_NAME "x86_64"
#define RANDOM_BYTES 16
#define STACK_ALIGNMENT 16

struct places {
    uint64_t path, strings, platform, random;
};

/* Returns its size in bytes. */
static size_t fill_auxv(struct mm_image *image, const struct program_start *start,
                        const struct places *places)
{
    const struct platform_info *info = platform_info();
    const struct elf *program = start->program;
    const uint64_t entries[][2] = {
        {info->vdso ? AT_SYSINFO_EHDR : AT_IGNORE, info->vdso},
        {info->minsigstksz ? AT_MINSIGSTKSZ : AT_IGNORE, info->minsigstksz},
        {AT_HWCAP, info->hwcap},
        {AT_PAGESZ, PAGE_BYTES},
        {AT_CLKTCK, LINUX_USER_HZ},
        {AT_PHDR, elf_headers_address(program)},
        {AT_PHENT, sizeof(Elf64_Phdr)},
        {AT_PHNUM, program->header.e_phnum},
        {AT_BASE, start->interpreter ? start->interpreter->bias : 0},
        {AT_FLAGS, 0},
        {AT_ENTRY, program->bias + program->header.e_entry},
        {AT_UID, start->cred->uid},
        {AT_EUID, start->cred->euid},
        {AT_GID, start->cred->gid},
        {AT_EGID, start->cred->egid},
        {AT_SECURE, start->secure},
        {AT_RANDOM, places->random},
        {AT_HWCAP2, info->hwcap2},
        {AT_EXECFN, places->path},
        {AT_PLATFORM, places->platform},
        {AT_NULL, 0},
    };
    _Static_assert(sizeof(entries) <= sizeof(image->auxv), "the image keeps all of it");
    memcpy(image->auxv, entries, sizeof(entries));
    return sizeof(entries);
}

/* Writes `count` pointers and a null one; returns the offset of the string after them. */
static size_t point_at_strings(uint64_t *pointers, const char *text, size_t offset, size_t count,
                               uint64_t text_addr)
{
    for (size_t i = 0; i < count; i++) {
        pointers[i] = text_addr + offset;
        offset += strlen(text + offset) + 1;
    }
    return offset;
}

int first_stack_build(struct mm_builder *builder, const struct program_start *start)
{
    const struct exec_strings *strings = start->strings;
    struct mm_image *image = mm_image(builder->mm);
    size_t path_size = strlen(start->path) + 1;
    struct places places = {.path = builder->stack_top - sizeof(uint64_t) - path_size};
    places.strings = places.path - strings->text.length;
    places.platform = places.strings - sizeof(PLATFORM_NAME);
    places.random = places.platform - RANDOM_BYTES;

    size_t auxv_size = fill_auxv(image, start, &places);
    size_t words = 1 + strings->argc + 1 + strings->envc + 1;
    uint64_t sp = ALIGN_DOWN(places.random - auxv_size - words * sizeof(uint64_t), STACK_ALIGNMENT);
    AUTO(mem) uint64_t *stack = mem_zalloc(builder->stack_top - sp);
    if (!stack)
        return -ENOMEM;

    char *bytes = (char *)stack;
    memcpy(bytes + (places.path - sp), start->path, path_size);
    memcpy(bytes + (places.strings - sp), strings->text.data, strings->text.length);
    memcpy(bytes + (places.platform - sp), PLATFORM_NAME, sizeof(PLATFORM_NAME));
    host_random(bytes + (places.random - sp), RANDOM_BYTES);
    memcpy(stack + words, image->auxv, auxv_size);
    stack[0] = strings->argc;
    size_t args_size =
        point_at_strings(stack + 1, strings->text.data, 0, strings->argc, places.strings);
    point_at_strings(stack + strings->argc + 2, strings->text.data, args_size, strings->envc,
                     places.strings);

    image->start_stack = sp;
    image->arg_start = places.strings;
    image->arg_end = image->env_start = places.strings + args_size;
    image->env_end = places.path;
    const Elf64_Phdr *wish = elf_segment(start->program, PT_GNU_STACK);
    return mm_builder_finish(builder, stack, builder->stack_top - sp, wish && wish->p_flags & PF_X);
}
