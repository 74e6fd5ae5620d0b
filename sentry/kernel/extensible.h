/* Structs that grow from one version of Linux to the next, and that callers pass with a size. */
#pragma once

#include "sentry/mm/guest.h"

/* Reads the guest's `size` bytes into a struct of `known` bytes. A shorter one is filled up with
 * zeros. A longer one gives -E2BIG unless the rest is zero and it is at most a page. */
MUST_CHECK int guest_read_extensible(struct task *task, void *dst, size_t known, guest_addr src,
                                     uint64_t size);
