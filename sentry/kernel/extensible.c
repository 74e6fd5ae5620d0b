/* Reading a struct of another version than ours. */
#include "sentry/kernel/extensible.h"

#include <string.h>

int guest_read_extensible(struct task *task, void *dst, size_t known, guest_addr src, uint64_t size)
{
    uint8_t bytes[PAGE_BYTES];
    if (size > sizeof(bytes))
        return -E2BIG;
    int err = guest_read(task, bytes, src, size);
    for (size_t i = known; err == 0 && i < size; i++)
        err = bytes[i] ? -E2BIG : 0;
    if (err < 0)
        return err;
    memset(dst, 0, known);
    memcpy(dst, bytes, MIN(known, size));
    return 0;
}
