/* A backstop for --disk on writable host trees and stored files, against a sentry that no longer
 * keeps it. It is coarse, and cannot tell who wrote. */
#pragma once

#include "cli/sandbox.h"

/* Quick. True each time that the trees' filesystems have lost well over `limit` bytes. */
bool trees_may_have_grown(const struct policy *policy, uint64_t limit);
/* Walks the trees. True if they hold well over `limit` bytes more than at some earlier call. */
bool trees_have_grown(const struct policy *policy, uint64_t limit);
