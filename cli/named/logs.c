/* `stockade logs`. It reads the sandbox's directory, so it works on a stopped one too. */
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "cli/json_writer.h"
#include "cli/named/logbook.h"
#include "cli/named/named.h"
#include "cli/store/state.h"
#include "cli/utf8.h"

struct view {
    uint32_t command; /* or 0 for all */
    bool as_json, is_terminal;
    /* The last record, with those before it that ended in the middle of a character. */
    struct logbook_record last;
    struct buffer bytes;
};

static void show(struct view *view)
{
    AUTO(buffer) struct buffer bytes = view->bytes;
    AUTO(json) struct json json = {0};
    view->bytes = (struct buffer){0};
    if (!bytes.length)
        return;
    if (view->as_json) {
        json_open(&json, NULL, '{');
        json_number(&json, "version", NAMED_JSON_VERSION);
        json_time(&json, "time",
                  view->last.time_ns - host_clock_ns(CLOCK_REALTIME) + host_monotonic_ns());
        json_number(&json, "command", view->last.command);
        json_string(&json, "stream", view->last.kind);
        json_text(&json, "text", (struct json_text){bytes.data, bytes.length, false});
        json_close(&json, '}');
        buffer_puts(&json.text, "\n");
    } else if (view->is_terminal) {
        utf8_escape(&json.text, bytes.data, bytes.length, "\n\t");
    } else {
        buffer_append(&json.text, bytes.data, bytes.length);
    }
    IGNORE(fwrite(text_of(&json.text), 1, json.text.length, stdout));
}

static void take(const struct logbook_record *record, void *context)
{
    struct view *view = context;
    if (view->command && record->command != view->command)
        return;
    bool continues = record->command == view->last.command &&
                     strcmp(record->kind, view->last.kind) == 0 && record->length &&
                     (record->bytes[0] & 0xc0) == 0x80;
    if (!continues)
        show(view);
    view->last = *record;
    buffer_append(&view->bytes, record->bytes, record->length);
}

int command_logs(const char *const *words)
{
    struct view view = {.is_terminal = isatty(STDOUT_FILENO)};
    struct strings operands = named_operands("logs", words, 1, 2, "--json", &view.as_json);
    view.command = operands.count == 2 ? named_command_id(operands.items[1]) : 0;
    state_require(operands.items[0]);
    logbook_read(operands.items[0], LOGBOOK_OUTPUT, take, &view);
    show(&view);
    return 0;
}
