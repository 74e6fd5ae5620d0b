/* What a sandbox may see and who its guest is: the user's options laid over the default policy. */
#pragma once

#include "cli/options.h"

struct policy {
    struct sandbox_config sandbox; /* for the sentry */
    struct strings gofer_words;    /* for the gofer; see gofer/policy.h */
    /* For each of the gofer's trees: its host path, and the flag that named it or NULL. */
    struct strings tree_paths, tree_flags;
};

/* Looks at the host's files and environment. A bad option ends the process. */
void policy_make(const struct options *options, struct policy *policy);
