/* The inodes of /proc and /sys: lookup, listing, attributes and links. */
#include "sentry/fs/proc/node.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "sentry/fs/proc/proc.h"
#include "sentry/fs/synthetic.h"
#include "sentry/mm/mm.h"

#define ROOT_INO 1
/* Inode numbers are hashes of paths, short enough for programs that keep them in a double. */
#define INO_BITS 48
/* A table's entries are listed at positions below this, and computed children from it on. */
#define COMPUTED_POSITION 1024

static const struct inode_ops plain_ops, magic_link_ops;
static const struct proc_entry implied_dir = {PROC_DIR("", 0555)};
static struct hash_table nodes; /* all but roots, by inode number */

int proc_request_init(struct proc_request *request, struct task *caller,
                      const struct proc_node *node)
{
    request->caller = caller;
    request->key = node->key;
    request->data = node->entry->data;
    if (!node->process)
        return 0;
    struct task *target = node->thread ? node->thread : node->process->leader;
    if (target->life == TASK_REAPED)
        return -ESRCH;
    request->target = task_get(target);
    request->whole_process = !node->in_task_dir;
    request->mm = target->mm ? mm_get(target->mm) : NULL;
    return 0;
}

void proc_request_cleanup(struct proc_request *request)
{
    if (request->mm)
        mm_put(request->mm);
    if (request->target)
        task_put(request->target);
}

bool proc_may_inspect(const struct proc_request *request)
{
    return cred_may_inspect(request->caller, request->target, false);
}

int proc_request_checked(struct proc_request *request, struct task *caller,
                         const struct proc_node *node)
{
    int err = proc_request_init(request, caller, node);
    return err == 0 && node->entry->private && !proc_may_inspect(request) ? -EACCES : err;
}

/* The names of a process that has been reaped do not exist. */
static int request_with_access(struct proc_request *request, struct task *caller,
                               const struct proc_node *node)
{
    int err = proc_request_checked(request, caller, node);
    return err == -ESRCH ? -ENOENT : err;
}

int proc_show(struct task *caller, const struct proc_node *node, struct buffer *out)
{
    AUTO(proc_request) struct proc_request request = {.out = out};
    int err = proc_request_checked(&request, caller, node);
    if (err < 0)
        return err;
    if (node->entry->text)
        buffer_puts(out, node->entry->text);
    else if (node->entry->print)
        node->entry->print(out);
    else
        err = node->entry->show(&request);
    return err == 0 && out->failed ? -ENOMEM : err;
}

bool proc_numbered_child(struct proc_child *child, const struct proc_entry *entry,
                         const char *prefix, uint64_t key)
{
    child->entry = entry;
    child->key = key;
    snprintf(child->name, sizeof(child->name), "%s%" PRIu64, prefix, key);
    return true;
}

/* `task` is the child's, if it has one: a reused id gets a new number. */
static uint64_t child_ino(const struct proc_node *dir, const char *name, const struct task *task)
{
    uint64_t salt = dir->inode.attr.ino + (task ? (uint64_t)task->start_ns : 0);
    return hash_bytes(name, strlen(name), salt) >> (64 - INO_BITS);
}

/* The length of the name that `entry` has or implies in `dir`, or 0 if it is not there. */
static size_t name_length_in(const struct proc_node *dir, const struct proc_entry *entry)
{
    if ((dir->in_task_dir ? entry->process_only : entry->thread_only) ||
        strncmp(entry->name, dir->prefix, dir->prefix_length) != 0)
        return 0;
    return strcspn(entry->name + dir->prefix_length, "/");
}

static const struct proc_entry *table_find(const struct proc_node *dir, const char *name)
{
    size_t length = strlen(name);
    for (const struct proc_entry *entry = dir->table; entry && entry->name; entry++)
        if (name_length_in(dir, entry) == length &&
            memcmp(entry->name + dir->prefix_length, name, length) == 0)
            return entry;
    return NULL;
}

static bool find_computed(const struct proc_request *request, const struct proc_entry *dir,
                          const char *name, struct proc_child *child)
{
    if (dir->find)
        return dir->find(request, name, child);
    int32_t key = synthetic_parse_number(name + strcspn(name, "0123456789"));
    return dir->next && key >= 0 && dir->next(request, (uint64_t)key, child) &&
           strcmp(child->name, name) == 0;
}

static struct proc_node *node_new(struct filesystem *fs, const struct proc_entry *entry,
                                  uint64_t ino)
{
    const struct proc_entry *table =
        entry->make_children ? entry->make_children() : entry->children;
    struct proc_node *node = table || !entry->make_children ? MEM_NEW(struct proc_node) : NULL;
    if (!node)
        return NULL;
    synthetic_inode_init(&node->inode, fs, entry->follow ? &magic_link_ops : &plain_ops, ino,
                         entry->mode);
    node->entry = entry;
    node->table = table;
    node->prefix = "";
    return node;
}

/* A reference, or NULL without memory. */
static struct proc_node *child_get(struct proc_node *dir, const char *name,
                                   const struct proc_child *child)
{
    struct process *process = child->task ? child->task->process : dir->process;
    struct task *thread = child->task ? child->task : dir->thread;
    if (child->task && !child->is_thread && thread == process->leader)
        thread = NULL;
    uint64_t ino = child_ino(dir, name, child->task);
    hash_for_each_match (node, &nodes, ino, struct proc_node, link)
        if (node->parent == dir && node->entry == child->entry && node->key == child->key &&
            node->process == process && node->thread == thread)
            return proc_node_of(inode_get(&node->inode));

    struct proc_node *node = node_new(dir->inode.fs, child->entry, ino);
    if (!node)
        return NULL;
    node->parent = proc_node_of(inode_get(&dir->inode));
    node->key = child->key;
    node->process = process ? process_get(process) : NULL;
    node->thread = thread ? task_get(thread) : NULL;
    node->in_task_dir = dir->in_task_dir || child->is_thread;
    if (process)
        node->inode.attr_valid_until_ns = 0;
    hash_insert(&nodes, &node->link, ino);
    return node;
}

static int node_lookup(struct task *task, struct inode *inode, struct lookup *lookup)
{
    struct proc_node *dir = proc_node_of(inode);
    const struct proc_entry *listed = table_find(dir, lookup->name);
    if (dir->process || !listed)
        lookup->valid_until_ns = 0;
    AUTO(proc_request) struct proc_request request = {0};
    int err = request_with_access(&request, task, dir);
    if (err < 0)
        return err;

    struct proc_child child = {.entry = listed, .key = dir->key};
    if (!listed && !find_computed(&request, dir->entry, lookup->name, &child))
        return -ENOENT;
    size_t end = dir->prefix_length + strlen(lookup->name);
    if (listed && listed->name[end] == '/')
        child.entry = &implied_dir;
    struct proc_node *node = child_get(dir, lookup->name, &child);
    if (!node)
        return -ENOMEM;
    if (listed && child.entry == &implied_dir) {
        node->table = dir->table;
        node->prefix = listed->name;
        node->prefix_length = end + 1;
    }
    lookup->inode = &node->inode;
    return 0;
}

/* False if the sink is full. */
static bool list_table(const struct proc_node *dir, int64_t position, struct dir_sink *sink)
{
    int64_t next = DIR_FIRST_POSITION;
    for (const struct proc_entry *entry = dir->table; entry && entry->name; entry++) {
        size_t length = next++ < position ? 0 : name_length_in(dir, entry);
        if (!length)
            continue;
        const char *start = entry->name + dir->prefix_length;
        char name[LINUX_NAME_MAX + 1];
        snprintf(name, sizeof(name), "%.*s", (int)length, start);
        uint32_t type = start[length] ? LINUX_S_IFDIR : entry->mode & LINUX_S_IFMT;
        if (table_find(dir, name) == entry &&
            !sink->emit(sink, name, child_ino(dir, name, NULL), type, next))
            return false;
    }
    return true;
}

static int dir_readdir(struct task *task, struct file *file, int64_t position,
                       struct dir_sink *sink)
{
    const struct proc_node *dir = proc_node_of(file->inode);
    AUTO(proc_request) struct proc_request request = {0};
    int err = request_with_access(&request, task, dir);
    if (err < 0 || !list_table(dir, position, sink) || !dir->entry->next)
        return err;

    struct proc_child child = {0};
    uint64_t from = (uint64_t)MAX(position, COMPUTED_POSITION) - COMPUTED_POSITION;
    for (; dir->entry->next(&request, from, &child); from = child.key + 1)
        if (!sink->emit(sink, child.name, child_ino(dir, child.name, child.task),
                        child.entry->mode & LINUX_S_IFMT,
                        (int64_t)child.key + 1 + COMPUTED_POSITION))
            break;
    return 0;
}

static int node_open(struct task *task, struct inode *inode, uint32_t flags, struct file **out)
{
    static const struct file_ops dir_ops = {
        .seek = file_seek,
        .readdir = dir_readdir,
        .release = file_free,
    };
    const struct proc_entry *entry = proc_node_of(inode)->entry;
    AUTO(proc_request) struct proc_request request = {0};
    int err = request_with_access(&request, task, proc_node_of(inode));
    if (err < 0)
        return err;
    if (inode_type(inode) == LINUX_S_IFDIR)
        return synthetic_file_new(&dir_ops, inode, flags, out);
    if (entry->open)
        return entry->open(&request, inode, flags, out);
    if ((flags & LINUX_O_ACCMODE) != LINUX_O_RDONLY && !entry->store)
        return -EACCES;
    return proc_text_open(inode, flags, out);
}

/* A process's files belong to its user, unless it is not dumpable. */
static int node_refresh(struct task *task, struct inode *inode)
{
    const struct proc_node *node = proc_node_of(inode);
    AUTO(proc_request) struct proc_request request = {0};
    inode->attr.uid = inode->attr.gid = 0;
    if (proc_request_init(&request, task, node) < 0 || !request.target)
        return 0;
    if (node->entry->mode == (LINUX_S_IFDIR | 0555) ||
        (request.mm && mm_image(request.mm)->dumpable == 1)) {
        inode->attr.uid = request.target->cred->euid;
        inode->attr.gid = request.target->cred->egid;
    }
    if (node->entry->describe)
        node->entry->describe(&request, &inode->attr);
    return 0;
}

static int node_permission(struct task *task, struct inode *inode, unsigned may)
{
    const struct proc_node *node = proc_node_of(inode);
    if (node->entry->open_to_self && node->process == task->process &&
        (!(may & MAY_EXEC) || inode_type(inode) == LINUX_S_IFDIR))
        return 0;
    return inode_check_mode(task->cred, inode, may);
}

static int node_setattr(UNUSED struct task *task, struct inode *inode, UNUSED struct file *file,
                        unsigned fields, const struct inode_attr *attr)
{
    if (fields & (ATTR_MODE | ATTR_UID | ATTR_GID))
        return -EPERM;
    inode_assign(inode, fields, attr);
    return 0;
}

static int node_readlink(struct task *task, struct inode *inode, struct buffer *target)
{
    return proc_show(task, proc_node_of(inode), target);
}

static int magic_link_follow(struct task *task, struct inode *inode, struct path *out)
{
    AUTO(proc_request) struct proc_request request = {0};
    int err = request_with_access(&request, task, proc_node_of(inode));
    return err < 0 ? err : proc_node_of(inode)->entry->follow(&request, out);
}

static int magic_link_readlink(struct task *task, struct inode *inode, struct buffer *target)
{
    AUTO(path) struct path path = {0};
    int err = magic_link_follow(task, inode, &path);
    if (err == 0)
        path_format(task, &path, target);
    return err;
}

static void node_release(struct inode *inode)
{
    struct proc_node *node = proc_node_of(inode);
    if (node->parent) {
        hash_remove(&nodes, &node->link);
        inode_put(&node->parent->inode);
    }
    if (node->thread)
        task_put(node->thread);
    if (node->process)
        process_put(node->process);
    mem_free(node);
}

#define COMMON_OPS .refresh = node_refresh, .setattr = node_setattr, .release = node_release

static const struct inode_ops plain_ops = {
    COMMON_OPS,
    .permission = node_permission,
    .lookup = node_lookup,
    .readlink = node_readlink,
    .open = node_open,
};

static const struct inode_ops magic_link_ops = {
    COMMON_OPS,
    .readlink = magic_link_readlink,
    .follow = magic_link_follow,
};

struct process *procfs_process_of(const struct file *file)
{
    if (file->inode->ops != &plain_ops || file->flags & LINUX_O_PATH)
        return NULL;
    const struct proc_node *node = proc_node_of(file->inode);
    return node->process && !node->parent->process ? node->process : NULL;
}

static void tree_release(struct filesystem *fs)
{
    mem_free(fs);
}

int proc_tree_new(const char *type, uint64_t magic, const struct proc_entry *entry,
                  struct inode **root)
{
    struct filesystem *fs = MEM_NEW(struct filesystem);
    if (!fs)
        return -ENOMEM;
    filesystem_init(fs, type, magic);
    fs->release = tree_release;
    struct proc_node *node = node_new(fs, entry, ROOT_INO);
    filesystem_put(fs);
    if (!node)
        return -ENOMEM;
    *root = &node->inode;
    return 0;
}
