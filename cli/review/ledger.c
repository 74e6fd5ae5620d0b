/* Keeps the ledger of `apply`. */
#include "cli/review/ledger.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/host.h"
#include "cli/review/writer.h"

static uint64_t hash_path(const char *path)
{
    return hash_bytes(path, strlen(path), 0);
}

struct ledger_facts *ledger_find(const struct ledger *ledger, const char *path)
{
    hash_for_each_match (record, &ledger->records, hash_path(path), struct ledger_record, node) {
        if (strcmp(record->path, path) == 0)
            return &record->facts;
    }
    return NULL;
}

static struct ledger_facts *find_or_add(struct ledger *ledger, const char *path)
{
    struct ledger_facts *facts = ledger_find(ledger, path);
    if (facts)
        return facts;
    struct ledger_record *record = calloc(1, sizeof(*record));
    if (!record)
        FAIL("cannot note what was applied: %s", error_text(ENOMEM));
    record->path = path;
    hash_insert(&ledger->records, &record->node, hash_path(path));
    return &record->facts;
}

void ledger_note(struct ledger *ledger, const char *path, const struct version *agreed,
                 const struct version *pending)
{
    *find_or_add(ledger, path) = (struct ledger_facts){
        .time_ns = host_clock_ns(CLOCK_REALTIME),
        .agreed = *agreed,
        .pending = pending ? *pending : (struct version){0},
        .is_pending = pending != NULL,
    };
}

int ledger_parse(const char *bytes, size_t length, struct ledger *ledger)
{
    size_t at = strlen(LEDGER_MAGIC);
    if (length < at || memcmp(bytes, LEDGER_MAGIC, at) != 0)
        return -EBADMSG;
    while (at < length) {
        size_t path_at = at + sizeof(struct ledger_facts);
        if (path_at >= length || !memchr(bytes + path_at, '\0', length - path_at))
            return -EBADMSG;
        memcpy(find_or_add(ledger, bytes + path_at), bytes + at, sizeof(struct ledger_facts));
        at = path_at + strlen(bytes + path_at) + 1;
    }
    return 0;
}

void ledger_load(const struct review_source *source, struct ledger *ledger)
{
    struct buffer bytes = {0};
    int err = host_read(source->own_fd, LEDGER_NAME, LEDGER_BYTES_MAX, &bytes);
    if (err == 0)
        err = ledger_parse(bytes.data, bytes.length, ledger);
    if (err < 0 && err != -ENOENT)
        FAIL("cannot read \"%s/" LEDGER_NAME "\": %s; without that file, what was applied before "
             "counts as changed on the host",
             source->own_directory, error_text(err));
}

void ledger_save(const struct review_source *source, const struct ledger *ledger)
{
    AUTO(buffer) struct buffer bytes = {0};
    buffer_puts(&bytes, LEDGER_MAGIC);
    for (struct hash_node *node = NULL; (node = hash_next(&ledger->records, node));) {
        const struct ledger_record *record = container_of(node, struct ledger_record, node);
        buffer_append(&bytes, &record->facts, sizeof(record->facts));
        buffer_append(&bytes, record->path, strlen(record->path) + 1);
    }
    struct content content = {
        .mode = S_IFREG | 0600, .bytes = text_of(&bytes), .size = bytes.length, .is_durable = true};
    int err = host_write(source->own_fd, LEDGER_NAME, 0, &content);
    if (err == 0 && fsync(source->own_fd) < 0)
        err = -errno;
    if (err < 0)
        FAIL("cannot write \"%s/" LEDGER_NAME "\": %s; put that right, and run `stockade apply` "
             "again",
             source->own_directory, error_text(err));
}
