/* The directories that this thread has just resolved, kept open for the next few requests.
 *
 * Only those of read-only trees are kept, so the guest's own changes never meet a stale one. A
 * host's change can, for TRAIL_VALID_NS, which the sentry's own caching leaves room for. */
#pragma once

#include "gofer/node.h"

#define TRAIL_VALID_NS (4 * NS_PER_MS)

/* Moves `node` from its tree's root to the deepest known directory on `path`, and returns how much
 * of `path` that covers. The node borrows the descriptor until this thread's next request. */
size_t trail_follow(const char *path, struct node *node);
/* Offers the node that the first `length` bytes of `path` lead to; it may then be a borrower too.
 */
void trail_add(struct node *node, const char *path, size_t length);
/* Call as each request begins. */
void trail_begin_request(void);
