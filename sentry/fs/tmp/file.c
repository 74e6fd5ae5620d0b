/* Open tmpfs files and directories, with the seals of memfd_create. */
#include "abi/memfd.h"
#include "base/alloc.h"
#include "platform/loan.h"
#include "sentry/fs/tmp/attr.h"
#include "sentry/fs/tmp/internal.h"
#include "sentry/fs/tmp/tmpfs.h"

#define SEALS_AGAINST_WRITES (LINUX_F_SEAL_WRITE | LINUX_F_SEAL_FUTURE_WRITE)
#define SEALS_AGAINST_CHANGES (SEALS_AGAINST_WRITES | LINUX_F_SEAL_SHRINK | LINUX_F_SEAL_GROW)
#define SEALS_KNOWN (SEALS_AGAINST_CHANGES | LINUX_F_SEAL_SEAL | LINUX_F_SEAL_EXEC)

static const struct tmp_store *store_of(const struct tmp_inode *node)
{
    return node->contents.memory ? &tmp_memory_store : &tmp_heap_store;
}

static bool may_reach(const struct tmp_inode *node, int64_t end)
{
    return end <= node->inode.attr.size || !(node->contents.seals & LINUX_F_SEAL_GROW);
}

static int64_t tmp_read(UNUSED struct task *task, struct file *file, struct file_io *io)
{
    struct tmp_inode *node = tmp_inode_of(file->inode);
    attr_file_accessed(file);
    if (io->offset >= node->inode.attr.size)
        return 0;
    struct guest_io within = *io->data;
    guest_io_limit(&within, (size_t)(node->inode.attr.size - io->offset));
    int64_t count = store_of(node)->read(node, &within, io->offset);
    if (count > 0) {
        guest_io_skip(io->data, (size_t)count);
        io->offset += count;
    }
    return count;
}

static int64_t tmp_write(UNUSED struct task *task, struct file *file, struct file_io *io)
{
    struct tmp_inode *node = tmp_inode_of(file->inode);
    if (guest_io_left(io->data) == 0)
        return 0;
    MUTEX_GUARD(&node->contents.change_lock);
    if (io->append)
        io->offset = node->inode.attr.size;
    if (io->offset == INT64_MAX)
        return -EFBIG;
    guest_io_limit(io->data, (size_t)(INT64_MAX - io->offset));
    if ((node->contents.seals & SEALS_AGAINST_WRITES) ||
        !may_reach(node, io->offset + (int64_t)guest_io_left(io->data)))
        return -EPERM;

    int64_t count = store_of(node)->write(node, io->data, io->offset);
    if (count > 0) {
        io->offset += count;
        node->inode.attr.size = MAX(node->inode.attr.size, io->offset);
        attr_modified(&node->inode);
    }
    return count;
}

static enum write_outlook tmp_outlook(struct file *file)
{
    const struct tmp_inode *node = tmp_inode_of(file->inode);
    const struct tmp_contents *contents = &node->contents;
    return contents->memory || contents->change_lock.owner ||
                   contents->seals & SEALS_AGAINST_CHANGES ||
                   node->inode.attr.size > GATHERED_OFFSET_MAX ||
                   !tmp_heap_takes(node, GATHERED_COUNT_MAX, LOAN_BYTES)
               ? WRITES_UNSURE
               : WRITES_KEPT;
}

static int set_size(struct tmp_inode *node, int64_t size)
{
    int err = store_of(node)->resize(node, size);
    if (err == 0)
        node->inode.attr.size = size;
    return err;
}

int tmp_resize(struct tmp_inode *node, int64_t size)
{
    MUTEX_GUARD(&node->contents.change_lock);
    if (!may_reach(node, size) ||
        (size < node->inode.attr.size && (node->contents.seals & LINUX_F_SEAL_SHRINK)))
        return -EPERM;
    return set_size(node, size);
}

static int punch(struct tmp_inode *node, int64_t offset, int64_t length)
{
    if (node->contents.seals & SEALS_AGAINST_WRITES)
        return -EPERM;
    return store_of(node)->punch(node, offset, length);
}

static int reserve(struct tmp_inode *node, int64_t offset, int64_t length, bool keep_size)
{
    if (!may_reach(node, offset + length))
        return -EPERM;
    int err = store_of(node)->reserve(node, offset, length);
    if (err < 0 || keep_size || offset + length <= node->inode.attr.size)
        return err;
    return set_size(node, offset + length);
}

static int tmp_allocate(UNUSED struct task *task, struct file *file, int mode, int64_t offset,
                        int64_t length)
{
    struct tmp_inode *node = tmp_inode_of(file->inode);
    if (mode & ~(LINUX_FALLOC_FL_KEEP_SIZE | LINUX_FALLOC_FL_PUNCH_HOLE))
        return -EOPNOTSUPP;
    if (length > INT64_MAX - offset)
        return -EFBIG;
    MUTEX_GUARD(&node->contents.change_lock);
    int err = mode & LINUX_FALLOC_FL_PUNCH_HOLE
                  ? punch(node, offset, length)
                  : reserve(node, offset, length, mode & LINUX_FALLOC_FL_KEEP_SIZE);
    if (err == 0)
        attr_modified(&node->inode);
    return err;
}

static int64_t tmp_seek(struct task *task, struct file *file, int64_t offset, int whence)
{
    if (whence != LINUX_SEEK_DATA && whence != LINUX_SEEK_HOLE)
        return file_seek(task, file, offset, whence);
    struct tmp_inode *node = tmp_inode_of(file->inode);
    int64_t size = node->inode.attr.size;
    if (offset < 0 || offset >= size)
        return -ENXIO;
    int64_t found = store_of(node)->find(node, offset, whence == LINUX_SEEK_DATA);
    if (found < size)
        return found;
    return whence == LINUX_SEEK_DATA ? -ENXIO : size;
}

static int add_seals(struct tmp_inode *node, uint32_t seals)
{
    struct tmp_contents *contents = &node->contents;
    if (seals & ~SEALS_KNOWN)
        return -EINVAL;
    MUTEX_GUARD(&contents->change_lock);
    if (contents->seals & LINUX_F_SEAL_SEAL)
        return -EPERM;
    if ((seals & ~contents->seals & LINUX_F_SEAL_WRITE) && contents->writable_maps)
        return -EBUSY;
    /* What is sealed as executable must never be writable. */
    if ((seals & LINUX_F_SEAL_EXEC) && (node->inode.attr.mode & 0111))
        seals |= SEALS_AGAINST_CHANGES;
    contents->seals |= seals;
    return 0;
}

static int64_t tmp_fcntl(UNUSED struct task *task, struct file *file, int command,
                         uint64_t argument)
{
    struct tmp_inode *node = tmp_inode_of(file->inode);
    if (command == LINUX_F_GET_SEALS)
        return node->contents.seals;
    if (command != LINUX_F_ADD_SEALS)
        return -EINVAL;
    return file_writable(file) ? add_seals(node, (uint32_t)argument) : -EPERM;
}

static int tmp_map(UNUSED struct task *task, struct file *file, struct file_mapping *mapping)
{
    struct tmp_inode *node = tmp_inode_of(file->inode);
    if (node->contents.seals & SEALS_AGAINST_WRITES) {
        if (mapping->writes)
            return -EPERM;
        mapping->may_write = false;
    }
    attr_file_accessed(file);
    /* Stores through the mapping are not seen here, so it counts as one. */
    if (mapping->writes)
        attr_modified(&node->inode);
    return tmp_memory_get(node, mapping->may_write, &mapping->host);
}

static void tmp_mapped(struct file *file, int change, bool may_write)
{
    if (may_write)
        tmp_inode_of(file->inode)->contents.writable_maps += (unsigned)change;
}

static int tmp_sync(UNUSED struct task *task, UNUSED struct file *file, UNUSED bool data_only)
{
    return 0;
}

static void tmp_file_release(struct file *file)
{
    struct tmp_inode *node = tmp_inode_of(file->inode);
    if (--node->contents.opens == 0 && node->contents.memory)
        tmp_memory_idle(node);
    mem_free(file);
}

static const struct file_ops tmp_file_ops = {
    .read = tmp_read,
    .write = tmp_write,
    .outlook = tmp_outlook,
    .seek = tmp_seek,
    .fcntl = tmp_fcntl,
    .map = tmp_map,
    .mapped = tmp_mapped,
    .sync = tmp_sync,
    .allocate = tmp_allocate,
    .release = tmp_file_release,
};

/* A listing leaves out what is added after it began, so that one which adds or renames as it goes
 * comes to an end. */
struct tmp_dir {
    struct file file;
    int64_t end;
};

static int tmp_readdir(UNUSED struct task *task, struct file *file, int64_t position,
                       struct dir_sink *sink)
{
    struct tmp_dir *dir = container_of(file, struct tmp_dir, file);
    const struct name_table *names = &tmp_inode_of(file->inode)->names;
    if (position == DIR_FIRST_POSITION || dir->end == 0)
        dir->end = names->next_position;
    names_list(names, DIR_FIRST_POSITION, position, dir->end, sink);
    attr_file_accessed(file);
    return 0;
}

static const struct file_ops tmp_dir_ops = {
    .seek = file_seek,
    .readdir = tmp_readdir,
    .sync = tmp_sync,
    .release = file_free,
};

int tmp_open(UNUSED struct task *task, struct inode *inode, uint32_t flags, struct file **out)
{
    bool is_dir = inode_is_directory(inode);
    if (!is_dir && !inode_is_regular(inode))
        return -ENXIO;
    struct file *file = mem_zalloc(is_dir ? sizeof(struct tmp_dir) : sizeof(*file));
    if (!file)
        return -ENOMEM;
    file_init(file, is_dir ? &tmp_dir_ops : &tmp_file_ops, inode, flags);
    if (!is_dir && tmp_inode_of(inode)->contents.opens++ == 0)
        tmp_memory_busy(tmp_inode_of(inode));
    *out = file;
    return 0;
}
