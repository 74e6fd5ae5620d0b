/* Egress: the only process of a sandbox that reaches the host's network. */
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/host.h"
#include "base/log.h"
#include "base/trail.h"
#include "egress/channel.h"
#include "egress/config.h"
#include "egress/container.h"
#include "egress/datagrams.h"
#include "egress/dns.h"
#include "egress/jail.h"
#include "egress/loop.h"
#include "egress/proxy.h"
#include "egress/relay.h"
#include "egress/report.h"
#include "egress/resolve.h"
#include "egress/settings.h"
#include "egress/synthetic.h"

#define HEAP_BYTES_MAX GIB
#define HTTPS_PORT 443

static struct settings settings;
static int64_t finish_deadline_ns;

static void exit_when_idle(struct event_timer *timer)
{
    if (relay_count() + datagrams_count() == 0 || host_monotonic_ns() > finish_deadline_ns)
        _exit(0);
    event_timer_arm(timer, NS_PER_MS);
}

static void hear_supervisor(struct event_watch *watch, UNUSED uint32_t events)
{
    static struct event_timer finish = {.fire = exit_when_idle};
    char message[EGRESS_CONTROL_BYTES_MAX + 1] = {0};
    int fd = -1;
    size_t count = 1;
    int64_t length = host_receive(watch->fd, message, EGRESS_CONTROL_BYTES_MAX, &fd, &count, false);
    if (length == -EAGAIN || settings_update(&settings, message[0], message + 1, count ? fd : -1))
        return;
    if (message[0] != EGRESS_FINISH)
        _exit(0);
    finish_deadline_ns = host_monotonic_ns() + EGRESS_FINISH_MS * NS_PER_MS;
    event_timer_arm(&finish, 0);
}

static bool is_proxied(const char *name)
{
    return proxy_applies(name, HTTPS_PORT);
}

/* With rules, egress answers for every name server. Without, it knows no names at all. */
static void serve_container(const struct rules *rules)
{
    jail_need(container_enter(), "open a netlink socket");
    if (rules->allow_count || rules->deny_count)
        dns_serve_all();
    else
        synthetic_disable();
}

static void prepare_process(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    mem_set_limit(HEAP_BYTES_MAX);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
        relay_set_descriptor_limit(files.rlim_max);
    }
}

int main(void)
{
    static struct event_watch supervisor = {.fd = EGRESS_CONTROL_FD, .ready = hear_supervisor};
    if (host_call(SYS_fcntl, EGRESS_CHANNEL_FD, F_GETFL) < 0)
        log_fatal(EGRESS_PROGRAM " is a part of stockade, which starts it; try `stockade --help`");
    jail_need(trail_attach(EGRESS_TRAIL_FD), "map its record of events");
    prepare_process();
    jail_need(event_loop_init(), "make its event loop");
    settings_receive(&settings);
    jail_need(resolve_init(&settings.rules, settings.resolver_file), "set up its resolver");
    dns_init(&settings.rules, is_proxied);
    if (settings.resolver_file)
        serve_container(&settings.rules);
    jail_enter(&settings);

    jail_need(event_watch_set(&supervisor, EPOLLIN), "watch the supervisor");
    jail_need(channel_start(&settings.rules), "greet the sentry");
    report_ready(settings.ca_certificate);
    event_loop_run();
}
