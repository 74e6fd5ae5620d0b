/* Configures egress, and tells the user what it refuses. */
#include "cli/egress.h"

#include <poll.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/host.h"
#include "cli/channel.h"
#include "cli/terminal.h"
#include "egress/config.h"

#define READY_MS_MAX 30000
#define FINISH_MS_MAX 2000
#define NOTICE_BYTES_MAX 600

struct report {
    uint8_t kind;
    char text[EGRESS_CONTROL_BYTES_MAX];
};

/* If egress has failed or died, its answer to EGRESS_START says so. */
static void tell(int control, enum egress_setting kind, const char *text)
{
    if (!text)
        return;
    const char *message = text_format("%c%s", kind, text);
    if (strlen(message) > EGRESS_CONTROL_BYTES_MAX)
        FAIL("a network setting has more than %d bytes; shorten NO_PROXY, or the hosts of --secret",
             EGRESS_CONTROL_BYTES_MAX);
    int64_t err = host_send(control, message, strlen(message), NULL, 0, true);
    if (err < 0 && err != -EPIPE && err != -ECONNRESET)
        FAIL("cannot configure egress: %s", error_text(err));
}

static void tell_each(int control, enum egress_setting kind, const struct strings *texts)
{
    for (size_t i = 0; i < texts->count; i++)
        tell(control, kind, texts->items[i]);
}

static void tell_secret(int control, const struct secret *secret)
{
    struct buffer hosts = {0};
    for (size_t i = 0; i < secret->option->hosts.count; i++)
        buffer_printf(&hosts, "%s%s", i ? "," : "", secret->option->hosts.items[i]);
    tell(control, EGRESS_SET_SECRET,
         text_format("%s\n%s\n%s\n%s", secret->option->name, text_of(&hosts), secret->placeholder,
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
    static unsigned count;
    if (count > EGRESS_NOTICES_MAX)
        return;
    count++;
    log_notice("%.*s", NOTICE_BYTES_MAX, notice);
    if (terminal_is_raw() && isatty(STDERR_FILENO))
        IGNORE(write(STDERR_FILENO, "\r", 1));
}

static bool await_report(int control, int64_t timeout_ms)
{
    return poll(&(struct pollfd){.fd = control, .events = POLLIN}, 1, (int)MAX(timeout_ms, 0)) > 0;
}

const char *egress_configure(int control, const struct options *options,
                             const struct network_policy *network, bool in_namespaces)
{
    tell(control, EGRESS_SET_MODE, options->network.mode);
    tell_each(control, EGRESS_SET_ALLOW, &network->allow);
    tell_each(control, EGRESS_SET_DENY, &network->deny);
    tell_each(control, EGRESS_SET_SOCKET, &network->sockets);
    for (size_t i = 0; i < options->network.port_count; i++) {
        const struct published_port *port = &options->network.ports[i];
        tell(control, EGRESS_SET_PUBLISH,
             text_format("%s %u %u", port->address, port->host_port, port->guest_port));
    }
    for (size_t i = 0; i < network->secret_count; i++)
        tell_secret(control, &network->secrets[i]);
    tell(control, EGRESS_SET_PROXY, network->proxy);
    tell(control, EGRESS_SET_NO_PROXY, network->proxy ? network->no_proxy : NULL);
    tell(control, EGRESS_SET_CA_FILE, network->roots_file);
    tell(control, EGRESS_SET_IN_NAMESPACES, in_namespaces ? "" : NULL);
    tell(control, EGRESS_START, "");

    for (struct report report; await_report(control, READY_MS_MAX); tell_user(report.text)) {
        if (!receive_report(control, &report))
            return NULL;
        if (report.kind == EGRESS_READY)
            return text_format("%s", report.text);
        if (report.kind != EGRESS_NOTICE)
            FAIL("%.*s", NOTICE_BYTES_MAX, report.text);
    }
    FAIL("egress was not ready within %d seconds, so nothing was run", READY_MS_MAX / 1000);
}

bool egress_hear(int control)
{
    struct report report;
    if (!receive_report(control, &report))
        return false;
    tell_user(report.text);
    return true;
}

static int64_t now_ms(void)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (now.tv_sec * NS_PER_SEC + now.tv_nsec) / NS_PER_MS;
}

void egress_finish(int control)
{
    IGNORE(host_send(control, &(uint8_t){EGRESS_FINISH}, 1, NULL, 0, false));
    int64_t deadline = now_ms() + FINISH_MS_MAX;
    while (now_ms() < deadline && await_report(control, deadline - now_ms()) &&
           egress_hear(control))
        continue;
}
