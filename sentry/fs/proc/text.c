/* The text files of /proc and /sys. A read at offset 0 makes the whole text, and later reads go on
 * in that copy, so a reader never sees a torn line. */
#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "sentry/fs/proc/node.h"

#define WRITE_BYTES_MAX 4095
#define BLANKS " \t\n"

struct text_file {
    struct file file;
    struct buffer text;
    bool has_text;
};

static int64_t text_read(struct task *task, struct file *file, struct file_io *io)
{
    struct text_file *self = container_of(file, struct text_file, file);
    if (io->offset == 0 || !self->has_text) {
        struct buffer fresh = {0}; /* apart, as another reader may come while this one blocks */
        int err = proc_show(task, proc_node_of(file->inode), &fresh);
        buffer_cleanup(err < 0 ? &fresh : &self->text);
        if (err < 0)
            return err;
        self->text = fresh;
        self->has_text = true;
    }
    if ((uint64_t)io->offset >= self->text.length)
        return 0;
    int64_t count = guest_io_put(io->data, self->text.data + io->offset,
                                 self->text.length - (size_t)io->offset);
    io->offset += MAX(count, 0);
    return count;
}

static int64_t text_write(struct task *task, struct file *file, struct file_io *io)
{
    const struct proc_node *node = proc_node_of(file->inode);
    char text[WRITE_BYTES_MAX + 1];
    size_t length = guest_io_left(io->data);
    if (length == 0 || length > WRITE_BYTES_MAX)
        return length ? -EINVAL : 0;
    text[length] = '\0';

    AUTO(proc_request) struct proc_request request = {0};
    int err = guest_io_copy_in(io->data, text, length);
    if (err == 0)
        err = proc_request_init(&request, task, node);
    if (err == 0)
        err = node->entry->store(&request, text);
    return err < 0 ? err : (int64_t)length;
}

int64_t proc_seek(struct task *task, struct file *file, int64_t offset, int whence)
{
    return whence == LINUX_SEEK_SET || whence == LINUX_SEEK_CUR
               ? file_seek(task, file, offset, whence)
               : -EINVAL;
}

static int64_t text_ioctl(struct task *task, struct file *file, uint32_t command,
                          guest_addr argument)
{
    const struct proc_node *node = proc_node_of(file->inode);
    AUTO(proc_request) struct proc_request request = {0};
    int err = node->entry->ioctl ? proc_request_checked(&request, task, node) : -ENOTTY;
    return err < 0 ? err : node->entry->ioctl(&request, command, argument);
}

static uint32_t text_poll(UNUSED struct file *file, UNUSED struct poll_table *table)
{
    return LINUX_POLL_READABLE | LINUX_POLL_WRITABLE;
}

static void text_release(struct file *file)
{
    struct text_file *self = container_of(file, struct text_file, file);
    buffer_cleanup(&self->text);
    mem_free(self);
}

#define COMMON_OPS                                                                                 \
    .read = text_read, .write = text_write, .seek = proc_seek, .ioctl = text_ioctl,                \
    .release = text_release

int proc_text_open(struct inode *inode, uint32_t flags, struct file **out)
{
    static const struct file_ops plain_ops = {COMMON_OPS};
    static const struct file_ops pollable_ops = {COMMON_OPS, .poll = text_poll};
    const struct proc_node *node = proc_node_of(inode);
    bool pollable = !node->process || node->entry->pollable;
    struct text_file *self = MEM_NEW(struct text_file);
    if (!self)
        return -ENOMEM;
    file_init(&self->file, pollable ? &pollable_ops : &plain_ops, inode, flags);
    *out = &self->file;
    return 0;
}

int proc_parse_integer(const char **text, int64_t *value)
{
    const char *at = *text + strspn(*text, BLANKS);
    bool negative = *at == '-';
    at += negative;
    size_t digits = strspn(at, "0123456789");
    if (!digits || (at[digits] && !strchr(BLANKS, at[digits])))
        return -EINVAL;
    for (*value = 0; digits; digits--, at++)
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, negative ? '0' - *at : *at - '0', value))
            return -EINVAL;
    *text = at + strspn(at, BLANKS);
    return 0;
}

int proc_parse_value(const char *text, int64_t min, int64_t max, int64_t *value)
{
    return proc_parse_integer(&text, value) < 0 || *text || *value < min || *value > max ? -EINVAL
                                                                                         : 0;
}

void proc_print_kib(struct buffer *out, const char *label, int width, uint64_t bytes)
{
    buffer_printf(out, "%s%*" PRIu64 " kB\n", label, width - (int)strlen(label), bytes / KIB);
}
