/* Reads the supervisor's settings. No message about them may quote a secret or the proxy's URL. */
#include "egress/settings.h"

#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/host.h"
#include "egress/channel.h"
#include "egress/config.h"
#include "egress/donation.h"
#include "egress/granted.h"
#include "egress/inspect.h"
#include "egress/proxy.h"
#include "egress/publish.h"
#include "egress/report.h"
#include "egress/stream.h"
#include "egress/udp.h"

/* Those that take effect only together. */
static struct {
    char *proxy, *no_proxy, *ca_file;
    bool has_secrets;
} held;

/* The rules in force are in one half of each array, and the next are put together in the other. */
static struct rule allow[2][EGRESS_RULES_MAX], deny[2][EGRESS_RULES_MAX];
static struct {
    size_t half;
    struct rules rules;
    struct buffer problem; /* the first */
} next;

static bool has_problem(void)
{
    return next.problem.length || next.problem.failed;
}

static void add_rule(struct rule *rules, size_t *count, const char *text)
{
    if (*count == EGRESS_RULES_MAX) {
        buffer_printf(&next.problem, "there are more than %d network rules", EGRESS_RULES_MAX);
        return;
    }
    const char *problem = rule_parse(text, &rules[(*count)++]);
    if (problem)
        buffer_printf(&next.problem, "cannot use the network rule \"%s\": %s", text, problem);
}

/* Owns `fd`. False for a setting that cannot be updated. */
static bool propose(int kind, char *text, int fd)
{
    if (kind == EGRESS_SET_PUBLISH && !has_problem()) {
        publish_propose(text, fd, &next.problem);
        return true;
    }
    host_close(fd);
    if (kind < EGRESS_SET_MODE || kind > EGRESS_SET_PUBLISH)
        return false;
    if (has_problem())
        return true;
    if (kind == EGRESS_SET_ALLOW)
        add_rule(allow[next.half], &next.rules.allow_count, text);
    else if (kind == EGRESS_SET_DENY)
        add_rule(deny[next.half], &next.rules.deny_count, text);
    else if (!network_mode_parse(text, &next.rules.mode))
        buffer_printf(&next.problem, "\"%s\" is no network mode; use none, public or host", text);
    return true;
}

/* Puts the proposals in force and returns NULL, or drops them and returns why. */
static const char *settle(struct settings *settings)
{
    static struct buffer told;
    bool accept = !has_problem();
    publish_settle(accept);
    if (accept) {
        settings->rules = next.rules;
        settings->rules.allow = allow[next.half];
        settings->rules.deny = deny[next.half];
        next.half = !next.half;
    }
    buffer_cleanup(&told);
    told = next.problem;
    next.problem = (struct buffer){0};
    next.rules = (struct rules){0};
    return accept ? NULL : told.failed ? "egress is out of memory" : told.data;
}

static void add_secret(char *text)
{
    const char *name = strsep(&text, "\n");
    char *hosts = strsep(&text, "\n");
    const char *placeholder = strsep(&text, "\n");
    if (!text)
        report_start_failure("egress was sent an incomplete secret");
    while (hosts) {
        const char *problem = inspect_add_secret(placeholder, text, strsep(&hosts, ","));
        if (problem)
            report_start_failure("cannot use --secret %s: %s", name, problem);
    }
    held.has_secrets = true;
}

static void hold(char **place, const char *text)
{
    mem_free(*place);
    *place = mem_strdup(text);
    if (!*place)
        report_start_failure("egress is out of memory");
}

static void apply(struct settings *settings, int kind, char *text)
{
    switch (kind) {
    case EGRESS_SET_SOCKET:
        granted_add(text);
        break;
    case EGRESS_SET_SECRET:
        add_secret(text);
        break;
    case EGRESS_SET_PROXY:
        hold(&held.proxy, text);
        break;
    case EGRESS_SET_NO_PROXY:
        hold(&held.no_proxy, text);
        break;
    case EGRESS_SET_CA_FILE:
        hold(&held.ca_file, text);
        break;
    case EGRESS_SET_IN_NAMESPACES:
        settings->in_namespaces = true;
        break;
    case EGRESS_SET_CONTAINER:
        hold(&settings->resolver_file, text);
        break;
    case EGRESS_SET_LOW_PORTS:
        settings->binds_low_ports = true;
        break;
    case EGRESS_SET_UPDATABLE:
        settings->is_updatable = true;
        donations_keep();
        break;
    default:
        report_start_failure("egress was sent an unknown setting; reinstall stockade");
    }
}

void settings_receive(struct settings *settings)
{
    for (;;) {
        char message[EGRESS_CONTROL_BYTES_MAX + 1] = {0};
        int64_t length =
            host_receive(EGRESS_CONTROL_FD, message, EGRESS_CONTROL_BYTES_MAX, NULL, NULL, true);
        if (length == -EMSGSIZE)
            report_start_failure("a network setting is over %d bytes", EGRESS_CONTROL_BYTES_MAX);
        if (length <= 0)
            _exit(0);
        if (message[0] == EGRESS_START)
            break;
        if (!propose(message[0], message + 1, -1))
            apply(settings, message[0], message + 1);
    }

    const char *problem = settle(settings);
    if (problem)
        report_start_failure("%s", problem);
    problem = proxy_configure(held.proxy, held.no_proxy);
    if (problem)
        report_start_failure("cannot use the host's HTTPS_PROXY: %s", problem);
    static struct buffer certificate;
    problem = held.has_secrets ? inspect_start(held.ca_file, &certificate) : NULL;
    if (problem)
        report_start_failure("cannot use --secret: %s", problem);
    settings->ca_certificate = certificate.data;
}

bool settings_update(struct settings *settings, int kind, char *text, int fd)
{
    if (propose(kind, text, fd))
        return true;
    if (kind != EGRESS_UPDATE || !settings->is_updatable)
        return false;
    const char *problem = settle(settings);
    if (!problem) {
        streams_review(&settings->rules);
        udp_review();
        channel_send_news();
    }
    report_update(problem);
    return true;
}
