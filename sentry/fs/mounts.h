/* The sandbox's first tree. */
#pragma once

#include "base/macros.h"

struct task;

/* Builds the tree that sandbox_config describes and gives `task` its `fs`, at the root. On failure
 * it has told the user which path and why. Blocks. */
MUST_CHECK int mounts_build(struct task *task);
