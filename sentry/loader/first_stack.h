/* What a new program finds on its stack: its arguments, its environment and the auxiliary vector.
 */
#pragma once

#include "sentry/kernel/cred.h"
#include "sentry/kernel/exec.h"
#include "sentry/loader/elf.h"

struct program_start {
    const struct exec_strings *strings;
    const char *path;                        /* as the caller named it */
    const struct elf *program, *interpreter; /* the second may be NULL */
    const struct cred *cred;
    bool secure;
};

/* Finishes the builder's space with that stack, and records it in the image. Blocks. */
MUST_CHECK int first_stack_build(struct mm_builder *builder, const struct program_start *start);
