/* The policy's hidden, protected and allowed paths, matched one component at a time.
 *
 * All patterns form one automaton. A state says all that the rules will ever make of a path and of
 * what is below it, so two directories with equal states can trade places without changing what is
 * hidden or protected. */
#pragma once

#include "base/macros.h"
#include "gofer/policy.h"

enum rule_kind {
    RULE_HIDE = 1 << 0,
    RULE_PROTECT = 1 << 1,
    RULE_ALLOW = 1 << 2,
};

/* A zeroed state has no rules. The fields are sets of rule_kind. */
struct rule_state {
    unsigned matched; /* by this path or an ancestor */
    unsigned pending; /* may yet match below it */
    unsigned pinned;  /* spells out this path's last component on the way to what it names */
    uint64_t next_parts[GOFER_RULE_PARTS_MAX / 64];
};

/* Starts matching `pattern` below `state`. Only a `glob` has wildcards. Gives -E2BIG past
 * GOFER_RULE_PARTS_MAX, and -EINVAL for a "." or ".." component. Call with one thread only. */
MUST_CHECK int rules_add(struct rule_state *state, enum rule_kind kind, const char *pattern,
                         bool glob);
/* The state of `name` in the directory whose state is `dir`. The two may be one struct. */
void rules_step(const struct rule_state *dir, const char *name, struct rule_state *child);
bool rules_equal(const struct rule_state *a, const struct rule_state *b);
