/* Configures egress, and tells the user what it refuses. */
#include "cli/egress.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/host.h"
#include "cli/channel.h"
#include "cli/sandbox.h"
#include "cli/terminal.h"
#include "egress/config.h"
#include "egress/listen.h"

#define READY_MS_MAX 30000
#define FINISH_MS_MAX 2000
#define NOTICE_BYTES_MAX 600

struct report {
    uint8_t kind;
    char text[EGRESS_CONTROL_BYTES_MAX];
};

/* Set if egress has gone, or has left a setting unread for too long. */
static bool is_deaf;
static bool is_started;
static unsigned notice_count;

static void tell_with(int control, enum egress_setting kind, const char *text, int fd)
{
    if (!text || is_deaf)
        return;
    const char *message = text_format("%c%s", kind, text);
    if (strlen(message) > EGRESS_CONTROL_BYTES_MAX)
        FAIL("a network setting has more than %d bytes; shorten NO_PROXY, or the hosts of --secret",
             EGRESS_CONTROL_BYTES_MAX);
    int64_t err = host_send(control, message, strlen(message), &fd, fd >= 0, true);
    is_deaf = err < 0;
    if (err < 0 && err != -EPIPE && err != -ECONNRESET && err != -EAGAIN)
        FAIL("cannot configure egress: %s", error_text(err));
}

static void tell(int control, enum egress_setting kind, const char *text)
{
    tell_with(control, kind, text, -1);
}

static void tell_each(int control, enum egress_setting kind, const struct strings *texts)
{
    for (size_t i = 0; i < texts->count; i++)
        tell(control, kind, texts->items[i]);
}

static void tell_secret(int control, const struct secret *secret)
{
    const char *hosts = text_join(&secret->option->hosts, ",");
    tell(control, EGRESS_SET_SECRET,
         text_format("%s\n%s\n%s\n%s", secret->option->name, hosts, secret->placeholder,
                     secret->value));
}

static bool receive_report(int control, struct report *report)
{
    int64_t length = channel_receive(control, report, sizeof(*report) - 1);
    if (length > 0)
        report->text[length - 1] = '\0';
    return length > 0;
}

static void tell_user(const char *notice)
{
    if (notice_count > EGRESS_NOTICES_MAX)
        return;
    notice_count++;
    log_notice("%.*s", NOTICE_BYTES_MAX, notice);
    terminal_finish_line();
}

static int64_t now_ms(void)
{
    return host_monotonic_ns() / NS_PER_MS;
}

/* The loop's alarm interrupts the wait while a deadline is overdue; see cli/events.h. */
static bool await_report(int control, int64_t timeout_ms)
{
    struct pollfd report = {.fd = control, .events = POLLIN};
    int64_t end_ms = now_ms() + timeout_ms, result = -EINTR;
    while (result == -EINTR)
        result = host_call(SYS_poll, &report, 1, MAX(end_ms - now_ms(), 0));
    return result > 0;
}

/* Passes notices on until egress answers. False if it has died, or takes too long. */
static bool await_answer(int control, struct report *report)
{
    while (await_report(control, READY_MS_MAX) && receive_report(control, report)) {
        if (report->kind != EGRESS_NOTICE)
            return true;
        tell_user(report->text);
    }
    return false;
}

static void tell_rules(int control, const struct options *options,
                       const struct network_policy *network)
{
    tell(control, EGRESS_SET_MODE, options->network.mode);
    tell_each(control, EGRESS_SET_ALLOW, &network->allow);
    tell_each(control, EGRESS_SET_DENY, &network->deny);
}

static void tell_port(int control, const struct published_port *port, int fd)
{
    tell_with(control, EGRESS_SET_PUBLISH,
              text_format("%s %u %u", port->address, port->host_port, port->guest_port), fd);
}

const char *egress_update(int control, const struct options *options,
                          const struct network_policy *network)
{
    /* A port that is in use may be egress's own, which it then keeps. */
    int fds[EGRESS_PUBLISHED_MAX] = {0};
    const struct published_port *ports = options->network.ports;
    size_t count = 0;
    for (; count < MIN(options->network.port_count, ARRAY_SIZE(fds)); count++) {
        struct ip_address ip;
        int fd = fds[count] = address_parse(ports[count].address, &ip)
                                  ? listen_at(&ip, ports[count].host_port)
                                  : -EINVAL;
        if (fd >= 0 || fd == -EADDRINUSE)
            continue;
        for (size_t i = 0; i < count; i++)
            host_close(fds[i]);
        return text_format("cannot publish port %u on %s: %s; give -p another host port",
                           ports[count].host_port, ports[count].address, error_text(fd));
    }

    const struct timeval patience = {.tv_sec = READY_MS_MAX / 1000};
    setsockopt(control, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
    tell_rules(control, options, network);
    for (size_t i = 0; i < options->network.port_count; i++) {
        AUTO(fd) int fd = i < count ? fds[i] : -1;
        tell_port(control, &ports[i], fd);
    }
    tell(control, EGRESS_UPDATE, "");
    struct report report;
    if (is_deaf || !await_answer(control, &report)) {
        sandbox_end(REASON_FAILED, EXIT_STOCKADE_FAILED, "egress did not take the new rules");
        return "egress did not answer, so the sandbox was ended";
    }
    notice_count = 0;
    return report.kind == EGRESS_READY ? NULL : text_format("%.*s", NOTICE_BYTES_MAX, report.text);
}

const char *egress_configure(int control, const struct options *options,
                             const struct network_policy *network, bool in_namespaces)
{
    tell_rules(control, options, network);
    tell_each(control, EGRESS_SET_SOCKET, &network->sockets);
    for (size_t i = 0; i < options->network.port_count; i++)
        tell_port(control, &options->network.ports[i], -1);
    tell(control, EGRESS_SET_UPDATABLE, options->name ? "" : NULL);
    for (size_t i = 0; i < network->secret_count; i++)
        tell_secret(control, &network->secrets[i]);
    tell(control, EGRESS_SET_PROXY, network->proxy);
    tell(control, EGRESS_SET_NO_PROXY, network->proxy ? network->no_proxy : NULL);
    tell(control, EGRESS_SET_CA_FILE, network->roots_file);
    tell(control, EGRESS_SET_IN_NAMESPACES, in_namespaces ? "" : NULL);
    tell(control, EGRESS_START, "");
    is_started = true;

    struct report report;
    if (!await_answer(control, &report)) {
        if (await_report(control, 0))
            return NULL;
        FAIL("egress was not ready within %d seconds, so nothing was run", READY_MS_MAX / 1000);
    }
    if (report.kind != EGRESS_READY)
        FAIL("%.*s", NOTICE_BYTES_MAX, report.text);
    return text_format("%s", report.text);
}

void egress_lie_dormant(void)
{
    struct pollfd channel = {.fd = EGRESS_CHANNEL_FD, .events = POLLIN};
    while (poll(&channel, 1, -1) < 1)
        continue;
    while (channel.revents & POLLHUP) { /* As egress does, it outlasts the sentry. */
        if (poll(&(struct pollfd){.fd = EGRESS_CONTROL_FD}, 1, -1) > 0)
            _exit(0);
    }
    IGNORE(host_send(EGRESS_CONTROL_FD, &(uint8_t){EGRESS_WOKEN}, 1, NULL, 0, true));
}

/* Rules leave loopback open, but for Docker's name server, which has ports other than 53. */
static bool configure_container(int control)
{
    const struct network_policy *given = &sandbox_get()->policy.network;
    const struct options options = {.network.mode = given->allow.count ? NULL : "host"};
    if (given->allow.count) {
        tell(control, EGRESS_SET_ALLOW, "127.0.0.0/8");
        tell(control, EGRESS_SET_ALLOW, "::1");
    }
    if (given->allow.count || given->deny.count)
        tell(control, EGRESS_SET_DENY, "127.0.0.11");
    tell(control, EGRESS_SET_CONTAINER, given->resolver_file ? given->resolver_file : "/dev/null");
    tell(control, EGRESS_SET_LOW_PORTS, given->binds_low_ports ? "" : NULL);
    return egress_configure(control, &options, given, false);
}

bool egress_hear(int control)
{
    struct report report;
    if (!receive_report(control, &report))
        return false;
    if (report.kind == EGRESS_WOKEN)
        return !is_started && configure_container(control);
    tell_user(report.text);
    return true;
}

void egress_finish(int control)
{
    if (!is_started)
        return;
    IGNORE(host_send(control, &(uint8_t){EGRESS_FINISH}, 1, NULL, 0, false));
    int64_t deadline = now_ms() + FINISH_MS_MAX;
    while (now_ms() < deadline && await_report(control, deadline - now_ms()) &&
           egress_hear(control))
        continue;
}
