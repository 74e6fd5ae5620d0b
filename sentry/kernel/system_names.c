/* The first values of the system's names. */
#include "sentry/kernel/system_names.h"

#include <stdio.h>

#include "sentry/config.h"

struct system_names *system_names(void)
{
    static struct system_names names = {
        .sysname = "Linux",
        .release = "6.12.0-stockade",
        .version = "#1 SMP Stockade " STOCKADE_VERSION,
        .machine = "x86_64",
        .domainname = "(none)",
    };
    static bool named;
    if (!named) {
        named = true;
        snprintf(names.nodename, sizeof(names.nodename), "%s", sandbox_config()->hostname);
    }
    return &names;
}
