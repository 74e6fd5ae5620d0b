/* The table of character devices, the simple ones among them, and /dev. */
#include "sentry/fs/dev/dev.h"

#include "sentry/fs/pty/tty.h"
#include "sentry/fs/synthetic.h"
#include "sentry/fs/tmp/tmpfs.h"
#include "sentry/ipc/mqueue.h"
#include "sentry/kernel/task.h"

#define RNDGETENTCNT 0x80045200
/* A long read lets other tasks run, and signals in, this often. */
#define FILL_STEP_BYTES MIB

static int64_t read_nothing(UNUSED struct task *task, UNUSED struct file *file,
                            UNUSED struct file_io *io)
{
    return 0;
}

static int64_t put_random(struct guest_io *dst, size_t length)
{
    UNZEROED uint8_t bytes[4 * PAGE_BYTES];
    length = MIN(length, sizeof(bytes));
    host_random(bytes, length);
    return guest_io_put(dst, bytes, length);
}

static int64_t fill(struct task *task, struct guest_io *dst,
                    int64_t (*put)(struct guest_io *dst, size_t length))
{
    int64_t total = 0;
    while (guest_io_left(dst)) {
        int64_t count = put(dst, MIN(guest_io_left(dst), FILL_STEP_BYTES));
        if (count < 0)
            return total ? total : count;
        total += count;
        if (guest_io_left(dst) && total % FILL_STEP_BYTES == 0) {
            fiber_yield();
            if (signal_pending(task))
                break;
        }
    }
    return total;
}

static int64_t read_zeros(struct task *task, UNUSED struct file *file, struct file_io *io)
{
    return fill(task, io->data, guest_io_zero);
}

static int64_t read_random(struct task *task, UNUSED struct file *file, struct file_io *io)
{
    return fill(task, io->data, put_random);
}

static int64_t write_away(UNUSED struct task *task, UNUSED struct file *file, struct file_io *io)
{
    size_t length = guest_io_left(io->data);
    guest_io_skip(io->data, length);
    return (int64_t)length;
}

static enum write_outlook always_away(UNUSED struct file *file)
{
    return WRITES_DISCARDED;
}

static int64_t write_no_space(UNUSED struct task *task, UNUSED struct file *file,
                              UNUSED struct file_io *io)
{
    return -ENOSPC;
}

static int map_zeros(UNUSED struct task *task, UNUSED struct file *file,
                     struct file_mapping *mapping)
{
    mapping->host = NULL;
    return 0;
}

static uint32_t random_poll(UNUSED struct file *file, UNUSED struct poll_table *table)
{
    return LINUX_POLL_READABLE;
}

static int64_t random_ioctl(struct task *task, UNUSED struct file *file, uint32_t request,
                            guest_addr argument)
{
    const int32_t bits = RANDOM_POOL_BITS;
    return request == RNDGETENTCNT ? guest_write(task, argument, &bits, sizeof(bits)) : -EINVAL;
}

#define SIMPLE(...)                                                                                \
    .ops = &(const struct file_ops)                                                                \
    {                                                                                              \
        .seek = file_seek_nowhere, .release = file_free, __VA_ARGS__                               \
    }

static const struct device {
    const char *name;
    uint32_t major, minor;
    const struct file_ops *ops; /* or: */
    int (*open)(struct task *task, struct inode *node, uint32_t flags, struct file **out);
} devices[] = {
    {"null", 1, 3, SIMPLE(.read = read_nothing, .write = write_away, .outlook = always_away)},
    {"zero", 1, 5,
     SIMPLE(.read = read_zeros, .write = write_away, .outlook = always_away, .map = map_zeros)},
    {"full", 1, 7, SIMPLE(.read = read_zeros, .write = write_no_space)},
    {"random", 1, 8,
     SIMPLE(.read = read_random, .write = write_away, .ioctl = random_ioctl, .poll = random_poll)},
    {"urandom", 1, 9, SIMPLE(.read = read_random, .write = write_away, .ioctl = random_ioctl)},
    {"tty", 5, 0, .open = tty_open_own},
    {"ptmx", 5, 2, .open = ptmx_open},
};

int dev_open(struct task *task, struct inode *inode, uint32_t flags, struct file **out)
{
    if (inode_type(inode) != LINUX_S_IFCHR)
        return -ENXIO;
    if (LINUX_MAJOR(inode->attr.rdev) == PTS_MAJOR)
        return pts_open(task, inode, flags, out);
    for (const struct device *device = devices; device < devices + ARRAY_SIZE(devices); device++)
        if (inode->attr.rdev == LINUX_MKDEV(device->major, device->minor))
            return device->ops ? synthetic_file_new(device->ops, inode, flags, out)
                               : device->open(task, inode, flags, out);
    return -ENXIO;
}

/* Nobody has looked into the directory yet, so the VFS has nothing cached to be told about. */
static int make_entry(struct task *task, const struct path *dev, const char *name,
                      struct new_inode spec)
{
    struct inode *dir = path_inode(dev);
    AUTO(inode) struct inode *made = NULL;
    spec.open_flags = -1;
    return dir->ops->create(task, dir, name, &spec, &made);
}

static int shm_root(struct inode **root)
{
    return tmpfs_new(LINUX_S_ISVTX | 0777, 0, 0, 0, root);
}

static int graft(const struct path *dev, const char *name, const char *source,
                 int (*get_root)(struct inode **root), uint32_t mount_flags)
{
    AUTO(inode) struct inode *root = NULL;
    int err = get_root(&root);
    return err < 0 ? err : vfs_graft(dev, name, root, source, LINUX_MS_NOSUID | mount_flags);
}

int dev_populate(struct task *task, const struct path *dev, bool with_shm)
{
    static const struct {
        const char *name, *target;
    } links[] = {
        {"fd", "/proc/self/fd"},
        {"stdin", "/proc/self/fd/0"},
        {"stdout", "/proc/self/fd/1"},
        {"stderr", "/proc/self/fd/2"},
    };
    int err = 0;
    for (size_t i = 0; err == 0 && i < ARRAY_SIZE(devices); i++)
        err = make_entry(task, dev, devices[i].name,
                         (struct new_inode){
                             .mode = LINUX_S_IFCHR | 0666,
                             .rdev = LINUX_MKDEV(devices[i].major, devices[i].minor),
                         });
    for (size_t i = 0; err == 0 && i < ARRAY_SIZE(links); i++)
        err =
            make_entry(task, dev, links[i].name,
                       (struct new_inode){.mode = LINUX_S_IFLNK | 0777, .target = links[i].target});
    if (err == 0)
        err = graft(dev, "pts", "devpts", devpts_root, LINUX_MS_NOEXEC);
    if (err == 0 && with_shm)
        err = graft(dev, "shm", "shm", shm_root, LINUX_MS_NODEV);
    if (err == 0)
        err = graft(dev, "mqueue", "mqueue", mqueue_root, LINUX_MS_NODEV | LINUX_MS_NOEXEC);
    return err;
}
