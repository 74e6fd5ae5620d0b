/* Fails the allocation that the board chose. Those that libraries make for themselves never fail.
 */
#include <stdarg.h>

#include "tests/probe/probe.h"

static bool fails(const char *call)
{
    if (!faults_take_chance(ORDER_FAIL_ALLOCATION, call, "ENOMEM"))
        return false;
    errno = ENOMEM;
    return true;
}

WRAP(void *, malloc, size_t size)
{
    void *block = fails("malloc") ? NULL : __real_malloc(size);
    leaks_expect_freed(block);
    return block;
}

WRAP(void *, calloc, size_t count, size_t size)
{
    void *block = fails("calloc") ? NULL : __real_calloc(count, size);
    leaks_expect_freed(block);
    return block;
}

WRAP(void *, realloc, void *old, size_t size)
{
    return fails("realloc") ? NULL : __real_realloc(old, size);
}

WRAP(void *, reallocarray, void *old, size_t count, size_t size)
{
    return fails("reallocarray") ? NULL : __real_reallocarray(old, count, size);
}

WRAP(int, vasprintf, char **text, const char *format, va_list arguments)
{
    return fails("vasprintf") ? -1 : __real_vasprintf(text, format, arguments);
}
