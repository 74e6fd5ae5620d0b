/* Fills a new address space for exec. Changes are sent to the host in batches. */
#pragma once

#include "platform/platform.h"
#include "sentry/kernel/host_fd.h"
#include "sentry/mm/mm.h"

struct mm_builder {
    struct task *task;
    struct mm *mm;
    struct platform_thread *thread;
    uint64_t stack_top;
    uint64_t random[4]; /* zeroes where the layout is not randomised */
    struct platform_op ops[PLATFORM_OPS_MAX];
    struct host_fd *hosts[PLATFORM_OPS_MAX];
    size_t op_count;
};

/* All of these block. Whatever the first returns, end with cleanup, which serves AUTO(mm_builder).
 */
MUST_CHECK int mm_builder_start(struct mm_builder *builder, struct task *task, bool randomise);
void mm_builder_cleanup(struct mm_builder *builder);

/* Where a position-independent program with an interpreter goes. */
uint64_t mm_builder_program_base(const struct mm_builder *builder);
/* A free range, at `hint` if possible; or 0. */
uint64_t mm_builder_choose(struct mm_builder *builder, uint64_t hint, uint64_t length,
                           uint64_t alignment);
/* A private mapping of `file`, or of zeroes if that is NULL. */
MUST_CHECK int mm_builder_map(struct mm_builder *builder, uint64_t start, uint64_t end,
                              uint32_t prot, struct file *file, uint64_t offset);
MUST_CHECK int mm_builder_clear(struct mm_builder *builder, uint64_t start, uint64_t end);
/* Starts the heap above `program_end`, or apart from the other mappings if that is 0. */
void mm_builder_place_heap(struct mm_builder *builder, uint64_t program_end);
/* Maps the stack with `bytes` at its top, and brings the host up to date. */
MUST_CHECK int mm_builder_finish(struct mm_builder *builder, const void *bytes, size_t length,
                                 bool executable_stack);
/* Moves the task out of its old space and into this one. */
void mm_builder_install(struct mm_builder *builder);
