/* The memory system calls, other than those that mm.h offers to the rest of the kernel. Each has
 * the checks and results of its namesake, acts on the calling task's space, and blocks. */
#pragma once

#include "sentry/mm/mm.h"

MUST_CHECK int mm_protect(struct task *task, guest_addr addr, uint64_t length, uint64_t prot);
MUST_CHECK int64_t mm_remap(struct task *task, guest_addr addr, uint64_t old_length,
                            uint64_t new_length, uint64_t flags, guest_addr target);
uint64_t mm_brk(struct task *task, uint64_t brk);
MUST_CHECK int mm_advise(struct task *task, guest_addr addr, uint64_t length, int advice);
MUST_CHECK int mm_sync(struct task *task, guest_addr addr, uint64_t length, int flags);
MUST_CHECK int mm_in_core(struct task *task, guest_addr addr, uint64_t length, guest_addr vector);
MUST_CHECK int mm_lock(struct task *task, guest_addr addr, uint64_t length, uint32_t flags);
MUST_CHECK int mm_unlock(struct task *task, guest_addr addr, uint64_t length);
MUST_CHECK int mm_lock_all(struct task *task, uint32_t flags);
void mm_unlock_all(struct task *task);
