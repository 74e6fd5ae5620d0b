/* Parses events, and words them as JSON. */
#include "cli/audit/record.h"

#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "abi/syscall_table.h"
#include "cli/json_writer.h"

#define SENTRY (1 << WITNESS_SENTRY)
#define GOFER (1 << WITNESS_GOFER)
#define EGRESS (1 << WITNESS_EGRESS)
#define ARGUMENTS_TEXT 2

static const struct form {
    unsigned witnesses;
    const char *event;
    const char *topic; /* of a refusal */
    const char *keys[TRAIL_TEXTS];
    const char *value_key; /* if the value is shown as it is, unless it is 0 */
} forms[TRAIL_KIND_COUNT] = {
    [TRAIL_NOTHING] = {GOFER},
    [TRAIL_EXEC] = {SENTRY, "exec", NULL, {"path", "cwd"}, "parent"},
    [TRAIL_EXIT] = {SENTRY, "exit"},
    [TRAIL_CREATE] = {SENTRY | GOFER, "create", NULL, {"path", "target"}},
    [TRAIL_WRITE] = {SENTRY | GOFER, "write", NULL, {"path"}},
    [TRAIL_ATTRIBUTES] = {SENTRY | GOFER, "attributes", NULL, {"path"}},
    [TRAIL_LINK] = {SENTRY | GOFER, "link", NULL, {"path", "to"}},
    [TRAIL_REMOVE] = {SENTRY | GOFER, "remove", NULL, {"path"}},
    [TRAIL_RENAME] = {SENTRY | GOFER, "rename", NULL, {"path", "to"}},
    [TRAIL_LOOKUP] = {EGRESS, "lookup", NULL, {"name"}, "query_type"},
    [TRAIL_CONNECT] = {EGRESS, "connect", NULL, {"name", "address", "protocol"}, "port"},
    [TRAIL_ACCEPT] = {EGRESS, "accept", NULL, {NULL, "address", "protocol"}, "port"},
    [TRAIL_MISSING] = {SENTRY, "refusal", "file", {"path"}},
    [TRAIL_READ_ONLY] = {SENTRY | GOFER, "refusal", "file", {"path"}},
    [TRAIL_FORBIDDEN] = {SENTRY | GOFER, "refusal", "file", {"path"}},
    [TRAIL_NO_NETWORK] = {SENTRY, "refusal", "network", {"name", "address"}, "port"},
    [TRAIL_NO_LISTENER] = {SENTRY},
    [TRAIL_NOT_ALLOWED] = {EGRESS, "refusal", "network", {"name", "address", "detail"}, "port"},
    [TRAIL_UNSUPPORTED] = {SENTRY, "refusal", "call"},
    [TRAIL_LIMIT] = {SENTRY, "limit", NULL, {"limit"}},
    [TRAIL_LAST_WORDS] = {SENTRY},
};

static uint64_t take(void *bytes, const char *ring, uint64_t place, size_t length)
{
    size_t offset = place % TRAIL_RING_BYTES;
    size_t first = MIN(length, TRAIL_RING_BYTES - offset);
    memcpy(bytes, ring + offset, first);
    memcpy((char *)bytes + first, ring, length - first);
    atomic_thread_fence(memory_order_acquire); /* What is checked must be the copy. */
    return place + length;
}

int64_t record_parse(const char *ring, uint64_t place, uint64_t end, enum witness witness,
                     struct record_storage *storage, struct record *record)
{
    *record = (struct record){.witness = witness};
    struct trail_event *event = &record->event;
    uint64_t available = end - place;
    uint64_t length = sizeof(*event);
    if (available < length || available > TRAIL_RING_BYTES)
        return -EPROTO;
    place = take(event, ring, place, sizeof(*event));
    if (witness == WITNESS_GOFER) {
        record->is_unconfirmed = event->kind & TRAIL_PENDING;
        event->kind &= ~TRAIL_PENDING;
    }
    if (event->kind >= TRAIL_KIND_COUNT || !(forms[event->kind].witnesses >> witness & 1))
        return -EPROTO;

    char *text = storage->bytes;
    for (size_t i = 0; i < TRAIL_TEXTS; i++) {
        length += event->lengths[i];
        if (event->lengths[i] > TRAIL_TEXT_BYTES_MAX || length > available)
            return -EPROTO;
        place = take(text, ring, place, event->lengths[i]);
        text[event->lengths[i]] = '\0';
        record->texts[i] = text;
        text += event->lengths[i] + 1;
    }
    length = ALIGN_UP(length, TRAIL_ALIGNMENT);
    return length <= available ? (int64_t)length : -EPROTO;
}

const char *witness_name(enum witness witness)
{
    static const char *const names[] = {"sentry", "gofer", "egress", "supervisor"};
    return names[witness];
}

const char *record_event_name(const struct record *record)
{
    return forms[record->event.kind].event;
}

const char *syscall_name(int32_t number)
{
    return number >= 0 && number < LINUX_SYSCALL_LIMIT ? syscall_table[number].name : NULL;
}

bool record_is_change(const struct record *record)
{
    return record->event.kind >= TRAIL_CREATE && record->event.kind <= TRAIL_RENAME;
}

static const char *type_name(uint32_t mode)
{
    if (S_ISDIR(mode))
        return "directory";
    if (S_ISLNK(mode))
        return "symlink";
    if (S_ISFIFO(mode))
        return "fifo";
    if (S_ISSOCK(mode))
        return "socket";
    return S_ISREG(mode) ? "file" : "device";
}

static void describe_value(const struct record *record, struct json *json)
{
    const struct trail_event *event = &record->event;
    if (event->kind == TRAIL_EXIT && WIFSIGNALED(event->value)) {
        json_number(json, "signal", WTERMSIG(event->value));
    } else if (event->kind == TRAIL_EXIT) {
        json_number(json, "status", WEXITSTATUS(event->value));
    } else if (event->kind == TRAIL_CREATE) {
        json_word(json, "type", type_name((uint32_t)event->value));
    } else if (event->kind == TRAIL_RENAME && (event->value & RENAME_EXCHANGE)) {
        json_boolean(json, "exchange", true);
    } else if (event->kind == TRAIL_UNSUPPORTED) {
        json_word(json, "call", syscall_name(event->value));
        json_number(json, "number", event->value);
    } else if (forms[event->kind].value_key && event->value) {
        json_number(json, forms[event->kind].value_key, event->value);
    }
}

void record_describe(const struct record *record, struct json *json)
{
    const struct trail_event *event = &record->event;
    const struct form *form = &forms[event->kind];
    if (form->topic) {
        json_word(json, "kind", form->topic);
        json_word(json, "reason", record->reason);
    }
    bool is_cut = false;
    for (size_t i = 0; i < TRAIL_TEXTS; i++) {
        struct json_text text = {record->texts[i], event->lengths[i],
                                 event->flags & TRAIL_CUT << i};
        is_cut |= text.is_cut;
        if (event->kind == TRAIL_EXEC && i == ARGUMENTS_TEXT)
            json_text_list(json, "argv", text);
        else if (form->keys[i] && text.length)
            json_text(json, form->keys[i], text);
    }
    describe_value(record, json);
    if (is_cut)
        json_boolean(json, "truncated", true);
    if (record->is_unconfirmed)
        json_boolean(json, "unconfirmed", true);
}
