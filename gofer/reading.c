/* Requests that look at a tree and open its files. */
#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "gofer/serve.h"

#define LIST_CHUNK_BYTES (16 * KIB)

static_assert(GOFER_OPEN_MANY_MAX <= HOST_MESSAGE_FDS_MAX, "a reply must hold the descriptors");

/* Adds the node, with its target if it is a link. */
static int describe(struct call *call, const struct node *node)
{
    char target[PATH_MAX];
    int64_t length = 0;
    if (S_ISLNK(node->attr.mode))
        length = host_call(SYS_readlinkat, node->fd, "", target, sizeof(target) - 1);
    if (length < 0)
        return (int)length;
    target[length] = '\0';
    return reply_add_node(call, node, target) ? 0 : -ENAMETOOLONG;
}

int64_t serve_stat(struct call *call)
{
    return describe(call, &call->node);
}

static int walk_last(struct call *call, const char *name)
{
    AUTO(node) struct node last = {0};
    int err = node_peek(&call->node, name, &last);
    if (err == 0 && S_ISLNK(last.attr.mode))
        err = node_child(&call->node, name, &last);
    if (err == 0 && call->request->flags & GOFER_AND_OPEN && S_ISREG(last.attr.mode) &&
        last.attr.flags == call->node.attr.flags) {
        AUTO(node) struct node opened = {0};
        if (reply_add_fd(call, node_open_peeked(&call->node, name, &last, &opened)) == 0)
            return describe(call, &opened);
    }
    return err < 0 ? err : describe(call, &last);
}

int64_t serve_walk(struct call *call)
{
    struct node *node = &call->node;
    uint32_t speed = node->attr.flags & GOFER_ATTR_SLOW;
    for (const char *rest = call->name;;) {
        char name[NAME_MAX + 1];
        int err = path_take_name(&rest, name);
        if (err == 0 && !*rest)
            return walk_last(call, name);
        if (err == 0)
            err = node_descend(node, name);
        if (err == 0)
            err = describe(call, node);
        /* The sentry goes on into a slow filesystem by a channel that stalls nobody. */
        if (err < 0 || !S_ISDIR(node->attr.mode) || (node->attr.flags & GOFER_ATTR_SLOW) != speed)
            return err;
    }
}

/* False if the reply is full. */
static bool list_entry(struct call *call, const struct dirent64 *entry)
{
    const char *name = entry->d_name;
    if (!name_is_valid(name))
        return true;
    uint32_t wanted = GOFER_WITH_ATTRS | (entry->d_type == DT_DIR ? GOFER_WITH_DIRECTORY_ATTRS : 0);
    if (call->request->flags & wanted || entry->d_type == DT_UNKNOWN) {
        AUTO(node) struct node child = {0};
        int err = node_peek(&call->node, name, &child);
        if (err == 0 || err == -ENOENT)
            return err < 0 || reply_add_node(call, &child, name);
    }
    uint32_t type = DTTOIF(entry->d_type);
    return !node_shows_entry(&call->node, name, entry->d_ino, type) ||
           reply_add_entry(call, entry->d_ino, type, name);
}

int64_t serve_list(struct call *call)
{
    AUTO(fd) int dir = node_open_directory(&call->node);
    if (dir < 0)
        return dir;
    int64_t cookie = call->request->offset;
    int64_t length = cookie ? host_call(SYS_lseek, dir, cookie, SEEK_SET) : 0;
    while (length >= 0) {
        UNZEROED _Alignas(struct dirent64) char chunk[LIST_CHUNK_BYTES];
        length = host_call(SYS_getdents64, dir, chunk, sizeof(chunk));
        if (length == 0) {
            call->reply->offset = -1;
            break;
        }
        for (int64_t at = 0; at < length;) {
            const struct dirent64 *entry = (const struct dirent64 *)(chunk + at);
            if (!list_entry(call, entry))
                return 0;
            call->reply->offset = entry->d_off;
            at += entry->d_reclen;
        }
    }
    return length;
}

int64_t serve_open(struct call *call)
{
    uint32_t access = call->request->mode;
    if (access != O_RDONLY && access != O_WRONLY && access != O_RDWR)
        return -EPROTO;
    int err = reply_add_fd(call, node_open(&call->node, (int)access));
    return err < 0 ? err : describe(call, &call->node);
}

static bool add_bytes(struct call *call, const struct node *file, const char *name, int fd)
{
    /* Leaves room for the records of the files that follow. */
    const size_t reserved = GOFER_OPEN_MANY_MAX * 2 * (NAME_MAX + 1);
    UNZEROED char bytes[GOFER_SMALL_FILE_MAX + 1];
    size_t room;
    reply_space(call, &room);
    return (uint64_t)file->attr.size <= GOFER_SMALL_FILE_MAX &&
           room > reserved + (size_t)file->attr.size &&
           host_call(SYS_read, fd, bytes, sizeof(bytes)) == file->attr.size &&
           reply_add_file(call, file, name, bytes);
}

static void add_opened(struct call *call, const char *name)
{
    AUTO(node) struct node file = {0};
    AUTO(node) struct node seen = {0};
    if (node_peek(&call->node, name, &seen) < 0)
        return;
    AUTO(fd) int fd = node_open_peeked(&call->node, name, &seen, &file);
    if (fd < 0)
        return;
    if (call->request->flags & GOFER_AND_XATTRS && xattrs_are_absent(fd))
        file.attr.flags |= GOFER_ATTR_NO_XATTRS;
    if (call->request->flags & GOFER_AND_READ && add_bytes(call, &file, name, fd))
        return;
    if (reply_add_node(call, &file, name))
        reply_add_fd(call, fd_take(&fd));
}

static int for_each_name(struct call *call, void (*add)(struct call *call, const char *name))
{
    const char *end = call->data + call->data_length;
    if (call->data_length && end[-1] != '\0')
        return -EPROTO;
    size_t count = 0;
    for (const char *name = call->data; name < end; name += strlen(name) + 1) {
        if (count++ == GOFER_OPEN_MANY_MAX)
            return -EPROTO;
        add(call, name);
    }
    return 0;
}

int64_t serve_open_many(struct call *call)
{
    return for_each_name(call, add_opened);
}

static void add_status(struct call *call, const char *name)
{
    AUTO(node) struct node child = {0};
    int err = node_peek(&call->node, name, &child);
    if (err == 0)
        reply_add_node(call, &child, name);
    else if (err == -ENOENT)
        reply_add_entry(call, 0, 0, name);
}

int64_t serve_stat_many(struct call *call)
{
    return for_each_name(call, add_status);
}

int64_t serve_usage(struct call *call)
{
    struct statfs status = {0};
    int64_t err = host_call(SYS_fstatfs, call->node.fd, &status);
    if (err < 0)
        return err;
    struct gofer_usage usage = {
        .magic = (uint64_t)status.f_type,
        .blocks = status.f_blocks * (uint64_t)status.f_frsize / PAGE_BYTES,
        .free_blocks = status.f_bavail * (uint64_t)status.f_frsize / PAGE_BYTES,
        .files = status.f_files,
        .free_files = status.f_ffree,
    };
    reply_add_data(call, &usage, sizeof(usage));
    return 0;
}
