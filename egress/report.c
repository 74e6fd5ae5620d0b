/* Messages to the supervisor. */
#include "egress/report.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/host.h"
#include "base/log.h"
#include "egress/config.h"

#define LINE_BYTES 1024

static size_t told_count;

static int64_t send_report(enum egress_report kind, const char *text, bool wait)
{
    char message[EGRESS_CONTROL_BYTES_MAX] = {(char)kind};
    size_t length = strnlen(text, sizeof(message) - 1);
    memcpy(message + 1, text, length);
    return host_send(EGRESS_CONTROL_FD, message, 1 + length, NULL, 0, wait);
}

void report_notice(const char *format, ...)
{
    static uint64_t told[EGRESS_NOTICES_MAX];
    if (told_count == EGRESS_NOTICES_MAX)
        return;

    char line[LINE_BYTES];
    va_list args;
    va_start(args, format);
    IGNORE(vsnprintf(line, sizeof(line), format, args));
    va_end(args);
    uint64_t hash = hash_bytes(line, strlen(line), 0);
    for (size_t i = 0; i < told_count; i++)
        if (told[i] == hash)
            return;
    bool is_last = told_count == EGRESS_NOTICES_MAX - 1;
    if (send_report(EGRESS_NOTICE, is_last ? "further network refusals are not shown" : line,
                    false) > 0)
        told[told_count++] = hash;
}

void report_start_failure(const char *format, ...)
{
    char line[LINE_BYTES];
    va_list args;
    va_start(args, format);
    IGNORE(vsnprintf(line, sizeof(line), format, args));
    va_end(args);
    if (send_report(EGRESS_FAILED, line, true) < 0)
        log_fatal("%s", line);
    /* The supervisor may still be sending settings. */
    while (host_call(SYS_read, EGRESS_CONTROL_FD, line, sizeof(line)) > 0)
        continue;
    _exit(0);
}

void report_ready(const char *certificate)
{
    int64_t err = send_report(EGRESS_READY, certificate ? certificate : "", true);
    if (err < 0 && err != -EPIPE && err != -ECONNRESET)
        log_fatal("egress cannot reach the supervisor: %s", error_text(err));
}

void report_update(const char *problem)
{
    if (!problem)
        told_count = 0; /* Under new rules, an old refusal is news. */
    send_report(problem ? EGRESS_FAILED : EGRESS_READY, problem ? problem : "", true);
}
