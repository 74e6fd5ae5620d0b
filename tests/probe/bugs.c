/* Bugs on order, by which tests/e2e/test_sanitizers.py sees that each kind is reported. */
#include <limits.h>

#include "base/alloc.h"
#include "base/host.h"
#include "tests/probe/probe.h"

#define BLOCK_BYTES 24
/* A copy of one pointer may linger on a stack. */
#define LEAKED_BLOCKS 8

static char *volatile block;
static volatile int number = INT_MAX;

void bugs_commit(void)
{
    if (board_ordering(ORDER_OVERFLOW) && (block = mem_alloc(BLOCK_BYTES)))
        block[BLOCK_BYTES] = 0;
    if (board_ordering(ORDER_UNDEFINED))
        number = number + 1;
    for (int i = 0; i < LEAKED_BLOCKS && board_ordering(ORDER_LEAK); i++)
        block = mem_zalloc(BLOCK_BYTES);
    assert(!board_ordering(ORDER_ASSERT));
    if (board_ordering(ORDER_FORBIDDEN_CALL))
        host_call(SYS_getppid);
}
