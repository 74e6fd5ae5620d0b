/* The host calls that a guest's stub may make. A guest can jump to any of them, so each must be
 * safe with any arguments that the entry allows: all act on the caller's own address space or
 * thread. */
#include <asm/prctl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/filter.h"
#include "platform/stub/mailbox.h"

#define PROT_ANY (PROT_READ | PROT_WRITE | PROT_EXEC)
/* clang-format off */
#define ADVICE(advice, reason) {HOST_CALL(madvise), .args = {ARG_IS(2, advice)}, .why = (reason)}
#define REMAP(flags, reason) {HOST_CALL(mremap), .args = {ARG_IS(3, flags)}, .why = (reason)}
/* clang-format on */

const struct host_rule guest_host_rules[] = {
    {HOST_CALL(sched_yield), .when = WHEN_SECCOMP, .why = "hand the core to the sentry"},
    {HOST_CALL(futex), .args = {ARG_IS(1, FUTEX_WAIT)}, .when = WHEN_SECCOMP,
     .why = "sleep on the mailbox"},
    {HOST_CALL(futex), .args = {ARG_IS(1, FUTEX_WAKE)}, .when = WHEN_SECCOMP,
     .why = "wake the sentry"},
    {HOST_CALL(sched_setaffinity), .args = {ARG_IS(0, 0)}, .when = WHEN_SECCOMP,
     .why = "move itself to an idle core"},
    {HOST_CALL(mmap),
     .args = {ARG_ONLY_BITS(2, PROT_ANY),
              ARG_MASKED(3, ~(uint64_t)(MAP_ANONYMOUS | MAP_NORESERVE), MAP_PRIVATE | MAP_FIXED)},
     .why = "map private memory, or a file that the sentry sent"},
    {HOST_CALL(mmap), .args = {ARG_ONLY_BITS(2, PROT_ANY), ARG_IS(3, MAP_SHARED | MAP_FIXED)},
     .why = "share a file that the sentry sent"},
    {HOST_CALL(munmap), .why = "unmap its own memory"},
    {HOST_CALL(mprotect), .args = {ARG_ONLY_BITS(2, PROT_ANY)}, .why = "protect its own memory"},
    /* The prologue in filter.h refuses a length of 0. */
    REMAP(0, "resize its own mapping"),
    REMAP(MREMAP_MAYMOVE | MREMAP_FIXED, "move its own mapping"),
    ADVICE(MADV_DONTNEED, "drop its own pages"),
    ADVICE(MADV_FREE, "let the host drop its own pages"),
    ADVICE(MADV_DONTFORK, "keep a mapping from its children"),
    ADVICE(MADV_DOFORK, "undo that"),
    ADVICE(MADV_WIPEONFORK, "clear a mapping in its children"),
    ADVICE(MADV_KEEPONFORK, "undo that"),
    ADVICE(MADV_HUGEPAGE, "use huge pages"),
    ADVICE(MADV_NOHUGEPAGE, "undo that"),
    ADVICE(MADV_POPULATE_READ, "fault its own pages in"),
    ADVICE(MADV_POPULATE_WRITE, "fault its own pages in"),
    {HOST_CALL(mincore), .why = "see which of its own pages are resident"},
    {HOST_CALL(recvmsg), .args = {ARG_IS(2, MSG_DONTWAIT)}, .why = "receive a file to map"},
    {HOST_CALL(close), .why = "close that file"},
    {HOST_CALL(clone), .args = {ARG_IS(0, STUB_CLONE_SPACE)},
     .why = "fork; each call also needs the sentry's consent"},
    {HOST_CALL(clone), .args = {ARG_IS(0, STUB_CLONE_THREAD)},
     .why = "start a thread; each call also needs the sentry's consent"},
    {HOST_CALL(sigaltstack), .why = "take signals on the stub's stack"},
    {HOST_CALL(rt_sigreturn), .why = "return from a signal that came inside the stub"},
    {HOST_CALL(arch_prctl), .args = {ARG_IS(0, ARCH_SET_FS)}, .when = WHEN_SECCOMP,
     .why = "set its thread pointer"},
    {HOST_CALL(arch_prctl), .args = {ARG_IS(0, ARCH_SET_GS)}, .when = WHEN_SECCOMP,
     .why = "set its second segment base"},
    {HOST_CALL(getrusage), .args = {ARG_IS(0, RUSAGE_SELF)}, .when = WHEN_SECCOMP,
     .why = "report its own peak memory and faults"},
    {HOST_CALL(exit), .why = "end, if the stub cannot go on"},
    {0},
};
