/* The tree behind /proc and /sys: constant tables of entries, and the inodes made from them on
 * lookup. Nothing is built until it is asked for, and a file's text is made when it is read. */
#pragma once

#include "base/hash.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/vfs.h"

struct proc_node;

/* One call to show or store a file, or to read or follow a link. */
struct proc_request {
    struct task *caller;
    struct task *target; /* under /proc/PID: the thread, or the process's leader; it is held */
    bool whole_process;  /* not under task/TID */
    struct mm *mm;       /* the target's, held; NULL if it has none */
    uint64_t key;        /* of the nearest computed child on the way here */
    const void *data;    /* the entry's */
    struct buffer *out;
};

/* A child that its directory computes, such as a process or a descriptor. */
struct proc_child {
    const struct proc_entry *entry;
    uint64_t key;
    struct task *task; /* starts a process's or a thread's subtree; borrowed */
    bool is_thread;
    char name[40];
};

struct proc_entry {
    /* In a table that a NULL name ends. A name with slashes implies the directories on its way. */
    const char *name;
    uint32_t mode;
    bool private;                   /* only for callers that may inspect the target */
    bool open_to_self;              /* the target's own threads pass the mode check */
    bool pollable;                  /* epoll takes it, though it is under /proc/PID */
    bool process_only, thread_only; /* only outside task/TID; only under it */

    /* A file's text or a link's target is one of these three. They may block. */
    const char *text;
    void (*print)(struct buffer *out);
    int (*show)(const struct proc_request *request);
    /* Takes one write, with a NUL after it. */
    int (*store)(const struct proc_request *request, const char *text);
    /* Optional, for a text file. */
    int (*ioctl)(const struct proc_request *request, uint32_t command, guest_addr argument);
    /* For a file that is not text. */
    int (*open)(const struct proc_request *request, struct inode *inode, uint32_t flags,
                struct file **out);
    /* For a link that leads straight to an object. */
    int (*follow)(const struct proc_request *request, struct path *out);
    /* Optional: adjusts the attributes of an entry under /proc/PID. */
    void (*describe)(const struct proc_request *request, struct inode_attr *attr);
    const void *data;

    /* A directory has the entries of `children`, or of `make_children` (NULL without memory)... */
    const struct proc_entry *children;
    const struct proc_entry *(*make_children)(void);
    /* ...and those that `next` computes: the one with the lowest key that is at least `from`. */
    bool (*next)(const struct proc_request *request, uint64_t from, struct proc_child *child);
    /* Finds one of the latter. NULL if each is named by `next`'s key, in decimal. */
    bool (*find)(const struct proc_request *request, const char *name, struct proc_child *child);
};

#define PROC_FILE(entry_name, permissions)                                                         \
    .name = (entry_name), .mode = LINUX_S_IFREG | (permissions)
#define PROC_DIR(entry_name, permissions)                                                          \
    .name = (entry_name), .mode = LINUX_S_IFDIR | (permissions)
#define PROC_LINK(entry_name) .name = (entry_name), .mode = LINUX_S_IFLNK | 0777

struct proc_node {
    struct inode inode;
    struct hash_node link;
    struct proc_node *parent; /* held */
    const struct proc_entry *entry;
    uint64_t key;
    struct process *process; /* held; NULL outside /proc/PID */
    struct task *thread;     /* held; NULL where the target is whichever thread leads */
    bool in_task_dir;        /* under task/TID */
    /* A directory lists the entries of `table` whose names start with these bytes. */
    const struct proc_entry *table;
    const char *prefix;
    size_t prefix_length;
};

static inline struct proc_node *proc_node_of(struct inode *inode)
{
    return container_of(inode, struct proc_node, inode);
}

/* node.c. A new filesystem whose root is `entry`. */
MUST_CHECK int proc_tree_new(const char *type, uint64_t magic, const struct proc_entry *entry,
                             struct inode **root);
/* Fills a zeroed request; -ESRCH if the target has been reaped. Declare it AUTO(proc_request). */
MUST_CHECK int proc_request_init(struct proc_request *request, struct task *caller,
                                 const struct proc_node *node);
/* The same, with the entry's access check. Each use of an open file makes it again, since the
 * target may have executed a privileged program. */
MUST_CHECK int proc_request_checked(struct proc_request *request, struct task *caller,
                                    const struct proc_node *node);
void proc_request_cleanup(struct proc_request *request);
/* Appends the text of a file or the target of a plain link. */
MUST_CHECK int proc_show(struct task *caller, const struct proc_node *node, struct buffer *out);
bool proc_may_inspect(const struct proc_request *request);
/* Fills in a child that is named by `prefix` and its key. Returns true. */
bool proc_numbered_child(struct proc_child *child, const struct proc_entry *entry,
                         const char *prefix, uint64_t key);

/* text.c */
MUST_CHECK int proc_text_open(struct inode *inode, uint32_t flags, struct file **out);
/* From the start or from the position only. */
int64_t proc_seek(struct task *task, struct file *file, int64_t offset, int whence);
/* Reads one integer and the blanks around it, and advances. */
MUST_CHECK int proc_parse_integer(const char **text, int64_t *value);
/* Reads text that is just one integer in [min, max]. */
MUST_CHECK int proc_parse_value(const char *text, int64_t min, int64_t max, int64_t *value);
/* A line such as "VmSize:\t    3060 kB", with the number ending in column `width`. */
void proc_print_kib(struct buffer *out, const char *label, int width, uint64_t bytes);
