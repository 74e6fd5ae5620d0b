/* Looking up and changing names in an overlay. A change first does all that can block or fail, and
 * then swaps inodes between entries in one step. */
#include "sentry/fs/overlay/stored/stored.h"
#include "sentry/fs/tmp/attr.h"

static int answer_from(const struct name_entry *entry, struct lookup *lookup)
{
    lookup->valid_until_ns = DEADLINE_NEVER;
    lookup->inode = entry && entry->inode ? inode_get(entry->inode) : NULL;
    return lookup->inode ? 0 : -ENOENT;
}

int overlay_lookup(struct task *task, struct inode *dir, struct lookup *lookup)
{
    struct overlay_node *parent = node_of(dir);
    const struct name_entry *entry = names_find(&parent->names, lookup->name);
    if (entry || parent->own_data || (parent->own_attr && dir->attr.nlink == 0))
        return answer_from(entry, lookup);

    int err = parent->lower->ops->lookup(task, parent->lower, lookup);
    AUTO(inode) struct inode *lower = TAKE(lookup->inode);
    entry = names_find(&parent->names, lookup->name); /* The lookup may have blocked. */
    if (entry)
        return answer_from(entry, lookup);
    /* The guest may search the directory, even if the host will not show what is in it. */
    if (err == -EACCES && parent->own_attr)
        return answer_from(NULL, lookup);
    if (err < 0)
        return err;

    struct overlay_node *node = node_for_lower(overlay_of(parent), lower, parent, lookup->name);
    if (!node)
        return -ENOMEM;
    lookup->inode = &node->inode;
    return 0;
}

/* `stockade apply` may have given the host a name that the guest made, and that must not show
 * through when the guest removes it. */
static void cover_if_applied(struct task *task, struct overlay_node *dir, struct name_entry *entry)
{
    if (!overlay_of(dir)->copies_moves || dir->own_data || (entry->flags & ENTRY_COVERS_LOWER))
        return;
    struct lookup lookup = {.name = entry->name, .rest = "", .valid_until_ns = DEADLINE_NEVER};
    if (dir->lower->ops->lookup(task, dir->lower, &lookup) == 0) {
        entry->flags |= ENTRY_COVERS_LOWER;
        inode_put(lookup.inode);
    }
}

int overlay_prepare(struct task *task, struct inode *dir, const char *name, struct inode *child)
{
    int err = node_may_change(node_of(dir), name);
    if (err == 0)
        err = node_own_attr(node_of(dir));
    if (err < 0 || !child)
        return err;
    if (!node_found_at(node_of(child), node_of(dir), name))
        return -ENOMEM;
    err = node_own_attr(node_of(child));
    if (err == 0 && node_of(child)->changed) /* An older version may have stored the change. */
        err = stored_hold(task, node_of(child));
    if (err < 0)
        return err;

    struct name_entry *entry = names_find(&node_of(dir)->names, name);
    if (entry) {
        cover_if_applied(task, node_of(dir), entry);
        return entry->inode == child ? 0 : -ESTALE;
    }
    /* It is anchored at another name. A directory has only one, so the VFS's cache is behind. */
    if (inode_is_directory(child))
        return -ESTALE;
    err = stored_cover(node_of(dir), name, node_of(child)->lower);
    if (err < 0)
        return err;
    entry = names_add(&node_of(dir)->names, name, child);
    if (!entry)
        return -ENOSPC;
    entry->flags = ENTRY_COVERS_LOWER;
    return 0;
}

static struct name_entry *entry_for(struct inode *dir, const char *name)
{
    struct name_table *names = &node_of(dir)->names;
    if (stored_note_name(node_of(dir), name) < 0)
        return NULL;
    struct name_entry *entry = names_find(names, name);
    return entry ? entry : names_add(names, name, NULL);
}

/* Puts `inode`, whose reference it takes, in the entry, and returns what was there. An entry left
 * empty stays as a whiteout if it has something to hide. */
static struct inode *entry_swap(struct inode *dir, struct name_entry *entry, struct inode *inode)
{
    struct inode *old = entry->inode;
    entry->inode = inode;
    entry->flags |= ENTRY_CHANGED;
    stored_note_node(node_of(dir));
    if (old)
        stored_note_node(node_of(old));
    if (inode)
        stored_note_node(node_of(inode));
    if (!inode && !(entry->flags & ENTRY_COVERS_LOWER))
        names_remove(&node_of(dir)->names, entry);
    return old;
}

static int add_link(struct inode *dir, const char *name, struct inode *inode)
{
    struct name_entry *entry = entry_for(dir, name);
    if (!entry)
        return -ENOSPC;
    if (entry->inode)
        return -EEXIST;
    entry_swap(dir, entry, inode_get(inode));
    attr_linked(dir, inode);
    return 0;
}

int overlay_create(struct task *task, struct inode *dir, const char *name,
                   const struct new_inode *spec, struct inode **out)
{
    struct overlay_node *node = NULL;
    int err = name ? overlay_prepare(task, dir, name, NULL) : 0;
    if (err == 0)
        err = node_create(task, overlay_of(node_of(dir)), spec, &node);
    if (err < 0)
        return err;

    AUTO(inode) struct inode *inode = &node->inode;
    err = name ? add_link(dir, name, inode) : 0;
    if (err < 0)
        return err;
    inode->attr.atime = inode->attr.mtime = inode->attr.ctime;
    *out = TAKE(inode);
    return 0;
}

int overlay_link(struct task *task, struct inode *dir, const char *name, struct inode *inode)
{
    int err = node_may_change(node_of(inode), NULL);
    if (err == 0)
        err = overlay_prepare(task, dir, name, NULL);
    if (err == 0)
        err = node_own_attr(node_of(inode));
    if (err == 0)
        err = overlay_detach(task, node_of(inode));
    return err < 0 ? err : add_link(dir, name, inode);
}

static int check_removable(struct task *task, struct inode *victim)
{
    return inode_is_directory(victim) ? overlay_check_empty(task, node_of(victim)) : 0;
}

int overlay_remove(struct task *task, struct inode *dir, const char *name, struct inode *victim)
{
    int err = overlay_prepare(task, dir, name, victim);
    if (err == 0)
        err = check_removable(task, victim);
    if (err < 0)
        return err;

    struct name_entry *entry = entry_for(dir, name);
    if (!entry)
        return -ENOSPC;
    AUTO(inode) UNUSED struct inode *removed = entry_swap(dir, entry, NULL);
    attr_unlinked(dir, victim);
    node_unlinked(node_of(victim));
    return 0;
}

int overlay_rename(struct task *task, struct inode *old_dir, const char *old_name,
                   struct inode *moved, struct inode *new_dir, const char *new_name,
                   struct inode *replaced, uint32_t flags)
{
    bool exchange = flags & LINUX_RENAME_EXCHANGE;
    int err = overlay_prepare(task, old_dir, old_name, moved);
    if (err == 0)
        err = overlay_prepare(task, new_dir, new_name, replaced);
    if (err == 0 && replaced && !exchange)
        err = check_removable(task, replaced);
    if (err == 0)
        err = overlay_detach(task, node_of(moved));
    if (err == 0 && exchange)
        err = overlay_detach(task, node_of(replaced));
    if (err < 0)
        return err;

    struct name_entry *from = entry_for(old_dir, old_name);
    struct name_entry *to = from ? entry_for(new_dir, new_name) : NULL;
    if (!to)
        return -ENOSPC;

    AUTO(inode) struct inode *displaced = entry_swap(new_dir, to, moved);
    entry_swap(old_dir, from, exchange ? TAKE(displaced) : NULL);
    attr_renamed(old_dir, moved, new_dir, replaced, exchange);
    if (replaced && !exchange)
        stored_note_replaced(node_of(replaced));
    if (replaced)
        node_unlinked(node_of(replaced));
    return 0;
}
