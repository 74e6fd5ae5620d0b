/* The lists of a report. Each is kept twice, for the sentry and for the trusted processes, so that
 * the one cannot fill the other's room. */
#include "cli/audit/tally.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/hash.h"
#include "base/list.h"
#include "cli/json_writer.h"

#define LIST_ITEMS_MAX 10000
#define LIST_BYTES_MAX (4 * MIB)

enum list_kind {
    LIST_FILES,
    LIST_REFUSALS,
    LIST_UNSUPPORTED,
    LIST_LIMITS,
    LIST_KIND_COUNT,
};

enum change {
    CHANGE_CREATED,
    CHANGE_WRITTEN,
    CHANGE_REMOVED,
};

struct item {
    struct hash_node node;
    struct list link;
    enum witness witness;
    enum change change;
    bool is_cut;
    int64_t count;
    char key[]; /* a file's path; for the rest, their keys as JSON */
};

struct item_list {
    struct hash_table table;
    struct list items;
    size_t bytes;
    int64_t omitted;
};

struct tally {
    struct item_list lists[LIST_KIND_COUNT][2]; /* the second is the trusted one */
};

struct tally *tally_new(void)
{
    struct tally *tally = MEM_NEW(struct tally);
    for (size_t i = 0; tally && i < LIST_KIND_COUNT; i++) {
        list_init(&tally->lists[i][false].items);
        list_init(&tally->lists[i][true].items);
    }
    return tally;
}

static void free_list(struct item_list *list)
{
    list_for_each_safe (item, &list->items, struct item, link)
        mem_free(item);
    hash_destroy(&list->table);
}

void tally_free(struct tally *tally)
{
    for (size_t i = 0; tally && i < LIST_KIND_COUNT; i++) {
        free_list(&tally->lists[i][false]);
        free_list(&tally->lists[i][true]);
    }
    mem_free(tally);
}

static struct item *find(const struct item_list *list, const char *key)
{
    hash_for_each_match (item, &list->table, hash_bytes(key, strlen(key), 0), struct item, node) {
        if (strcmp(item->key, key) == 0)
            return item;
    }
    return NULL;
}

/* Counts one more of `key`. NULL if there is no room for it. */
static struct item *count(struct item_list *list, enum witness witness, const char *key)
{
    struct item *item = key ? find(list, key) : NULL;
    size_t length = key ? strlen(key) : 0;
    if (!item && key && list->table.count < LIST_ITEMS_MAX && list->bytes < LIST_BYTES_MAX &&
        (item = mem_zalloc(sizeof(*item) + length + 1))) {
        item->witness = witness;
        memcpy(item->key, key, length + 1);
        hash_insert(&list->table, &item->node, hash_bytes(key, length, 0));
        list_append(&list->items, &item->link);
        list->bytes += length;
    }
    ++*(item ? &item->count : &list->omitted);
    return item;
}

static void change_file(struct item_list *list, const struct record *record, size_t text,
                        enum change change)
{
    struct item *item = count(list, record->witness, record->texts[text]);
    if (!item)
        return;
    item->is_cut = record->event.flags & TRAIL_CUT << text;
    if (item->count == 1) {
        item->change = change;
    } else if (item->change != CHANGE_CREATED) {
        item->change = change == CHANGE_REMOVED ? CHANGE_REMOVED : CHANGE_WRITTEN;
    } else if (change == CHANGE_REMOVED) { /* It was only a temporary file. */
        hash_remove(&list->table, &item->node);
        list_remove(&item->link);
        list->bytes -= strlen(item->key);
        mem_free(item);
    }
}

static void add_change(struct item_list *list, const struct record *record)
{
    switch (record->event.kind) {
    case TRAIL_CREATE:
        change_file(list, record, 0, CHANGE_CREATED);
        break;
    case TRAIL_LINK:
        change_file(list, record, 1, CHANGE_CREATED);
        break;
    case TRAIL_REMOVE:
        change_file(list, record, 0, CHANGE_REMOVED);
        break;
    case TRAIL_RENAME:
        change_file(list, record, 0,
                    record->event.value & RENAME_EXCHANGE ? CHANGE_WRITTEN : CHANGE_REMOVED);
        change_file(list, record, 1, CHANGE_WRITTEN);
        break;
    default:
        change_file(list, record, 0, CHANGE_WRITTEN);
    }
}

void tally_add(struct tally *tally, const struct record *record)
{
    bool is_trusted = record->witness != WITNESS_SENTRY;
    if (record_is_change(record))
        add_change(&tally->lists[LIST_FILES][is_trusted], record);
    if (record->event.kind < TRAIL_MISSING)
        return;
    enum list_kind kind = record->event.kind == TRAIL_LIMIT ? LIST_LIMITS : LIST_REFUSALS;
    if (record->event.kind == TRAIL_UNSUPPORTED)
        kind = LIST_UNSUPPORTED;
    AUTO(json) struct json keys = {0};
    record_describe(record, &keys);
    count(&tally->lists[kind][is_trusted], record->witness,
          keys.text.failed ? NULL : keys.text.data);
}

static void describe_item(const struct item *item, enum list_kind kind, struct json *json)
{
    static const char *const changes[] = {"created", "written", "removed"};
    json_open(json, NULL, '{');
    if (kind == LIST_FILES) {
        json_text(json, "path", (struct json_text){item->key, strlen(item->key), item->is_cut});
        json_word(json, "change", changes[item->change]);
    } else {
        buffer_puts(&json->text, item->key);
        json->needs_comma = item->key[0];
        json_number(json, "count", item->count);
    }
    json_word(json, "source", witness_name(item->witness));
    json_close(json, '}');
}

static void describe_lists(const struct item_list lists[2], enum list_kind kind, struct json *json)
{
    list_for_each (item, &lists[true].items, struct item, link)
        describe_item(item, kind, json);
    list_for_each (item, &lists[false].items, struct item, link) {
        if (!find(&lists[true], item->key))
            describe_item(item, kind, json);
    }
}

void tally_describe(const struct tally *tally, struct json *json)
{
    static const char *const keys[] = {"files_changed", "refusals", "unsupported_calls",
                                       "limits_met"};
    int64_t omitted = 0;
    for (enum list_kind kind = 0; kind < LIST_KIND_COUNT; kind++) {
        json_open(json, keys[kind], '[');
        if (tally) {
            describe_lists(tally->lists[kind], kind, json);
            omitted += tally->lists[kind][false].omitted + tally->lists[kind][true].omitted;
        }
        json_close(json, ']');
    }
    json_number(json, "omitted_events", omitted);
}
