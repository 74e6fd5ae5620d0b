/* The table of ptys, and devpts, the filesystem that lists their slaves. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "sentry/fs/pty/pty.h"
#include "sentry/fs/synthetic.h"
#include "sentry/kernel/sysctl.h"

#define DEVPTS_MAGIC 0x1cd1
#define TTY_GROUP 5
#define ROOT_INO 1
#define PTMX_INO 2
#define FIRST_SLAVE_INO 3

static struct filesystem devpts;
static struct inode devpts_dir, ptmx_node;
static struct tty *ptys[PTY_MAX];
static int64_t pty_count, pty_limit = PTY_MAX;

SYSCTL(pty_max, .path = "kernel/pty/max", .values = &pty_limit, .count = 1, .max = PTY_MAX);
SYSCTL(pty_count, .path = "kernel/pty/nr", .values = &pty_count, .count = 1);

static struct inode *slave_node(int64_t index)
{
    return index >= 0 && index < PTY_MAX && ptys[index] ? ptys[index]->node : NULL;
}

static int devpts_lookup(UNUSED struct task *task, UNUSED struct inode *dir, struct lookup *lookup)
{
    struct inode *node = strcmp(lookup->name, "ptmx") == 0
                             ? &ptmx_node
                             : slave_node(synthetic_parse_number(lookup->name));
    lookup->valid_until_ns = 0;
    lookup->inode = node ? inode_get(node) : NULL;
    return node ? 0 : -ENOENT;
}

static int devpts_readdir(UNUSED struct task *task, UNUSED struct file *file, int64_t position,
                          struct dir_sink *sink)
{
    /* An entry's position is its inode number. */
    _Static_assert(PTMX_INO == DIR_FIRST_POSITION, "ptmx is listed first");
    if (position == PTMX_INO && !sink->emit(sink, "ptmx", PTMX_INO, LINUX_S_IFCHR, ++position))
        return 0;
    for (; position < FIRST_SLAVE_INO + PTY_MAX; position++) {
        if (!slave_node(position - FIRST_SLAVE_INO))
            continue;
        char name[16];
        snprintf(name, sizeof(name), "%d", (int)(position - FIRST_SLAVE_INO));
        if (!sink->emit(sink, name, (uint64_t)position, LINUX_S_IFCHR, position + 1))
            break;
    }
    return 0;
}

static int devpts_open(UNUSED struct task *task, struct inode *inode, uint32_t flags,
                       struct file **out)
{
    static const struct file_ops ops = {
        .seek = file_seek,
        .readdir = devpts_readdir,
        .release = file_free,
    };
    return synthetic_file_new(&ops, inode, flags, out);
}

static void devpts_release(struct inode *inode)
{
    mem_free(inode);
}

static const struct inode_ops devpts_ops = {
    .lookup = devpts_lookup,
    .setattr = synthetic_setattr,
    .open = devpts_open,
    .release = devpts_release,
};

int devpts_root(struct inode **root)
{
    if (!devpts.refs) {
        filesystem_init(&devpts, "devpts", DEVPTS_MAGIC);
        synthetic_inode_init(&devpts_dir, &devpts, &devpts_ops, ROOT_INO, LINUX_S_IFDIR | 0755);
        synthetic_inode_init(&ptmx_node, &devpts, &devpts_ops, PTMX_INO, LINUX_S_IFCHR | 0666);
        ptmx_node.attr.rdev = LINUX_MKDEV(5U, 2U);
    }
    *root = inode_get(&devpts_dir);
    return 0;
}

struct tty *pty_of_node(const struct inode *node)
{
    unsigned index = LINUX_MINOR(node->attr.rdev);
    return slave_node(index) == node ? ptys[index] : NULL;
}

int pty_new(struct task *task, struct tty **out)
{
    if (!devpts.refs)
        return -ENODEV;
    if (pty_count >= pty_limit)
        return -ENOSPC;
    AUTO(mem) struct tty *tty = MEM_NEW(struct tty);
    struct inode *node = tty ? MEM_NEW(struct inode) : NULL;
    if (!node)
        return -ENOMEM;

    while (ptys[tty->index])
        tty->index++;
    synthetic_inode_init(node, &devpts, &devpts_ops, FIRST_SLAVE_INO + tty->index,
                         LINUX_S_IFCHR | 0620);
    node->attr.uid = task->cred->fsuid;
    node->attr.gid = TTY_GROUP;
    node->attr.rdev = LINUX_MKDEV(PTS_MAJOR, tty->index);

    tty->refs = 1;
    tty->node = node;
    tty->locked = true;
    waitq_init(&tty->master_queue);
    waitq_init(&tty->slave_queue);
    tty_reset_settings(tty);
    ptys[tty->index] = tty;
    pty_count++;
    *out = TAKE(tty);
    return 0;
}

void tty_put(struct tty *tty)
{
    if (--tty->refs)
        return;
    if (tty->last_foreground)
        pgroup_put(tty->last_foreground);
    ptys[tty->index] = NULL;
    pty_count--;
    mem_free(tty);
}

void pty_close_master(struct tty *tty)
{
    struct inode *node = TAKE(tty->node);
    node->attr.nlink = 0;
    inode_put(node);
    tty->packet_mode = false;
    tty_hang_up(tty);
    tty_put(tty);
}
