/* Runs programs of the host's: hooks, and the tools that some configurations need. */
#pragma once

#include "cli/oci/record.h"

/* Runs a system tool from the usual directories. Returns NULL, or how it failed and what it wrote.
 */
MUST_CHECK const char *helper_run_tool(const struct strings *words);

/* Runs the hooks of a stage in order, until one fails; after poststop hooks that fail, it warns and
 * goes on. Returns NULL, or what failed. Not for startContainer, whose programs are the image's. */
const char *hooks_run(const struct oci_config *config, enum oci_hook_stage stage,
                      const struct record *record, enum status status);

/* For whoever runs a hook elsewhere. A memfd that holds `text`, and is read from its start. */
MUST_CHECK int helper_file(const char *text);
/* `how` it failed, and the start of what it wrote to the memfd `output`. */
const char *helper_failure(const char *how, int output);
const char *hook_failure(enum oci_hook_stage stage, size_t index, const struct oci_hook *hook,
                         const char *failure);
