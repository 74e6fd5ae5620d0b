/* Commands that run with no client, and the sandbox's log, which takes their output. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/masks.h"
#include "cli/named/logbook.h"
#include "cli/named/named.h"
#include "cli/named/server.h"

#define RESULTS_BYTES_MAX (256 * KIB)
#define CHUNK_BYTES (64 * KIB)
#define DRAINED_CHUNKS_MAX 16

struct stream {
    struct source source;
    const char *kind;
    struct detached *writer; /* NULL for late output */
};

struct detached {
    struct command *command;
    struct stream out, err;
    struct client *starter; /* until it has heard whether the command started */
    uint64_t output_max, output_left;
    bool has_exceeded;
};

static struct logbook output, results;
static struct stream late = {.source.fd = -1, .kind = "late"};
static uint32_t last_id;

void detached_log(const char *bytes, size_t length)
{
    if (output.path)
        logbook_add(&output, 0, "stockade", bytes, length);
}

static bool copy_chunk(struct stream *stream)
{
    static char bytes[CHUNK_BYTES];
    ssize_t length = read(stream->source.fd, bytes, sizeof(bytes));
    if (length == 0)
        source_close(&stream->source);
    if (length <= 0)
        return false;
    struct detached *writer = stream->writer;
    size_t allowed = (size_t)length;
    if (writer && writer->output_max) {
        allowed = MIN(allowed, writer->output_left);
        writer->output_left -= allowed;
        writer->has_exceeded |= allowed < (size_t)length;
    }
    masks_apply(bytes, allowed, false);
    if (allowed)
        logbook_add(&output, writer ? writer->command->id : 0, stream->kind, bytes, allowed);
    return true;
}

/* This may end the command, and free `detached`. */
static void end_at_limit(const struct detached *detached)
{
    struct outcome outcome;
    outcome_set_excess(&outcome, detached->output_max);
    command_kill(detached->command, &outcome);
}

static void stream_ready(struct source *source, UNUSED short revents)
{
    struct stream *stream = container_of(source, struct stream, source);
    if (copy_chunk(stream) && stream->writer && stream->writer->has_exceeded)
        end_at_limit(stream->writer);
}

/* Returns the writing end, or -1. */
static int open_stream(struct stream *stream)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    stream->source = (struct source){.fd = ends[0], .events = POLLIN, .ready = stream_ready};
    source_add(&stream->source);
    return ends[1];
}

static void drain_stream(struct stream *stream)
{
    for (int i = 0; i < DRAINED_CHUNKS_MAX && copy_chunk(stream); i++)
        continue;
}

static void drain(struct command *command)
{
    struct detached *detached = command->owner;
    drain_stream(&detached->out);
    drain_stream(&detached->err);
    if (detached->has_exceeded)
        end_at_limit(detached);
    else
        command_drained(command);
}

static void discard(struct detached *detached)
{
    source_close(&detached->out.source);
    source_close(&detached->err.source);
    free(detached);
}

static void record_end(const struct command *command)
{
    AUTO(object) struct json_object *outcome = wire_put_outcome(NULL, &command->outcome);
    size_t length = 0;
    const char *text = json_object_to_json_string_length(outcome, JSON_C_TO_STRING_PLAIN, &length);
    logbook_add(&results, command->id, "end", text, length);
}

static void follow(struct command *command)
{
    struct detached *detached = command->owner;
    if (detached->starter) {
        struct client *starter = TAKE(detached->starter);
        starter->gone = NULL;
        client_reply(starter, wire_put_outcome(json_put_integer(NULL, "id", command->id),
                                               &command->outcome));
    }
    if (command->state != COMMAND_ENDED)
        return;
    drain_stream(&detached->out);
    drain_stream(&detached->err);
    record_end(command);
    discard(detached);
    command_free(command);
}

static void forget_starter(struct client *client)
{
    struct detached *detached = client->owner;
    detached->starter = NULL;
    command_kill(detached->command, NULL); /* Nobody has its id. */
}

static void serve_detach(struct client *client, struct wire_message *request)
{
    struct detached *detached = calloc(1, sizeof(*detached));
    if (!detached) {
        client_refuse(client, "cannot run the command: %s", error_text(ENOMEM));
        return;
    }
    detached->out = (struct stream){.source.fd = -1, .kind = "stdout", .writer = detached};
    detached->err = (struct stream){.source.fd = -1, .kind = "stderr", .writer = detached};
    AUTO(fd) int in = open("/dev/null", O_RDONLY | O_CLOEXEC);
    AUTO(fd) int out = open_stream(&detached->out);
    AUTO(fd) int err = open_stream(&detached->err);
    if (in < 0 || out < 0 || err < 0)
        client_refuse(client, "cannot run the command: the supervisor has run out of descriptors");
    else
        detached->command = request_command(client, request, (int[]){in, out, err});
    if (!detached->command) {
        discard(detached);
        return;
    }
    detached->output_left = detached->output_max =
        (uint64_t)wire_number(request->body, "max_output");
    detached->starter = client;
    detached->command->owner = client->owner = detached;
    detached->command->changed = follow;
    detached->command->drain = drain;
    client->gone = forget_starter;
    logbook_add(&results, detached->command->id, "start", "", 0);
}

static struct command *command_asked(const struct wire_message *request)
{
    return command_find((uint32_t)wire_number(request->body, "id"));
}

/* A reply without an outcome says that it does not run now. */
static void serve_wait(struct client *client, struct wire_message *request)
{
    const struct command *command = command_asked(request);
    if (command)
        client->tag = command->id;
    else
        client_reply(client, NULL);
}

static void serve_kill(struct client *client, struct wire_message *request)
{
    struct command *command = command_asked(request);
    int64_t id = wire_number(request->body, "id");
    if (id < 1 || id > last_id) {
        client_refuse(client, "the sandbox has had no command %lld", (long long)id);
    } else if (sandbox_get()->is_paused) {
        client_refuse(client, "the sandbox is paused; resume it first");
    } else if (command) {
        client->tag = command->id;
        command_kill(command, NULL);
    } else if (sandbox_tell(
                   &(struct control_message){.kind = CONTROL_KILL, .command = (uint32_t)id}, NULL,
                   0)) {
        client_reply(client, NULL); /* That was for what it has left behind. */
    } else {
        client_refuse(client, "the sandbox is too busy; try again");
    }
}

static void count_command(UNUSED struct sandbox *sandbox, struct command *command,
                          UNUSED const struct command_config *config)
{
    last_id = command->id;
}

static void answer_waiters(UNUSED struct sandbox *sandbox, struct command *command)
{
    list_for_each (client, server_clients(), struct client, link) {
        if (client->tag == command->id)
            client_reply(client, wire_put_outcome(NULL, &command->outcome));
    }
}

static void note_id(const struct logbook_record *record, UNUSED void *context)
{
    last_id = MAX(last_id, record->command);
}

/* An id that a user may still hold is not given again after a restart. */
static void open_logs(struct sandbox *sandbox)
{
    const char *name = sandbox->options->name;
    logbook_open(&output, name, LOGBOOK_OUTPUT, LOGBOOK_FILE_BYTES_MAX);
    logbook_open(&results, name, LOGBOOK_RESULTS, RESULTS_BYTES_MAX);
    logbook_read(name, LOGBOOK_RESULTS, note_id, NULL);
    commands_count_from(last_id);
}

static void take_late_output(UNUSED struct sandbox *sandbox)
{
    AUTO(fd) int pipe = open_stream(&late);
    if (pipe >= 0 && fcntl(pipe, F_SETFL, O_NONBLOCK) == 0)
        sandbox_tell(&(struct control_message){.kind = CONTROL_LATE_OUTPUT}, &pipe, 1);
}

static void drain_late_output(UNUSED struct sandbox *sandbox)
{
    drain_stream(&late);
}

const struct plugin detached_plugin = {
    .prepare = open_logs,
    .launched = take_late_output,
    .command_created = count_command,
    .command_ended = answer_waiters,
    .ended = drain_late_output,
    .requests =
        (const struct request_type[]){
            {"detach", serve_detach}, {"wait", serve_wait}, {"kill", serve_kill}, {0}},
};

struct recollection {
    uint32_t id;
    struct outcome *outcome;
};

static void recall(const struct logbook_record *record, void *context)
{
    const struct recollection *wanted = context;
    if (record->command != wanted->id)
        return;
    AUTO(object) struct json_object *outcome = wire_parse(record->bytes, record->length);
    if (outcome)
        *wanted->outcome = wire_outcome(outcome);
    else
        outcome_set(wanted->outcome, REASON_FAILED, EXIT_STOCKADE_FAILED,
                    "the sandbox's supervisor has gone, and the command with it");
}

bool detached_recall(const char *name, uint32_t id, struct outcome *outcome)
{
    outcome->reason = NULL;
    logbook_read(name, LOGBOOK_RESULTS, recall, &(struct recollection){id, outcome});
    return outcome->reason;
}
