/* Git's refs, on the host and as the guest has them. */
#pragma once

#include "cli/review/nodes.h"

#define REF_FILE_BYTES_MAX (64 * MIB)
#define REFS_MAX 100000

struct ref_table {
    const struct review_source *source;
    struct strings host_packed, guest_packed; /* "NAME VALUE", sorted */
};

/* The branches and tags in the text of a packed-refs file, as for a ref_table. */
struct strings packed_refs_parse(const char *text);
/* Returns why it cannot, or NULL. */
MUST_CHECK const char *refs_open(const struct review_source *source, struct ref_table *table);
/* Every branch and tag that the guest may have changed, and last HEAD. */
struct strings refs_touched(const struct ref_table *table);
/* The git directory that keeps `name`. */
const struct side *ref_side(const struct review_source *source, const char *name);
/* The first line of a ref, such as an object's name or "ref: refs/heads/main"; NULL if there is
 * none. It is not checked. */
const char *ref_on_host(const struct ref_table *table, const char *name);
const char *ref_in_guest(const struct ref_table *table, const char *name);
/* Whether the name of a ref in the host's packed-refs starts with `prefix`. */
bool host_packs_ref_below(const struct ref_table *table, const char *prefix);
/* Whether the guest's log of that ref has `value`. */
bool ref_was_seen(const struct ref_table *table, const char *name, const char *value);
