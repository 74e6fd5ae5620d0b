/* Reads loose and packed refs. */
#include "cli/review/refs.h"

#include <limits.h>
#include <string.h>

#include "base/host.h"

/* NULL if there is no such regular file. */
static const char *read_on_host(const struct side *git, const char *path)
{
    struct buffer text = {0};
    return host_read(git->fd, path, REF_FILE_BYTES_MAX, &text) == 0 ? text.data : NULL;
}

static const char *read_in_guest(const struct side *git, const char *path, uint64_t limit)
{
    const struct guest_node *node = node_at(git->node, path);
    if (!node || (S_ISREG(node->mode) && node->uses_host))
        return read_on_host(git, path);
    struct buffer text = {0};
    return S_ISREG(node->mode) && node->size <= limit && node_read(node, &text) == 0 ? text.data
                                                                                     : NULL;
}

static bool is_branch_or_tag(const char *name)
{
    return text_after(name, "refs/heads/") || text_after(name, "refs/tags/");
}

/* Compares names, which end at a space. */
static int compare_names(const void *left, const void *right)
{
    const char *a = *(const char *const *)left, *b = *(const char *const *)right;
    size_t a_length = strcspn(a, " "), b_length = strcspn(b, " ");
    int order = memcmp(a, b, MIN(a_length, b_length));
    return order ? order : (a_length > b_length) - (a_length < b_length);
}

static struct strings sorted(struct strings list)
{
    if (list.count)
        qsort(list.items, list.count, sizeof(*list.items), compare_names);
    return list;
}

struct strings packed_refs_parse(const char *text)
{
    struct strings refs = {0};
    for (; *text; text += strspn(text, "\n")) {
        int line = (int)strcspn(text, "\n"), value = (int)strcspn(text, " \n");
        if (value < line && is_branch_or_tag(text + value + 1))
            strings_add(&refs,
                        text_format("%.*s %.*s", line - value - 1, text + value + 1, value, text));
        text += line;
    }
    return sorted(refs);
}

static bool packed_refs_are_too_large(const struct side *git)
{
    const struct guest_node *node = node_at(git->node, "packed-refs");
    struct stat status = {0};
    AUTO(fd) int fd = host_open_file(git->fd, "packed-refs", &status);
    return (node && node->size > REF_FILE_BYTES_MAX) ||
           (fd >= 0 && (uint64_t)status.st_size > REF_FILE_BYTES_MAX);
}

const char *refs_open(const struct review_source *source, struct ref_table *table)
{
    /* Taken as empty, the host's would make its branches look new, and free to overwrite. */
    if (packed_refs_are_too_large(&source->git_common))
        return "packed-refs is larger than 64 MiB";
    const char *host = read_on_host(&source->git_common, "packed-refs");
    table->source = source;
    table->guest_packed = table->host_packed = packed_refs_parse(host ? host : "");
    if (node_at(source->git_common.node, "packed-refs")) {
        const char *guest = read_in_guest(&source->git_common, "packed-refs", REF_FILE_BYTES_MAX);
        table->guest_packed = packed_refs_parse(guest ? guest : "");
    }
    return NULL;
}

static void add_loose_names(const struct guest_node *node, const char *path, struct strings *names)
{
    if (!node || strlen(path) >= PATH_MAX)
        return;
    if (S_ISREG(node->mode) && is_branch_or_tag(path) && !strchr(path, ' '))
        strings_add(names, path);
    for (size_t i = 0; i < node->child_count; i++)
        add_loose_names(&node->children[i], path_join(path, node->children[i].name), names);
}

struct strings refs_touched(const struct ref_table *table)
{
    struct strings names = {0};
    add_loose_names(node_child(table->source->git_common.node, "refs"), "refs", &names);
    if (table->guest_packed.items != table->host_packed.items) {
        for (size_t i = 0; i < table->guest_packed.count; i++)
            strings_add(&names, text_split(table->guest_packed.items[i], ' ').items[0]);
    }
    names = sorted(names);
    struct strings unique = {0};
    for (size_t i = 0; i < names.count; i++) {
        if (i == 0 || strcmp(names.items[i], names.items[i - 1]) != 0)
            strings_add(&unique, names.items[i]);
    }
    strings_add(&unique, "HEAD");
    return unique;
}

const struct side *ref_side(const struct review_source *source, const char *name)
{
    return strcmp(name, "HEAD") == 0 ? &source->git_own : &source->git_common;
}

static const char *loose_or_packed(const char *loose, const struct strings *packed,
                                   const char *name)
{
    if (loose)
        return text_format("%.*s", (int)strcspn(loose, "\r\n"), loose);
    const char *const *line =
        packed->count ? bsearch(&name, packed->items, packed->count, sizeof(name), compare_names)
                      : NULL;
    return line ? strrchr(*line, ' ') + 1 : NULL;
}

const char *ref_on_host(const struct ref_table *table, const char *name)
{
    return loose_or_packed(read_on_host(ref_side(table->source, name), name), &table->host_packed,
                           name);
}

const char *ref_in_guest(const struct ref_table *table, const char *name)
{
    return loose_or_packed(read_in_guest(ref_side(table->source, name), name, PATH_MAX),
                           &table->guest_packed, name);
}

static int compare_prefix(const void *prefix, const void *line)
{
    return strncmp(prefix, *(const char *const *)line, strlen(prefix));
}

bool host_packs_ref_below(const struct ref_table *table, const char *prefix)
{
    const struct strings *packed = &table->host_packed;
    return packed->count &&
           bsearch(prefix, packed->items, packed->count, sizeof(prefix), compare_prefix);
}

bool ref_was_seen(const struct ref_table *table, const char *name, const char *value)
{
    const struct guest_node *node =
        node_at(table->source->git_common.node, path_join("logs", name));
    AUTO(buffer) struct buffer log = {0};
    return node && S_ISREG(node->mode) && !node->uses_host && node->size <= REF_FILE_BYTES_MAX &&
           node_read(node, &log) == 0 && strstr(text_of(&log), value);
}
