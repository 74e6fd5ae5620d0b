/* The cache of names; dentry.h has its invariants. Dropping a reference can block, so each function
 * here finishes its changes first and drops references last. */
#include "sentry/vfs/dentry.h"

#include <string.h>

#include "base/alloc.h"
#include "platform/platform.h"
#include "sentry/vfs/notify.h"

/* How many of the oldest dentries one insertion may look at for eviction. */
#define EVICTION_STEPS 32

static struct hash_table cache;
static struct list by_age = LIST_INITIALIZER(by_age);

static uint64_t hash_name(const struct dentry *dir, const char *name, size_t length)
{
    return hash_bytes(name, length, (uintptr_t)dir);
}

static struct dentry *find(const struct dentry *dir, const char *name, size_t length)
{
    uint64_t hash = hash_name(dir, name, length);
    hash_for_each_match (dentry, &cache, hash, struct dentry, node) {
        if (dentry->parent == dir && strcmp(dentry->name, name) == 0)
            return dentry;
    }
    return NULL;
}

/* Takes a reference for the cache. The name must be free. */
static void enter(struct dentry *dentry)
{
    hash_insert(&cache, &dentry->node,
                hash_name(dentry->parent, dentry->name, strlen(dentry->name)));
    list_append(&by_age, &dentry->age_link);
    list_append(&dentry->parent->children, &dentry->sibling_link);
    dentry->cached = true;
    dentry->refs++;
}

static void take_back_missing(struct dentry *dentry)
{
    if (unlikely(dentry->is_told_missing))
        platform_paths_changed();
    dentry->is_told_missing = false;
}

/* Returns the cache's reference, or NULL if it had none. */
static struct dentry *leave(struct dentry *dentry)
{
    if (!dentry || !dentry->cached)
        return NULL;
    take_back_missing(dentry);
    hash_remove(&cache, &dentry->node);
    list_remove(&dentry->age_link);
    list_remove(&dentry->sibling_link);
    dentry->cached = false;
    return dentry;
}

static void set_inode(struct dentry *dentry, struct inode *inode)
{
    dentry->inode = inode_get(inode);
    if (inode_is_directory(inode) && !inode->dentry)
        inode->dentry = dentry;
}

struct dentry *dentry_new(struct dentry *parent, const char *name, struct inode *inode)
{
    size_t size = strlen(name) + 1;
    struct dentry *dentry = mem_alloc(sizeof(*dentry) + size);
    if (!dentry)
        return NULL;
    *dentry = (struct dentry){
        .parent = parent ? dentry_get(parent) : NULL, .valid_until_ns = DEADLINE_NEVER, .refs = 1};
    dentry->name = memcpy(dentry->first_name, name, size);
    list_init(&dentry->age_link);
    list_init(&dentry->children);
    list_init(&dentry->sibling_link);
    if (inode)
        set_inode(dentry, inode);
    return dentry;
}

struct dentry *dentry_for_root(struct inode *inode)
{
    return inode->dentry ? dentry_get(inode->dentry) : dentry_new(NULL, "", inode);
}

static void free_name(struct dentry *dentry)
{
    if (dentry->name != dentry->first_name)
        mem_free(dentry->name);
}

static void destroy(struct dentry *dentry)
{
    struct inode *inode = dentry->inode;
    if (inode) {
        if (inode->dentry == dentry)
            inode->dentry = NULL;
        if (dentry->removed && (inode->attr.nlink == 0 || inode_is_directory(inode)))
            notify_self(inode, LINUX_IN_DELETE_SELF);
        inode_put(inode);
    }
    free_name(dentry);
    mem_free(dentry);
}

void dentry_put(struct dentry *dentry)
{
    /* A loop, because a chain of parents can be longer than a stack allows. */
    while (dentry) {
        dentry->refs--;
        if (unlikely(dentry->valid_until_ns == 0) && dentry->refs == 1 && leave(dentry))
            dentry->refs--;
        if (dentry->refs > 0)
            return;
        struct dentry *parent = dentry->parent;
        destroy(dentry);
        dentry = parent;
    }
}

/* Second chance: a dentry goes when its turn comes twice with no use in between. */
static void evict(void)
{
    for (int step = 0; step < EVICTION_STEPS && cache.count > DENTRY_CACHE_MAX; step++) {
        struct dentry *oldest = container_of(by_age.next, struct dentry, age_link);
        if (oldest->refs == 1 && !oldest->recently_used && !oldest->grafted) {
            dentry_put(leave(oldest));
        } else {
            oldest->recently_used = false;
            list_remove(&oldest->age_link);
            list_append(&by_age, &oldest->age_link);
        }
    }
}

bool dentry_is_within(const struct dentry *dentry, const struct dentry *ancestor)
{
    while (dentry && dentry != ancestor)
        dentry = dentry->parent;
    return dentry != NULL;
}

/* Gives a dentry that the caller holds a new place in the cache, and evicts what was there. If it
 * cannot go there, it is only out of the cache. The references to drop are stored in `stale`. */
static void move(struct dentry *dentry, struct dentry *dir, const char *name,
                 struct dentry *stale[2])
{
    if (leave(dentry))
        dentry->refs--;
    stale[0] = leave(find(dir, name, strlen(name)));
    if (inode_is_directory(dentry->inode) && dentry_is_within(dir, dentry))
        return;
    char *copy = mem_strdup(name);
    if (!copy)
        return;
    free_name(dentry);
    dentry->name = copy;
    stale[1] = dentry->parent;
    dentry->parent = dentry_get(dir);
    enter(dentry);
}

static void put_all(struct dentry **dentries, size_t count)
{
    for (size_t i = 0; i < count; i++)
        dentry_put(dentries[i]);
}

/* The dentry of a directory that has moved into `dir` behind the VFS's back, if it can follow. */
static struct dentry *movable_alias(const struct inode *inode, const struct dentry *dir)
{
    struct dentry *alias = inode ? inode->dentry : NULL;
    return alias && alias->parent && !alias->removed && !dentry_is_within(dir, alias) ? alias
                                                                                      : NULL;
}

/* Brings the cache into line with a filesystem's answer. */
static int record(struct dentry *dir, const struct lookup *answer, struct dentry **out)
{
    struct dentry *stale[2] = {0};
    struct dentry *dentry = find(dir, answer->name, strlen(answer->name));
    struct dentry *alias = NULL;
    if (dentry && (dentry->mounts || dentry->grafted)) {
        *out = dentry_get(dentry);
        return 0;
    }
    if (dentry && dentry->inode == answer->inode) {
        dentry_get(dentry);
    } else if ((alias = movable_alias(answer->inode, dir))) {
        dentry = dentry_get(alias);
        move(dentry, dir, answer->name, stale);
    } else {
        stale[0] = leave(dentry);
        dentry = dentry_new(dir, answer->name, answer->inode);
        if (dentry)
            enter(dentry);
    }
    if (dentry)
        dentry->valid_until_ns = answer->valid_until_ns;
    put_all(stale, ARRAY_SIZE(stale));
    evict();
    *out = dentry;
    return dentry ? 0 : -ENOMEM;
}

/* Gives -ERESTARTNOINTR if a change of `dir` overlapped the lookup, which may have seen half. */
static int ask_once(struct task *task, struct dentry *dir, const struct lookup *request,
                    struct dentry **out)
{
    if (dir->removed || !dir->inode->ops->lookup)
        return -ENOENT;
    unsigned changes = dir->changes;
    if (changes & 1)
        return -ERESTARTNOINTR;
    struct lookup answer = *request;
    answer.inode = NULL;
    answer.valid_until_ns = DEADLINE_NEVER;
    int err = dir->inode->ops->lookup(task, dir->inode, &answer);
    if (err < 0 && err != -ENOENT)
        return err;
    AUTO(inode) UNUSED struct inode *found = answer.inode;
    return dir->changes == changes ? record(dir, &answer, out) : -ERESTARTNOINTR;
}

int dentry_ask(struct task *task, struct dentry *dir, const struct lookup *request,
               struct dentry **out)
{
    int err = ask_once(task, dir, request, out);
    if (err != -ERESTARTNOINTR)
        return err;
    /* Whoever changed the directory had the lock, so this task does not. */
    MUTEX_GUARD(&dir->inode->fs->names_lock);
    return ask_once(task, dir, request, out);
}

struct dentry *dentry_find_fresh(struct dentry *dir, const char *name, size_t length,
                                 struct cache_clock *clock)
{
    struct dentry *dentry = find(dir, name, length);
    if (!dentry || (!dentry->mounts && cache_expired(clock, dentry->valid_until_ns)))
        return NULL;
    dentry->recently_used = true;
    return dentry;
}

void dentry_distrust(struct dentry *dentry)
{
    take_back_missing(dentry);
    if (!dentry->grafted)
        dentry->valid_until_ns = 0;
}

void dentry_created(struct dentry *negative, struct inode *inode)
{
    take_back_missing(negative);
    set_inode(negative, inode);
}

/* Only directories and links can lie on the way to a directory. */
static void note_name_lost(const struct dentry *dentry)
{
    if (dentry->inode && inode_type(dentry->inode) != LINUX_S_IFREG)
        platform_paths_changed();
}

void dentry_removed(struct dentry *dentry)
{
    note_name_lost(dentry);
    dentry->removed = true;
    dentry_put(leave(dentry));
    /* A directory may still have negative children, which would keep it. */
    while (!list_empty(&dentry->children))
        dentry_put(leave(container_of(dentry->children.next, struct dentry, sibling_link)));
}

void dentry_renamed(struct dentry *moved, struct dentry *target, bool exchange)
{
    note_name_lost(moved);
    note_name_lost(target);
    struct dentry *stale[4] = {0};
    AUTO(dentry) struct dentry *old_dir = dentry_get(moved->parent);
    char old_name[LINUX_NAME_MAX + 1];
    memcpy(old_name, moved->name, strlen(moved->name) + 1);

    moved->valid_until_ns = MIN(moved->valid_until_ns, target->valid_until_ns);
    target->valid_until_ns = moved->valid_until_ns;
    move(moved, target->parent, target->name, stale);
    if (exchange)
        move(target, old_dir, old_name, stale + 2);
    else if (target->inode)
        dentry_removed(target);
    put_all(stale, ARRAY_SIZE(stale));
}

struct dentry *dentry_graft(struct dentry *dir, const char *name, struct inode *inode)
{
    struct dentry *dentry = find(dir, name, strlen(name));
    if (dentry && dentry->grafted)
        dir->graft_count--;
    AUTO(dentry) UNUSED struct dentry *stale = leave(dentry);
    dentry = dentry_new(dir, name, inode);
    if (!dentry)
        return NULL;
    enter(dentry);
    dentry->grafted = true;
    dir->graft_count++;
    list_remove(&dentry->sibling_link);
    list_prepend(&dir->children, &dentry->sibling_link);
    return dentry;
}

void dentry_forget_filesystem(const struct filesystem *fs)
{
    struct list doomed = LIST_INITIALIZER(doomed);
    list_for_each_safe (dentry, &by_age, struct dentry, age_link) {
        if (dentry->parent->inode->fs == fs && !dentry->grafted)
            list_append(&doomed, &leave(dentry)->age_link);
    }
    while (!list_empty(&doomed)) {
        struct dentry *dentry = container_of(doomed.next, struct dentry, age_link);
        list_remove(&dentry->age_link);
        if (dentry->inode)
            notify_self(dentry->inode, LINUX_IN_UNMOUNT);
        dentry_put(dentry);
    }
}
