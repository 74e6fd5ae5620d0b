/* Reads the supervisor's settings. No message about them may quote a secret or the proxy's URL. */
#include "egress/settings.h"

#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/host.h"
#include "egress/config.h"
#include "egress/granted.h"
#include "egress/inspect.h"
#include "egress/proxy.h"
#include "egress/publish.h"
#include "egress/report.h"

/* Those that take effect only together. */
static struct {
    char *proxy, *no_proxy, *ca_file;
    bool has_secrets;
} held;

static void add_rule(struct rule *rules, size_t *count, const char *text)
{
    if (*count == EGRESS_RULES_MAX)
        report_start_failure("there are more than %d network rules", EGRESS_RULES_MAX);
    const char *problem = rule_parse(text, &rules[(*count)++]);
    if (problem)
        report_start_failure("cannot use the network rule \"%s\": %s", text, problem);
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
    static struct rule allow[EGRESS_RULES_MAX];
    static struct rule deny[EGRESS_RULES_MAX];
    settings->rules.allow = allow;
    settings->rules.deny = deny;
    switch (kind) {
    case EGRESS_SET_MODE:
        if (!network_mode_parse(text, &settings->rules.mode))
            report_start_failure("\"%s\" is no network mode; use none, public or host", text);
        break;
    case EGRESS_SET_ALLOW:
        add_rule(allow, &settings->rules.allow_count, text);
        break;
    case EGRESS_SET_DENY:
        add_rule(deny, &settings->rules.deny_count, text);
        break;
    case EGRESS_SET_PUBLISH:
        publish_add(text);
        break;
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
        apply(settings, message[0], message + 1);
    }

    const char *problem = proxy_configure(held.proxy, held.no_proxy);
    if (problem)
        report_start_failure("cannot use the host's HTTPS_PROXY: %s", problem);
    static struct buffer certificate;
    problem = held.has_secrets ? inspect_start(held.ca_file, &certificate) : NULL;
    if (problem)
        report_start_failure("cannot use --secret: %s", problem);
    settings->ca_certificate = certificate.data;
}
