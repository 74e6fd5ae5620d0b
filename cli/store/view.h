/* Reading the files of a named sandbox. See store/layer.h for what an index means, and for how far
 * it can be trusted: the layers' paths too are only the sentry's word. */
#pragma once

#include "store/generation.h"

struct view {
    struct layer_index index;
    struct chain chain;
    struct journal *journals;
    size_t journal_count;
    int pin; /* keeps its generations from being collected */
};

/* The sandbox's files at snapshot `tag`, or as they are now if that is NULL. If the sandbox is
 * running, it first writes what it holds in memory; it may then go on changing and removing blobs,
 * but not the index that has been loaded. Ends the process if it cannot. */
void view_open(struct view *view, const char *name, const char *tag);
/* For a generation that the caller keeps from being collected. Call view_cleanup even if it fails.
 */
MUST_CHECK int view_load(struct view *view, const struct generation *generation);
void view_cleanup(struct view *view);

/* For a node with LAYER_OWN_DATA: a descriptor for reading a regular file that holds exactly its
 * bytes, or a link's target. A blob may be sparse, and as long as the host allows. */
MUST_CHECK int view_open_data(const struct view *view, const struct layer_node *node);
