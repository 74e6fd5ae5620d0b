/* Writes the report. The process that the user started does so as it exits, whatever the cause. */
#include "cli/audit/report.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/host.h"
#include "cli/audit/audit.h"
#include "cli/audit/log.h"
#include "cli/audit/sink.h"
#include "cli/json_writer.h"

static const struct options *options;
static pid_t owner;
static int64_t start_ns;
static int file = -1, lent = -1;
static const char *file_path; /* if we opened a regular file by name */
static bool was_opened, is_handed_over;
static const char *kept_keys;
static struct outcome conclusion;

void report_describe_run(const struct report_figures *figures, const struct tally *tally,
                         struct json *json)
{
    json_time(json, "started", figures->start_ns);
    json_time(json, "ended", figures->end_ns);
    json_seconds(json, "wall_seconds", figures->end_ns - figures->start_ns);
    json_seconds(json, "cpu_seconds", (int64_t)figures->cpu_ns);
    json_number(json, "peak_memory_bytes", (int64_t)MIN(figures->peak_memory_bytes, INT64_MAX));
    tally_describe(tally, json);
}

int report_write(int fd, const struct outcome *outcome, const char *keys)
{
    AUTO(json) struct json json = {0};
    json_open(&json, NULL, '{');
    json_number(&json, "version", AUDIT_FORMAT_VERSION);
    outcome_describe(outcome, &json);
    json_open(&json, "advice", '[');
    for (size_t i = 0; i < ADVICE_LINES && outcome->advice.lines[i][0]; i++)
        json_string(&json, NULL, outcome->advice.lines[i]);
    json_close(&json, ']');
    if (keys)
        buffer_printf(&json.text, ",%s", keys);
    else
        report_describe_run(&(struct report_figures){start_ns, host_monotonic_ns(), 0, 0}, NULL,
                            &json);
    json_close(&json, '}');
    buffer_puts(&json.text, "\n");
    return sink_write(fd, &json.text);
}

/* NULL unless the supervisor has written them all, which it ends with a NUL. */
static const char *borrowed_keys(void)
{
    off_t size = lent < 0 ? 0 : lseek(lent, 0, SEEK_END);
    const char *keys = size > 0 ? mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, lent, 0) : NULL;
    return keys && keys != MAP_FAILED && !keys[size - 1] ? keys : NULL;
}

static void write_at_exit(int status, UNUSED void *argument)
{
    if (!options->report || getpid() != owner || (is_handed_over && status == 0))
        return;
    if (!conclusion.reason || conclusion.status != status)
        outcome_set(&conclusion, REASON_FAILED, status, "%s", log_last_error());
    if (!was_opened && status != 0) /* The words after --report were bad. */
        report_open();
    if (file < 0)
        return;
    int err = file_path ? sink_reclaim(&file, file_path) : 0;
    if (err == 0)
        err = report_write(file, &conclusion, kept_keys ? kept_keys : borrowed_keys());
    if (err < 0)
        log_fatal("cannot write the report \"%s\": %s; give --report a place with room",
                  options->report, error_text(err));
}

void report_expect(const struct options *to_be_parsed)
{
    options = to_be_parsed;
    owner = getpid();
    start_ns = host_monotonic_ns();
    if (on_exit(write_at_exit, NULL) != 0)
        FAIL("cannot prepare the report: %s", error_text(ENOMEM));
}

void report_open(void)
{
    was_opened = true;
    if (!options->report)
        return;
    file = sink_open(options->report, "--report", true);
    if (!sink_names_descriptor(options->report))
        file_path = sink_path(file);
}

int report_file(void)
{
    return file;
}

void report_keep(const char *keys)
{
    kept_keys = keys;
}

int report_lend(bool is_detached)
{
    is_handed_over = is_detached;
    if (file < 0 || is_detached)
        return file;
    lent = memfd_create("stockade-report", MFD_CLOEXEC);
    if (lent < 0)
        FAIL("cannot prepare the report: %s", error_text(errno));
    return lent;
}

void report_conclude(const struct outcome *outcome)
{
    conclusion = *outcome;
    for (size_t i = 0; i < ADVICE_LINES && outcome->advice.lines[i][0]; i++)
        log_notice("%.*s", ADVICE_LINE_BYTES, outcome->advice.lines[i]);
}
