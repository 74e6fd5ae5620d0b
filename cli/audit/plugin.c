/* Plugs the audit log, the reports and the advice into the supervisor, and hands each record to
 * those that want it. */
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/host.h"
#include "cli/audit/advice.h"
#include "cli/audit/audit.h"
#include "cli/audit/log.h"
#include "cli/audit/reader.h"
#include "cli/audit/report.h"
#include "cli/audit/sink.h"
#include "cli/audit/view.h"
#include "cli/json_writer.h"
#include "cli/limits/limits.h"
#include "cli/masks.h"
#include "gofer/policy.h"

struct reporter {
    struct list link;
    uint32_t command; /* 0 for the whole sandbox */
    int fd;
    bool is_detached;
    struct tally *tally;
};

static struct list reporters = LIST_INITIALIZER(reporters);
static struct reporter *whole; /* of `run --report` */
static int log_file = -1;
static bool has_ended;
static struct command *ending_command; /* which command_find no longer knows */

static void update_want(void)
{
    reader_want(log_file >= 0 || !list_empty(&reporters));
}

static struct reporter *reporter_add(void)
{
    AUTO(mem) struct reporter *reporter = MEM_NEW(struct reporter);
    if (!reporter || !(reporter->tally = tally_new()))
        return NULL;
    reporter->fd = -1;
    list_append(&reporters, &reporter->link);
    update_want();
    return TAKE(reporter);
}

static void reporter_free(struct reporter *reporter)
{
    list_remove(&reporter->link);
    update_want();
    tally_free(reporter->tally);
    host_close(reporter->fd);
    mem_free(reporter);
}

struct reporter *reporter_new(int fd, bool is_detached)
{
    if (fd < 0)
        return NULL;
    reader_drain(false); /* What came before is none of its business. */
    struct reporter *reporter = reporter_add();
    if (!reporter) {
        host_close(fd);
        return NULL;
    }
    reporter->fd = fd;
    reporter->is_detached = is_detached;
    return reporter;
}

void reporter_follow(struct reporter *reporter, const struct command *command)
{
    if (reporter && command)
        reporter->command = command->id;
    else if (reporter)
        reporter_free(reporter);
}

static void reporter_finish(struct reporter *reporter, const struct command *command)
{
    AUTO(json) struct json keys = {0};
    const struct command_usage *usage = &command->usage;
    struct report_figures figures = {command->start_ns, command->end_ns,
                                     usage->user_ns + usage->system_ns, usage->peak_resident_bytes};
    report_describe_run(&figures, reporter->tally, &keys);
    buffer_append(&keys.text, "", 1);
    int err = -ENOMEM;
    if (!keys.text.failed)
        err = reporter->is_detached ? report_write(reporter->fd, &command->outcome, keys.text.data)
                                    : sink_write(reporter->fd, &keys.text);
    if (err < 0)
        log_error("cannot write the report of command %u: %s", command->id, error_text(err));
    reporter_free(reporter);
}

/* Gives a refusal its reason. False for what is not worth a record. */
static bool judge(struct record *record)
{
    struct finding finding;
    finding.obstacle = OBSTACLE_PERMISSION;
    switch (record->event.kind) {
    case TRAIL_MISSING:
        view_judge_missing(record->texts[0], record->event.flags & TRAIL_CHANGES, false, &finding);
        break;
    case TRAIL_READ_ONLY:
        view_judge_read_only(record->texts[0], &finding);
        break;
    case TRAIL_FORBIDDEN:
        break;
    case TRAIL_NO_NETWORK:
        record->reason = "no-network";
        return true;
    case TRAIL_NOT_ALLOWED:
        record->reason = "not-allowed";
        return true;
    case TRAIL_UNSUPPORTED:
        record->reason = "unsupported";
        return true;
    default:
        return record_event_name(record) != NULL;
    }
    record->reason = obstacle_name(finding.obstacle);
    return record->reason != NULL;
}

static void take_clue(const struct record *clue)
{
    struct command *command = command_find(clue->event.command);
    if (ending_command && ending_command->id == clue->event.command)
        command = ending_command;
    struct advice unwanted;
    if (clue->event.kind == TRAIL_LAST_WORDS)
        advice_conclude(clue, command ? &command->advice : &unwanted);
    else
        advice_take(clue);
}

void audit_take(struct record *record)
{
    bool is_sentrys = record->witness == WITNESS_SENTRY;
    if (is_sentrys && (record->event.flags & TRAIL_CLUE)) {
        take_clue(record);
        return;
    }
    if (!judge(record))
        return;
    audit_log_event(record);
    /* The gofer and egress cannot tell one command from another. */
    list_for_each (reporter, &reporters, struct reporter, link) {
        if (reporter == whole || !is_sentrys || reporter->command == record->event.command)
            tally_add(reporter->tally, record);
    }
}

void audit_batch_done(void)
{
    audit_log_flush();
}

int audit_make_trail(enum part part)
{
    static const enum witness witnesses[] = {[PART_SENTRY] = WITNESS_SENTRY,
                                             [PART_GOFER] = WITNESS_GOFER,
                                             [PART_EGRESS] = WITNESS_EGRESS};
    const char *const *command = sandbox_get()->options->command;
    bool may_be_wanted = log_file >= 0 || whole || !command || !command[0];
    if (part != PART_SENTRY && !may_be_wanted)
        return -1;
    return reader_make_trail(witnesses[part]);
}

/* A terminal or /dev/null keeps nothing, so it may be shared. */
static bool shares_file(int one, int other)
{
    struct stat status;
    return is_same_file(one, other) && fstat(one, &status) == 0 && !S_ISCHR(status.st_mode);
}

static void open_log(const struct sandbox *sandbox)
{
    const struct options *options = sandbox->options;
    int fd = sink_open(options->audit, "--audit", false);
    for (int given = 0; given <= STDERR_FILENO + (int)options->preserved_fds; given++) {
        if (shares_file(fd, given))
            FAIL(
                "cannot keep the audit log in \"%s\": the guest has that as its descriptor %d, and "
                "could forge records; give --audit a file of its own",
                options->audit, given);
    }
    if (shares_file(fd, report_file()))
        FAIL("--audit and --report name the same file; give each its own");
    log_file = fd;
    audit_log_open(fd, options->audit);
    audit_log_start(sandbox);
    const char *failure = audit_log_flush();
    if (failure)
        FAIL("%s", failure);
}

static void prepare(struct sandbox *sandbox)
{
    if (sandbox->options->audit)
        open_log(sandbox);
    if (report_file() >= 0 && !(whole = reporter_add()))
        FAIL("cannot prepare the report: %s", error_text(ENOMEM));
    update_want();
}

static void hide_file(struct policy *policy, int fd)
{
    const char *path = fd < 0 ? NULL : sink_path(fd);
    if (path)
        strings_add_pair(&policy->gofer_words, GOFER_HIDE, path);
}

static void configure(struct sandbox *sandbox)
{
    struct policy *policy = &sandbox->policy;
    hide_file(policy, log_file);
    hide_file(policy, report_file());
    for (size_t i = 0; i < policy->network.secret_count; i++)
        masks_add(policy->network.secrets[i].value);
    view_setup(policy);
}

static void command_created(UNUSED struct sandbox *sandbox, struct command *command,
                            const struct command_config *config)
{
    audit_log_command(command, config);
    audit_log_flush();
}

static void command_ended(struct sandbox *sandbox, struct command *command)
{
    ending_command = command;
    reader_drain(sandbox->gofer == 0);
    ending_command = NULL;
    if (command->outcome.status != 0 && outcome_is_own(&command->outcome))
        command->outcome.advice = command->advice;
    if (command->is_main)
        sandbox->outcome.advice = command->outcome.advice;
    audit_log_command_end(command);
    audit_log_flush();
    list_for_each_safe (reporter, &reporters, struct reporter, link) {
        if (reporter->command == command->id)
            reporter_finish(reporter, command);
    }
}

static void keep_whole_report(const struct sandbox *sandbox)
{
    struct report_figures figures = {sandbox->start_ns, host_monotonic_ns(),
                                     (uint64_t)limits_cpu_ns(), limits_peak_memory()};
    static struct json keys;
    report_describe_run(&figures, whole->tally, &keys);
    report_keep(text_of(&keys.text));
}

static void ended(struct sandbox *sandbox)
{
    has_ended = true;
    reader_drain(true);
    const char *failure = audit_log_flush();
    if (failure)
        outcome_set(&sandbox->outcome, REASON_FAILED, EXIT_STOCKADE_FAILED, "%s", failure);
    audit_log_end(&sandbox->outcome);
    if ((failure = audit_log_flush()))
        outcome_set(&sandbox->outcome, REASON_FAILED, EXIT_STOCKADE_FAILED, "%s", failure);
    if (whole)
        keep_whole_report(sandbox);
}

static void clean_up(struct sandbox *sandbox)
{
    if (has_ended)
        return;
    outcome_set(&sandbox->outcome, REASON_FAILED, EXIT_STOCKADE_FAILED, "%s", log_last_error());
    ended(sandbox);
}

const struct plugin audit_plugin = {
    .prepare = prepare,
    .configure = configure,
    .command_created = command_created,
    .command_ended = command_ended,
    .ended = ended,
    .clean_up = clean_up,
};
