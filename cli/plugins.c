/* What plugs into the supervisor, in the order in which hooks are called. */
#include "cli/audit/audit.h"
#include "cli/limits/limits.h"
#include "cli/sandbox.h"
#include "cli/store/store.h"

#define ADDED_MAX 8

static const struct plugin *const standard[] = {
    &store_plugin,

    &limits_plugin,

    &audit_plugin,

    NULL,
};

static const struct plugin *added[ADDED_MAX + 1];

void plugin_add(const struct plugin *plugin)
{
    size_t count = 0;
    while (added[count])
        count++;
    assert(count < ADDED_MAX);
    added[count] = plugin;
}

const struct plugin *plugin_at(size_t index)
{
    size_t count = ARRAY_SIZE(standard) - 1;
    return index < count ? standard[index] : added[MIN(index - count, ADDED_MAX)];
}
