/* Writes the audit log. What the sentry says, and refusals, cost a guest next to nothing, so they
 * have allowances beyond which they are only counted. What the gofer or egress has done is never
 * dropped: they wait for us instead. */
#include "cli/audit/log.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/host.h"
#include "cli/audit/sink.h"
#include "cli/json_writer.h"

#define BURST_BYTES ((int64_t)(16 * MIB))
#define BYTES_PER_SECOND ((int64_t)(2 * MIB))
#define ALLOWANCE_BYTES (128 * MIB)
#define LOG_BYTES_MAX GIB
#define DROPS_REPORTED_EVERY_NS NS_PER_SEC

enum topic {
    TOPIC_COMMANDS,
    TOPIC_FILES,
    TOPIC_REFUSALS,
    TOPIC_COUNT,
};

struct allowance {
    int64_t debt_bytes, paid_ns; /* a leaking bucket */
    uint64_t used_bytes;
    int64_t dropped; /* and not yet reported */
};

static struct allowance allowances[TRAIL_COUNT][TOPIC_COUNT];
static int log_fd = -1;
static const char *log_name, *failure;
static struct json batch;
static int64_t sequence;
static uint64_t written_bytes;
static int64_t known_size;
static bool drops_are_due;

static void begin(const char *event, enum witness witness, int64_t time_ns)
{
    batch.needs_comma = false;
    json_open(&batch, NULL, '{');
    json_number(&batch, "version", AUDIT_FORMAT_VERSION);
    json_number(&batch, "sequence", ++sequence);
    json_time(&batch, "time", time_ns);
    json_word(&batch, "source", witness_name(witness));
    json_boolean(&batch, "trusted", witness != WITNESS_SENTRY);
    json_word(&batch, "event", event);
}

static bool begin_own(const char *event)
{
    if (log_fd >= 0)
        begin(event, WITNESS_SUPERVISOR, host_monotonic_ns());
    return log_fd >= 0;
}

static void finish(void)
{
    json_close(&batch, '}');
    buffer_puts(&batch.text, "\n");
}

static void report_drops(void)
{
    static const char *const topics[] = {"commands", "files", "refusals"};
    for (enum witness witness = 0; witness < TRAIL_COUNT; witness++) {
        for (enum topic topic = 0; topic < TOPIC_COUNT; topic++) {
            struct allowance *allowance = &allowances[witness][topic];
            if (!allowance->dropped || !begin_own("dropped"))
                continue;
            json_word(&batch, "from", witness_name(witness));
            json_word(&batch, "topic", topics[topic]);
            json_number(&batch, "count", allowance->dropped);
            finish();
            allowance->dropped = 0;
        }
    }
}

static void drops_due(UNUSED struct deadline *deadline)
{
    drops_are_due = false;
    report_drops();
    audit_log_flush();
}

/* NULL for a record that is never dropped. */
static struct allowance *allowance_for(const struct record *record)
{
    struct allowance *own = allowances[record->witness];
    if (record->event.kind >= TRAIL_MISSING)
        return &own[TOPIC_REFUSALS];
    if (record->witness != WITNESS_SENTRY)
        return NULL;
    return &own[record_is_change(record) ? TOPIC_FILES : TOPIC_COMMANDS];
}

static bool admit(struct allowance *allowance)
{
    static struct deadline deadline = {.fire = drops_due};
    int64_t elapsed_ms = (host_monotonic_ns() - allowance->paid_ns) / NS_PER_MS;
    allowance->paid_ns += elapsed_ms * NS_PER_MS;
    allowance->debt_bytes = MAX(allowance->debt_bytes - elapsed_ms * (BYTES_PER_SECOND / 1000), 0);
    if (allowance->debt_bytes < BURST_BYTES && allowance->used_bytes < ALLOWANCE_BYTES)
        return true;
    allowance->dropped++;
    if (!drops_are_due)
        deadline_set(&deadline, DROPS_REPORTED_EVERY_NS);
    drops_are_due = true;
    return false;
}

void audit_log_event(const struct record *record)
{
    struct allowance *allowance = allowance_for(record);
    if (log_fd < 0 || (allowance && !admit(allowance)))
        return;
    size_t start = batch.text.length;
    begin(record_event_name(record), record->witness, record->event.time_ns);
    if (record->witness == WITNESS_SENTRY) {
        json_number(&batch, "command", record->event.command);
        json_number(&batch, "pid", record->event.pid);
    }
    record_describe(record, &batch);
    finish();
    if (allowance) {
        allowance->debt_bytes += (int64_t)(batch.text.length - start);
        allowance->used_bytes += batch.text.length - start;
    }
}

/* As after a full disk, or a supervisor that was killed. */
static bool ends_in_half_a_line(int fd)
{
    const char *path = sink_path(fd);
    AUTO(fd)
    int reader = path ? open(text_format("/proc/self/fd/%d", fd), O_RDONLY | O_CLOEXEC) : -1;
    char last = '\n';
    return reader >= 0 && lseek(reader, -1, SEEK_END) >= 0 && read(reader, &last, 1) == 1 &&
           last != '\n';
}

void audit_log_open(int fd, const char *name)
{
    if (ends_in_half_a_line(fd))
        buffer_puts(&batch.text, "\n");
    log_fd = fd;
    log_name = name;
}

void audit_log_start(const struct sandbox *sandbox)
{
    if (!begin_own("start"))
        return;
    json_word(&batch, "stockade", STOCKADE_VERSION);
    if (sandbox->options->name)
        json_string(&batch, "name", sandbox->options->name);
    finish();
}

void audit_log_command(const struct command *command, const struct command_config *config)
{
    if (!begin_own("command"))
        return;
    AUTO(buffer) struct buffer words = {0};
    for (const char *const *word = config->argv; *word; word++)
        buffer_append(&words, *word, strlen(*word) + 1);
    batch.text.failed |= words.failed;
    json_number(&batch, "command", command->id);
    json_text_list(&batch, "argv", (struct json_text){words.data, words.length, false});
    json_string(&batch, "cwd", config->cwd);
    json_number(&batch, "uid", config->uid);
    finish();
}

void outcome_describe(const struct outcome *outcome, struct json *json)
{
    json_number(json, "status", outcome->status);
    json_word(json, "reason", outcome->reason);
    if (outcome->signal)
        json_number(json, "signal", outcome->signal);
    if (outcome->message[0])
        json_string(json, "message", outcome->message);
}

static bool is_limit(const char *reason)
{
    static const char *const others[] = {REASON_EXITED,  REASON_SIGNALED, REASON_NOT_STARTED,
                                         REASON_STOPPED, REASON_IDLE,     REASON_FAILED};
    for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
        if (strcmp(reason, others[i]) == 0)
            return false;
    }
    return true;
}

/* `command` is NULL for the sandbox as a whole. */
static void log_outcome(const char *event, const struct command *command,
                        const struct outcome *outcome)
{
    if (is_limit(outcome->reason) && !(command && command->is_main) && begin_own("limit")) {
        if (command)
            json_number(&batch, "command", command->id);
        json_word(&batch, "limit", outcome->reason);
        finish();
    }
    if (!begin_own(event))
        return;
    if (command)
        json_number(&batch, "command", command->id);
    outcome_describe(outcome, &batch);
    finish();
}

void audit_log_command_end(const struct command *command)
{
    log_outcome("command-end", command, &command->outcome);
}

void audit_log_end(const struct outcome *outcome)
{
    report_drops();
    log_outcome("end", NULL, outcome);
}

/* A log that is passed on, or that somebody has emptied, takes up no more room than it has now. */
static void renew_allowances(void)
{
    struct stat status = {0};
    if (fstat(log_fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_size >= known_size) {
        known_size = status.st_size + (int64_t)batch.text.length;
        return;
    }
    known_size = status.st_size + (int64_t)batch.text.length;
    written_bytes = 0;
    for (enum witness witness = 0; witness < TRAIL_COUNT; witness++) {
        for (enum topic topic = 0; topic < TOPIC_COUNT; topic++)
            allowances[witness][topic].used_bytes = 0;
    }
}

const char *audit_log_flush(void)
{
    if (log_fd < 0 || (!batch.text.length && !batch.text.failed))
        return failure;
    renew_allowances();
    written_bytes += batch.text.length;
    int err = sink_write(log_fd, &batch.text);
    json_cleanup(&batch);
    if (err < 0) {
        failure =
            text_format("cannot write the audit log \"%s\": %s; give --audit a place with room",
                        log_name, err == -ETIMEDOUT ? "nobody reads it" : error_text(err));
        host_close(fd_take(&log_fd));
    } else if (written_bytes > LOG_BYTES_MAX && !failure) {
        failure =
            text_format("the audit log \"%s\" has reached its limit of 1 GiB; empty it now and "
                        "then, or give --audit a pipe",
                        log_name);
    }
    if (failure)
        sandbox_end(REASON_FAILED, EXIT_STOCKADE_FAILED, "%s", failure);
    return failure;
}
