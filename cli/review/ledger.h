/* What `apply` knows about each path from earlier runs. The guest's layer stays as it is when it is
 * applied, so without this, our own writes would look like changes on the host.
 *
 * The file is LEDGER_MAGIC, then records: a struct ledger_facts, and the path with its NUL. It is
 * replaced whole, once before a run's first write and once after its last. */
#pragma once

#include "base/hash.h"
#include "cli/review/nodes.h"

#define LEDGER_NAME "applied"
#define LEDGER_MAGIC "stockade applied 1\n"
#define LEDGER_BYTES_MAX GIB

struct ledger_facts {
    int64_t time_ns;        /* when `agreed` was noted */
    struct version agreed;  /* the last that both sides had, or that the user was told of */
    struct version pending; /* what a run set out to write, if `is_pending` */
    uint32_t is_pending, reserved;
};

struct ledger_record {
    struct hash_node node;
    const char *path;
    struct ledger_facts facts;
};

/* A zeroed one is empty. */
struct ledger {
    struct hash_table records;
};

/* The records point into `bytes`. -EBADMSG if it is no ledger of this version. */
MUST_CHECK int ledger_parse(const char *bytes, size_t length, struct ledger *ledger);
struct ledger_facts *ledger_find(const struct ledger *ledger, const char *path);
/* `pending` may be NULL. */
void ledger_note(struct ledger *ledger, const char *path, const struct version *agreed,
                 const struct version *pending);

/* These end the process if they fail. */
void ledger_load(const struct review_source *source, struct ledger *ledger);
void ledger_save(const struct review_source *source, const struct ledger *ledger);
