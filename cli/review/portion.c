/* Adds up the sizes of the guest's files. */
#include "cli/review/portion.h"

#include "cli/review/host_runs.h"

struct sizes {
    uint64_t total;
    uint64_t by_width[64]; /* of the files whose size has so many bits */
};

static void add_sizes(const struct guest_node *node, struct sizes *sizes)
{
    if (!node)
        return;
    if (S_ISREG(node->mode) && node->size && node->size <= REVIEW_FILE_BYTES_MAX) {
        sizes->total += node->size;
        sizes->by_width[64 - __builtin_clzll(node->size)] += node->size;
    }
    for (size_t i = 0; i < node->child_count; i++) {
        if (!is_git_name(node->children[i].name))
            add_sizes(&node->children[i], sizes);
    }
}

struct portion portion_of(const struct guest_node *top, const struct strings *paths)
{
    struct sizes all = {0}, named = {0};
    add_sizes(top, &all);
    if (all.total <= REVIEW_BYTES_MAX)
        return (struct portion){.file_bytes_max = UINT64_MAX};

    unsigned width = 0;
    for (uint64_t bytes = 0; (bytes += all.by_width[width + 1]) <= REVIEW_SMALL_BYTES_MAX;)
        width++;
    for (size_t i = 0; i < paths->count; i++)
        add_sizes(node_at(top, paths->items[i]), &named);
    return (struct portion){.file_bytes_max = (UINT64_C(1) << width) - 1,
                            .has_named = named.total <= REVIEW_BYTES_MAX};
}
