/* The classic BPF that seccomp allows: word loads from struct linux_seccomp_data, arithmetic,
 * scratch memory and forward jumps. */
#pragma once

#include "abi/seccomp.h"
#include "base/macros.h"

/* 0 if bpf_run is safe on the program; else -EINVAL or -ENOMEM. `length` is at least 1. */
MUST_CHECK int bpf_check(const struct linux_bpf_insn *program, size_t length);
uint32_t bpf_run(const struct linux_bpf_insn *program, const struct linux_seccomp_data *data);
/* Whether it allows the call that `data` names by its number and architecture alone. */
bool bpf_always_allows(const struct linux_bpf_insn *program, const struct linux_seccomp_data *data);
