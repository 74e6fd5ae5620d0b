/* Frees what no sandbox, snapshot, cache or reader needs. Any doubt keeps a file, and every step
 * leaves the pool sound, so this may be cut short anywhere. */
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/host.h"
#include "cli/store/files.h"
#include "cli/store/pool.h"
#include "cli/store/state.h"
#include "cli/store/view.h"

struct member {
    struct generation generation; /* first, for bsearch */
    struct member *parent;
    bool is_root;       /* a link or a pin names it */
    bool is_live;       /* it is in a root's chain */
    bool is_kept;       /* all of it must stay */
    bool needs_journal; /* the rest is known only if it is being swept */
    bool is_swept, is_spent;
    struct strings needed_blobs;
};

struct pool {
    struct member *members; /* sorted */
    size_t count;
};

static int compare_member(const void *name, const void *member)
{
    return strcmp(name, ((const struct member *)member)->generation.name);
}

static struct member *find(const struct pool *pool, const struct generation *generation)
{
    return pool->count ? bsearch(generation->name, pool->members, pool->count,
                                 sizeof(*pool->members), compare_member)
                       : NULL;
}

static void add_root(struct member *member, bool is_in_use)
{
    if (member)
        member->is_root = true;
    for (; member && !member->is_kept && (is_in_use || !member->is_live); member = member->parent) {
        member->is_live = true;
        member->is_kept = is_in_use;
    }
}

/* A link that is missing or names nothing is damage that keeping files does not mend. */
static int follow(const struct pool *pool, const char *path, struct member **out)
{
    struct generation generation;
    int err = generation_read_link(AT_FDCWD, path, &generation);
    *out = err == 0 ? find(pool, &generation) : NULL;
    return err == -ENOENT || err == -EUCLEAN || err == -EINVAL || err == -ENOTDIR ? 0 : err;
}

static int read_members(struct pool *pool)
{
    struct strings names;
    int err = files_list(pool_path(), &names);
    for (size_t i = 0; i < names.count; i++) {
        struct generation generation;
        if (generation_parse(names.items[i], &generation))
            APPEND(pool->members, pool->count, (struct member){.generation = generation});
    }
    for (size_t i = 0; err == 0 && i < pool->count; i++) {
        struct member *member = &pool->members[i];
        err = follow(pool, pool_file(&member->generation, GENERATION_PARENT), &member->parent);
    }
    for (size_t i = 0; err == 0 && i < pool->count; i++) {
        AUTO(fd) int probe = files_lock(pool_file(&pool->members[i].generation, ""), LOCK_EX, 0);
        if (probe < 0 && probe != -ENOENT)
            add_root(&pool->members[i], true);
    }
    return err;
}

static int read_volume(const struct pool *pool, const char *path)
{
    struct member *member = NULL;
    struct strings tags = {0};
    int err = follow(pool, path_in(path, VOLUME_HEAD), &member);
    add_root(member, files_is_locked(path_in(path, VOLUME_WRITER)));
    path = path_in(path, VOLUME_SNAPSHOTS);
    if (err == 0)
        err = files_list(path, &tags);
    for (size_t i = 0; err == 0 && i < tags.count; i++) {
        err = follow(pool, path_in(path, tags.items[i]), &member);
        add_root(member, false);
    }
    return err == -ENOTDIR ? 0 : err;
}

/* Whoever holds a volume's lock may be about to make a snapshot of its head's parent. */
static int read_volumes(const struct pool *pool, const char *kind)
{
    const char *directory = path_in(state_open(), kind);
    struct strings names;
    int err = files_list(directory, &names);
    for (size_t i = 0; err == 0 && i < names.count; i++) {
        const char *path = path_in(directory, names.items[i]);
        struct member *head = NULL;
        if (files_is_locked(path) && follow(pool, path_in(path, VOLUME_HEAD), &head) == 0)
            add_root(head, true);
        err = read_volume(pool, path);
    }
    return err;
}

/* Notes what `root` needs of its ancestors. From the next root on, that one needs all the same. */
static void mark_needs(struct member *root)
{
    AUTO(view) struct view view = {.pin = -1};
    int err = view_load(&view, &root->generation);
    size_t position = 0;
    for (struct member *member = root;
         member && (member == root || !member->is_root) && position < GENERATIONS_MAX;
         member = member->parent, position++) {
        struct strings files = {0};
        if (err == 0)
            err = files_list(pool_file(&member->generation, ""), &files);
        member->is_kept |= err < 0;
        member->is_swept = !member->is_root;
        member->needs_journal |=
            position < view.journal_count && view.journals[position].length > 0;
        for (size_t i = 0; err == 0 && i < files.count; i++) {
            struct layer_node *node =
                layer_find_node(&view.index, generation_blob_id(files.items[i]));
            if (node && (node->attr.flags & LAYER_BLOB) && !node->user) {
                node->user = member;
                strings_add(&member->needed_blobs, files.items[i]);
            }
        }
    }
}

static void sweep(struct member *member)
{
    struct strings *needed = &member->needed_blobs;
    struct strings files;
    if (files_list(pool_file(&member->generation, ""), &files) < 0)
        return;
    strings_sort(needed);
    for (size_t i = 0; i < files.count; i++) {
        if (generation_blob_id(files.items[i]) && !strings_search(needed, files.items[i]))
            unlink(pool_file(&member->generation, files.items[i]));
    }
    member->is_spent = needed->count == 0 && !member->needs_journal;
}

/* Takes spent generations out of its chain. The next collection finds them dead. */
static bool skip_spent(const struct member *member)
{
    const struct member *parent = member->parent;
    if (!parent || !parent->is_spent)
        return false;
    while (parent && parent->is_spent)
        parent = parent->parent;
    const char *link = pool_file(&member->generation, GENERATION_PARENT);
    if (parent)
        return files_replace_link(link, parent->generation.name) == 0;
    return unlink(link) == 0 && generation_sync(pool_fd(), member->generation.name) == 0;
}

static const struct member *oldest_of(const struct member *member)
{
    for (size_t i = 0; member && member->parent && i < GENERATIONS_MAX; i++)
        member = member->parent;
    return member;
}

static bool sweep_family(const struct pool *pool, const struct member *oldest)
{
    struct member *end = pool->members + pool->count;
    for (struct member *member = pool->members; member < end; member++) {
        if (member->is_root && member->parent && !member->parent->is_root &&
            !member->parent->is_kept && oldest_of(member) == oldest)
            mark_needs(member);
    }
    for (struct member *member = pool->members; member < end; member++) {
        if (member->is_swept && !member->is_kept)
            sweep(member);
    }
    bool has_skipped = false;
    for (const struct member *member = pool->members; member < end; member++)
        has_skipped |= member->is_live && !member->is_spent && skip_spent(member);
    return has_skipped;
}

/* Returns whether another pass would find more. */
static bool collect(const struct generation *changed)
{
    struct pool pool = {0};
    int lock = pool_lock();
    bool is_known = read_members(&pool) == 0 && read_volumes(&pool, STATE_SANDBOXES) == 0 &&
                    read_volumes(&pool, STATE_CACHES) == 0;
    const struct member *relative = is_known && changed ? find(&pool, changed) : NULL;
    bool has_more = relative && sweep_family(&pool, oldest_of(relative));
    pool_lock_cleanup(&lock);

    for (size_t i = 0; is_known && i < pool.count; i++) {
        if (!pool.members[i].is_live)
            files_remove_tree(path_in(pool_path(), pool.members[i].generation.name));
    }
    free(pool.members);
    return has_more;
}

void pool_collect(const struct generation *changed)
{
    const char *trash = path_in(state_open(), STATE_TRASH);
    struct strings names;
    IGNORE(files_list(trash, &names));
    for (size_t i = 0; i < names.count; i++)
        files_remove_tree(path_in(trash, names.items[i]));
    if (collect(changed))
        collect(NULL);
}
