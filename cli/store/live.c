/* Asks a running sandbox to write its files. */
#include "cli/store/pool.h"

int live_flush(UNUSED const char *name, UNUSED bool seal)
{
    return -ENOTCONN;
}
