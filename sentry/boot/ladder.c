/* The sentry's confinement. Namespaces or Landlock alone is enough; with neither, it refuses. */
#include <sched.h>

#include "base/confine.h"
#include "base/host.h"
#include "base/log.h"
#include "sentry/boot/boot.h"

extern const struct filter_program sentry_host_filters[FILTER_VARIANTS];

uint32_t ladder_enter_namespaces(void)
{
    /* The pid namespace is there already, whatever becomes of the others. */
    if (host_call(SYS_unshare, CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC) < 0 ||
        confine_empty_root() < 0)
        return FACT_SIGNALS_SCOPED;
    return FACT_SIGNALS_SCOPED | FACT_NAMESPACES;
}

uint32_t ladder_restrict(uint32_t facts, int stub)
{
    int err = confine_drop_privileges();
    if (err < 0)
        log_fatal("cannot drop the sentry's privileges: %s", error_text(err));

    int abi = confine_landlock_abi();
    if (abi == 0 && (facts & FACT_NAMESPACES))
        return 0;
    if (abi == 0)
        log_fatal("cannot confine the sandbox: this host offers neither user namespaces nor "
                  "Landlock; run `stockade doctor`");

    err = confine_landlock(&(struct confine_grant){.fd = stub, .access = CONFINE_EXECUTE}, 1, true);
    if (err < 0)
        log_fatal("cannot confine the sentry with Landlock: %s", error_text(err));
    return FACT_LANDLOCK | (abi >= LANDLOCK_ABI_SCOPES ? FACT_SIGNALS_SCOPED : 0);
}

void ladder_install_filter(uint32_t facts, enum platform_kind platform)
{
    unsigned when = platform == PLATFORM_PTRACE ? WHEN_PTRACE : WHEN_SECCOMP;
    when |= facts & FACT_SIGNALS_SCOPED ? WHEN_SIGNALS_SCOPED : WHEN_SIGNALS_UNSCOPED;
    int err = confine_install_filter(&sentry_host_filters[when], 0);
    if (err < 0)
        log_fatal("cannot install the sentry's seccomp filter: %s", error_text(err));
}
