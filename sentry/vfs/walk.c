/* The path walk; walk.h has its invariants. */
#include "sentry/vfs/walk.h"

#include <string.h>

#include "sentry/kernel/sysctl.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/fdtable.h"

#define WALK_SCOPED (LINUX_RESOLVE_BENEATH | LINUX_RESOLVE_IN_ROOT)

static int64_t protected_symlinks;
SYSCTL(protected_symlinks, .path = "fs/protected_symlinks", .values = &protected_symlinks,
       .count = 1, .max = 1);

static const struct path *root_of(const struct walk *walk)
{
    return walk->scope.dentry ? &walk->scope : &walk->task->fs->root;
}

static int jump(struct walk *walk, const struct path *to)
{
    if (unlikely(walk->flags & LINUX_RESOLVE_NO_XDEV) && to->mount != walk->at.mount)
        return -EXDEV;
    path_assign(&walk->at, to);
    return 0;
}

static const char *skip_slashes(const char *text)
{
    while (*text == '/')
        text++;
    return text;
}

static int start_at_descriptor(struct walk *walk, int dirfd, bool needs_directory)
{
    if (dirfd == LINUX_AT_FDCWD) {
        walk->at = path_get(&walk->task->fs->cwd);
        return 0;
    }
    AUTO(file) struct file *file = fdtable_get_any(walk->task->fds, dirfd);
    if (!file)
        return -EBADF;
    if (needs_directory && !inode_is_directory(file->inode))
        return -ENOTDIR;
    walk->at = path_get(&file->path);
    return 0;
}

int walk_start(struct walk *walk, struct task *task, int dirfd, const char *name, uint32_t flags)
{
    memset(walk, 0, offsetof(struct walk, name));
    walk->task = task;
    walk->cred = task->cred;
    walk->flags = flags;
    walk->valid_until_ns = DEADLINE_NEVER;
    walk->rest = skip_slashes(name);
    if (flags & WALK_UNCACHED)
        walk->clock.now_ns = CACHE_ALL_EXPIRED;
    if (!*name && !(flags & WALK_EMPTY))
        return -ENOENT;
    if (*name == '/' && !(flags & LINUX_RESOLVE_IN_ROOT)) {
        walk->at = path_get(&task->fs->root);
        return flags & LINUX_RESOLVE_BENEATH ? -EXDEV : 0;
    }
    int err = start_at_descriptor(walk, dirfd, *name);
    if (err == 0 && (flags & WALK_SCOPED))
        walk->scope = path_get(&walk->at);
    return err;
}

void walk_cleanup(struct walk *walk)
{
    path_cleanup(&walk->at);
    if (walk->scope.dentry)
        path_cleanup(&walk->scope);
    if (walk->spliced.data)
        buffer_cleanup(&walk->spliced);
}

static int refresh(struct walk *walk, struct inode *inode)
{
    bool expired = cache_expired(&walk->clock, inode->attr_valid_until_ns) && inode->ops->refresh;
    int err = expired ? inode->ops->refresh(walk->task, inode) : 0;
    walk->valid_until_ns = MIN(walk->valid_until_ns, inode->attr_valid_until_ns);
    return err;
}

static int check_search(struct walk *walk)
{
    struct inode *dir = walk->at.dentry->inode;
    if (!inode_is_directory(dir))
        return -ENOTDIR;
    int err = refresh(walk, dir);
    if (err < 0)
        return err;
    if (likely((dir->attr.mode & LINUX_S_IXUGO) == LINUX_S_IXUGO && !dir->ops->permission))
        return 0;
    return inode_permission_as(walk->task, walk->cred, dir, MAY_EXEC);
}

/* Makes the first component of `rest` the current one. A name that is too long fails later, when
 * it is looked up. */
static void take_component(struct walk *walk)
{
    const char *text = walk->rest;
    size_t length = 0;
    for (; text[length] && text[length] != '/'; length++) {
        if (length < LINUX_NAME_MAX)
            walk->name[length] = text[length];
    }
    walk->name[MIN(length, LINUX_NAME_MAX)] = '\0';
    walk->length = length;
    walk->has_slash = text[length] == '/';
    walk->rest = skip_slashes(text + length);
    if (text[0] != '.' || length > 2 || text[length - 1] != '.')
        walk->kind = COMPONENT_NAME;
    else
        walk->kind = length == 1 ? COMPONENT_DOT : COMPONENT_DOT_DOT;
}

int walk_lookup(struct walk *walk, struct dentry **out)
{
    if (walk->length > LINUX_NAME_MAX)
        return -ENAMETOOLONG;
    struct dentry *dir = walk->at.dentry;
    struct dentry *cached = dentry_find_fresh(dir, walk->name, walk->length, &walk->clock);
    if (likely(cached)) {
        *out = dentry_get(cached);
        return 0;
    }
    if (walk->flags & LINUX_RESOLVE_CACHED)
        return -EAGAIN;
    struct lookup request = {
        .name = walk->name, .rest = walk->rest, .will_open = walk->flags & WALK_WILL_OPEN};
    return dentry_ask(walk->task, dir, &request, out);
}

/* Whether `place` still lies under `root`; a rename can have moved it away. */
static bool is_beneath(struct path place, const struct path *root)
{
    while (place.mount && place.mount != root->mount)
        place = place.mount->point;
    return place.mount && dentry_is_within(place.dentry, root->dentry);
}

static int step_up(struct walk *walk)
{
    const struct path *root = root_of(walk);
    struct path place = walk->at;
    while (!path_equal(&place, root) && path_is_mount_root(&place) && place.mount->point.dentry)
        place = place.mount->point;
    if (path_equal(&place, root) || path_is_mount_root(&place))
        return walk->flags & LINUX_RESOLVE_BENEATH ? -EXDEV : 0;

    place.dentry = place.dentry->parent;
    /* A directory that has been moved out of a bind mount must not lead out of it. */
    if (!place.dentry ||
        (place.mount->root->parent && !dentry_is_within(place.dentry, place.mount->root)))
        return -ENOENT;
    if ((walk->flags & WALK_SCOPED) && !is_beneath(place, root))
        return -EAGAIN;
    place = path_uppermost(place);
    return jump(walk, &place);
}

static int check_followable(struct walk *walk, const struct path *link)
{
    if (++walk->links > WALK_LINKS_MAX || (walk->flags & LINUX_RESOLVE_NO_SYMLINKS) ||
        (link->mount->flags & LINUX_MS_NOSYMFOLLOW))
        return -ELOOP;
    const uint32_t shared = LINUX_S_ISVTX | LINUX_S_IWOTH;
    const struct inode_attr *dir = &walk->at.dentry->inode->attr;
    uint32_t owner = link->dentry->inode->attr.uid;
    bool is_planted =
        (dir->mode & shared) == shared && owner != walk->cred->fsuid && owner != dir->uid;
    return protected_symlinks && is_planted && !*walk->rest ? -EACCES : 0;
}

static int follow_magic_link(struct walk *walk, struct inode *link)
{
    if (walk->flags & LINUX_RESOLVE_NO_MAGICLINKS)
        return -ELOOP;
    if (walk->flags & WALK_SCOPED)
        return -EXDEV;
    AUTO(path) struct path target = {0};
    int err = link->ops->follow(walk->task, link, &target);
    return err < 0 ? err : jump(walk, &target);
}

/* Puts the link's text in front of what is left to walk. */
static int follow_text_link(struct walk *walk, struct inode *link)
{
    AUTO(buffer) struct buffer text = {0};
    int err = link->ops->readlink ? link->ops->readlink(walk->task, link, &text) : -EINVAL;
    if (err < 0)
        return err;
    if (text.length == 0)
        return text.failed ? -ENOMEM : -ENOENT;
    if (*walk->rest) {
        buffer_puts(&text, "/");
        buffer_puts(&text, walk->rest);
    }
    if (text.failed)
        return -ENOMEM;
    if (text.data[0] == '/') {
        err = walk->flags & LINUX_RESOLVE_BENEATH ? -EXDEV : jump(walk, root_of(walk));
        if (err < 0)
            return err;
    }
    struct buffer old = walk->spliced;
    walk->spliced = text;
    text = old;
    walk->rest = skip_slashes(walk->spliced.data);
    return WALK_AGAIN;
}

/* Moves to the current component. Gives WALK_AGAIN if it has changed `rest` instead. */
static int step(struct walk *walk, bool follow)
{
    if (unlikely(walk->kind != COMPONENT_NAME))
        return walk->kind == COMPONENT_DOT_DOT ? step_up(walk) : 0;
    AUTO(dentry) struct dentry *child = NULL;
    int err = walk_lookup(walk, &child);
    if (err < 0)
        return err;
    if (!child->mounts)
        walk->valid_until_ns = MIN(walk->valid_until_ns, child->valid_until_ns);
    if (!child->inode) {
        if (walk->flags & WALK_TIMED && child->valid_until_ns && child->cached)
            walk->is_missing = child->is_told_missing = true;
        return -ENOENT;
    }

    struct path place = path_uppermost((struct path){walk->at.mount, child});
    if (unlikely(follow && inode_type(place.dentry->inode) == LINUX_S_IFLNK)) {
        AUTO(inode) struct inode *link = inode_get(place.dentry->inode);
        err = check_followable(walk, &place);
        if (err < 0)
            return err;
        return link->ops->follow ? follow_magic_link(walk, link) : follow_text_link(walk, link);
    }
    if (unlikely(place.dentry != child || place.mount != walk->at.mount))
        return jump(walk, &place);
    /* Trade references: the cleanup now drops the directory's. */
    child = walk->at.dentry;
    walk->at.dentry = place.dentry;
    return 0;
}

int walk_to_parent(struct walk *walk)
{
    walk->kind = COMPONENT_NONE;
    walk->has_slash = false;
    while (*walk->rest) {
        int err = check_search(walk);
        if (err < 0)
            return err;
        take_component(walk);
        if (!*walk->rest)
            break;
        err = step(walk, true);
        if (err < 0)
            return err;
    }
    return 0;
}

int walk_start_to_parent(struct walk *walk, struct task *task, int dirfd, const char *name)
{
    int err = walk_start(walk, task, dirfd, name, 0);
    return err < 0 ? err : walk_to_parent(walk);
}

int walk_last(struct walk *walk)
{
    if (walk->has_slash)
        walk->flags |= WALK_FOLLOW | WALK_DIRECTORY;
    int result = step(walk, walk->flags & WALK_FOLLOW);
    if (result != 0)
        return result;
    struct inode *inode = walk->at.dentry->inode;
    if ((walk->flags & WALK_DIRECTORY) && !inode_is_directory(inode))
        return -ENOTDIR;
    return refresh(walk, inode);
}

int walk_to_end(struct walk *walk)
{
    int result;
    do {
        result = walk_to_parent(walk);
        if (result == 0)
            result = walk_last(walk);
    } while (result == WALK_AGAIN);
    return result;
}

static int resolve(struct walk *walk, struct task *task, int dirfd, const char *name,
                   uint32_t flags, struct path *out)
{
    int err = walk_start(walk, task, dirfd, name, flags);
    if (err == 0)
        err = walk_to_end(walk);
    if (err < 0)
        return err;
    *out = walk->at;
    walk->at = (struct path){0};
    return 0;
}

int vfs_resolve(struct task *task, int dirfd, const char *name, int at_flags, struct path *out)
{
    AUTO(walk) struct walk walk;
    return resolve(&walk, task, dirfd, name, walk_flags_from_at(at_flags), out);
}

int vfs_resolve_timed(struct task *task, int dirfd, const char *name, int at_flags,
                      struct path *out, int64_t *valid_until_ns)
{
    AUTO(walk) struct walk walk;
    int err = resolve(&walk, task, dirfd, name, walk_flags_from_at(at_flags) | WALK_TIMED, out);
    *valid_until_ns = err == 0 || walk.is_missing ? walk.valid_until_ns : 0;
    return err;
}
