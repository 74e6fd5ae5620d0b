/* `stockade ls`, `inspect` and `ps`. All that a guest chose is escaped before it is printed. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/json_writer.h"
#include "cli/named/named.h"
#include "cli/pack.h"
#include "cli/store/state.h"
#include "cli/utf8.h"

#define DESCRIBE_PATIENCE_MS 5000
#define DEPTH_MAX 8

#define FOR_EACH_MEMBER(entry, object)                                                             \
    for (const struct lh_entry *(entry) = lh_table_head(json_object_get_object(object)); entry;    \
         (entry) = lh_entry_next(entry))

static void copy_members(struct json_object *to, const struct json_object *from)
{
    FOR_EACH_MEMBER(entry, from)
    {
        json_put_shared(to, lh_entry_k(entry), lh_entry_v(entry));
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): DEPTH_MAX bounds it */
static void write_value(struct json *json, const char *key, struct json_object *value, int depth)
{
    enum json_type type = depth < DEPTH_MAX ? json_object_get_type(value) : json_type_null;
    if (type == json_type_object) {
        json_open(json, key, '{');
        FOR_EACH_MEMBER(entry, value)
        {
            write_value(json, lh_entry_k(entry), lh_entry_v(entry), depth + 1);
        }
        json_close(json, '}');
    } else if (type == json_type_array) {
        json_open(json, key, '[');
        for (size_t i = 0; i < json_object_array_length(value); i++)
            write_value(json, NULL, json_object_array_get_idx(value, i), depth + 1);
        json_close(json, ']');
    } else if (type == json_type_string) {
        json_string(json, key, json_object_get_string(value));
    } else if (type == json_type_double) {
        json_seconds(json, key, (int64_t)(json_object_get_double(value) * (double)NS_PER_SEC));
    } else if (type == json_type_int) {
        json_number(json, key, json_object_get_int64(value));
    } else if (type == json_type_boolean) {
        json_boolean(json, key, json_object_get_boolean(value));
    } else {
        json_word(json, key, NULL);
    }
}

static void print_document(const char *key, struct json_object *value)
{
    AUTO(json) struct json json = {0};
    AUTO(object)
    struct json_object *document = json_put_integer(NULL, "version", NAMED_JSON_VERSION);
    if (key) {
        json_put_shared(document, key, value);
    } else {
        copy_members(document, value);
    }
    write_value(&json, NULL, document, 0);
    puts(text_of(&json.text));
}

static const char *escaped(const char *text)
{
    struct buffer out = {0};
    utf8_escape(&out, text, strlen(text), "");
    return text_of(&out);
}

/* A sandbox that is locked but does not answer is "busy". */
static struct json_object *describe(const char *name)
{
    AUTO(fd) int connection = named_try_connect(name);
    AUTO(wire_message) struct wire_message reply = {0};
    if (connection >= 0)
        IGNORE(remote_try(connection, remote_request("describe"), NULL, 0, DESCRIBE_PATIENCE_MS,
                          &reply));
    struct json_object *description = json_put_text(NULL, "name", name);
    if (*wire_text(reply.body, "state")) {
        copy_members(description, reply.body);
    } else {
        json_put_text(description, "state", state_is_locked(name) ? "busy" : "stopped");
    }
    const char *settings = state_read(name, STATE_SETTINGS);
    AUTO(object) struct json_object *options = settings ? json_tokener_parse(settings) : NULL;
    json_put_shared(description, "project", wire_get(options, "project"));
    return json_put_shared(description, "options", options);
}

int command_ls(const char *const *words)
{
    bool as_json = false;
    named_operands("ls", words, 0, 0, "--json", &as_json);
    struct strings names = state_list();
    AUTO(object) struct json_object *list = json_object_new_array();
    int width = (int)strlen("NAME");
    for (size_t i = 0; i < names.count; i++)
        width = MAX(width, (int)strlen(names.items[i]));
    if (!as_json)
        printf("%-*s  %-8s  %s\n", width, "NAME", "STATE", "PROJECT");
    for (size_t i = 0; i < names.count; i++) {
        AUTO(object) struct json_object *all = describe(names.items[i]);
        struct json_object *entry = json_put_text(NULL, "name", names.items[i]);
        json_put_text(entry, "state", wire_text(all, "state"));
        json_put_shared(entry, "project", wire_get(all, "project"));
        json_object_array_add(list, entry);
        if (!as_json)
            printf("%-*s  %-8s  %s\n", width, names.items[i], escaped(wire_text(all, "state")),
                   escaped(wire_text(all, "project")));
    }
    if (as_json)
        print_document("sandboxes", list);
    return 0;
}

/* One line for each value, after the keys that lead to it. */
/* NOLINTNEXTLINE(misc-no-recursion): the parser bounds the depth */
static void print_lines(const char *path, struct json_object *value)
{
    if (json_object_is_type(value, json_type_object)) {
        FOR_EACH_MEMBER(entry, value)
        {
            const char *key = lh_entry_k(entry);
            print_lines(text_format("%s%s%s", path, *path ? "." : "", key), lh_entry_v(entry));
        }
    } else if (json_object_is_type(value, json_type_array)) {
        for (size_t i = 0; i < json_object_array_length(value); i++)
            print_lines(path, json_object_array_get_idx(value, i));
    } else if (value) {
        printf("%-28s %s\n", escaped(path), escaped(json_object_get_string(value)));
    }
}

int command_inspect(const char *const *words)
{
    bool as_json = false;
    const char *name = named_operands("inspect", words, 1, 1, "--json", &as_json).items[0];
    state_require(name);
    AUTO(object) struct json_object *description = describe(name);
    if (as_json)
        print_document(NULL, description);
    else
        print_lines("", description);
    return 0;
}

/* The sentry wrote it. */
static void tame(struct process_record *record)
{
    record->name[sizeof(record->name) - 1] = '\0';
    record->arguments_length = MIN(record->arguments_length, sizeof(record->arguments) - 1);
    if (record->arguments_length && record->arguments[record->arguments_length - 1])
        record->arguments[record->arguments_length++] = '\0';
    record->cpu_ns = MIN(record->cpu_ns, INT64_MAX);
    if (!record->state || !strchr("RSTtZX", record->state))
        record->state = '?';
}

static void write_process(struct json *json, const struct process_record *record)
{
    json_open(json, NULL, '{');
    json_number(json, "pid", record->pid);
    json_number(json, "parent", record->parent);
    json_number(json, "command", record->command);
    json_number(json, "uid", record->uid);
    json_word(json, "state", (const char[]){record->state, '\0'});
    json_number(json, "threads", record->threads);
    json_seconds(json, "cpu_seconds", (int64_t)record->cpu_ns);
    json_string(json, "name", record->name);
    json_text_list(json, "arguments",
                   (struct json_text){record->arguments, record->arguments_length, false});
    json_close(json, '}');
}

static void print_process(struct process_record *record)
{
    for (size_t i = 0; i + 1 < record->arguments_length; i++)
        record->arguments[i] = (char)(record->arguments[i] ? record->arguments[i] : ' ');
    const char *title =
        record->arguments_length ? record->arguments : text_format("[%s]", record->name);
    printf("%7d %7d %7u %6u %-5c %8.2f  %s\n", record->pid, record->parent, record->command,
           record->uid, record->state, (double)record->cpu_ns / (double)NS_PER_SEC, escaped(title));
}

int command_ps(const char *const *words)
{
    bool as_json = false;
    const char *name = named_operands("ps", words, 1, 1, "--json", &as_json).items[0];
    struct process_record record;
    IGNORE(signal(SIGXFSZ, SIG_IGN));
    AUTO(fd) int list = memfd_of_size(PROCESS_RECORDS_MAX * sizeof(record));
    if (list < 0)
        FAIL("cannot make room for the list: %s; check `ulimit -f`", error_text(list));
    AUTO(wire_message)
    struct wire_message reply =
        remote_ask(named_connect(name), remote_request("list"), &list, 1, REMOTE_PATIENCE_MS);
    remote_check_layout(reply.body);

    AUTO(json) struct json json = {0};
    json_open(&json, NULL, '{');
    json_number(&json, "version", NAMED_JSON_VERSION);
    json_open(&json, "processes", '[');
    if (!as_json)
        printf("%7s %7s %7s %6s %-5s %8s  %s\n", "PID", "PARENT", "COMMAND", "UID", "STATE", "CPU",
               "ARGUMENTS");
    for (off_t at = 0; pread(list, &record, sizeof(record), at) == sizeof(record) && record.pid;
         at += (off_t)sizeof(record)) {
        tame(&record);
        if (as_json)
            write_process(&json, &record);
        else
            print_process(&record);
    }
    IGNORE(ftruncate(list, 0)); /* The sentry may have kept it. */
    json_close(&json, ']');
    json_close(&json, '}');
    if (as_json)
        puts(text_of(&json.text));
    return 0;
}
