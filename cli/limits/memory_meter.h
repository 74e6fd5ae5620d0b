/* The memory that a sandbox uses: anonymous pages, swap, page tables and memfds, of guests and of
 * our own processes. Never address space or the host's page cache, and no page twice. */
#pragma once

#include "cli/limits/census.h"

/* Quick, and at least the true figure. */
uint64_t memory_meter_bound(struct census *census, bool has_huge_pages);
/* Slow: the host walks every page table. Only as exact as the guests hold still. */
uint64_t memory_meter_exact(struct census *census);
/* How many bytes of pages that walk would have covered, at the last quick reading. */
uint64_t memory_meter_walk_bytes(void);
/* For a member that has gone. */
void memory_meter_forget(struct member *member);
