/* Small language helpers that every part uses. */
#pragma once

#include <assert.h>
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MUST_CHECK __attribute__((warn_unused_result))
#define UNUSED __attribute__((unused))
/* Spares a large local on a hot path the zeroing that a release gives all others. */
#if __has_attribute(uninitialized)
#define UNZEROED __attribute__((uninitialized))
#else
#define UNZEROED
#endif
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* These evaluate their arguments twice. */
#ifndef MIN
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#endif
#define ALIGN_DOWN(value, unit) ((value) & ~((__typeof__(value))(unit)-1))
#define ALIGN_UP(value, unit) ALIGN_DOWN((value) + (unit)-1, unit)

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)
#define PAGE_BYTES UINT64_C(4096)

#define NS_PER_US INT64_C(1000)
#define NS_PER_MS INT64_C(1000000)
#define NS_PER_SEC INT64_C(1000000000)

/* Drops a MUST_CHECK result where failure changes nothing. */
#define IGNORE(call) ((void)!(call))

/* `AUTO(file) struct file *f = ...` puts a non-null `f` at scope exit; TAKE(f) hands it on.
 * A header enables this for its type with DEFINE_AUTO. */
#define AUTO(name) __attribute__((cleanup(name##_cleanup)))
#define DEFINE_AUTO(name, type, put)                                                               \
    static inline void name##_cleanup(type **pointer) /* NOLINT(bugprone-macro-parentheses) */     \
    {                                                                                              \
        if (*pointer)                                                                              \
            put(*pointer);                                                                         \
    }
#define TAKE(pointer)                                                                              \
    ({                                                                                             \
        __typeof__(pointer) taken_ = (pointer);                                                    \
        (pointer) = NULL;                                                                          \
        taken_;                                                                                    \
    })

#if defined(__SANITIZE_ADDRESS__)
#define HAS_ADDRESS_SANITIZER 1
#elif defined(__has_feature)
#define HAS_ADDRESS_SANITIZER __has_feature(address_sanitizer)
#else
#define HAS_ADDRESS_SANITIZER 0
#endif

/* Follows the version wherever a user sees it. */
#if HAS_ADDRESS_SANITIZER
#define BUILD_REMARK " (a sanitizer build, with wider filters; only for tests)"
#else
#define BUILD_REMARK ""
#endif
