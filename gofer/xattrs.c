/* Extended attributes. Only the user's own namespace is served: the others hold capabilities,
 * access lists and security labels. */
#include <string.h>

#include "gofer/serve.h"

static bool is_served(const char *name)
{
    return strncmp(name, GOFER_XATTR_PREFIX, strlen(GOFER_XATTR_PREFIX)) == 0;
}

int64_t serve_get_xattr(struct call *call)
{
    int err = is_served(call->name) ? node_may_read(&call->node) : -EOPNOTSUPP;
    if (err < 0)
        return err;
    size_t room;
    void *value = reply_space(call, &room);
    int64_t length =
        host_call(SYS_getxattr, fd_path(call->node.fd).text, call->name, value, GOFER_DATA_MAX);
    call->reply_length = (size_t)MAX(length, 0);
    return MIN(length, 0);
}

/* Moves the served names to the front, and returns their length. */
static int64_t list_served(int fd, char names[GOFER_DATA_MAX])
{
    int64_t length = host_call(SYS_listxattr, fd_path(fd).text, names, GOFER_DATA_MAX), kept = 0;
    for (int64_t at = 0, size; at < length; at += size) {
        size = (int64_t)strlen(names + at) + 1;
        if (is_served(names + at)) {
            memmove(names + kept, names + at, (size_t)size);
            kept += size;
        }
    }
    return length < 0 ? length : kept;
}

bool xattrs_are_absent(int fd)
{
    UNZEROED char names[GOFER_DATA_MAX];
    return host_call(SYS_listxattr, fd_path(fd).text, NULL, 0) == 0 || list_served(fd, names) == 0;
}

int64_t serve_list_xattr(struct call *call)
{
    if (node_may_read(&call->node) < 0)
        return 0;
    size_t room;
    int64_t length = list_served(call->node.fd, reply_space(call, &room));
    call->reply_length = (size_t)MAX(length, 0);
    return MIN(length, 0);
}

int64_t serve_set_xattr(struct call *call)
{
    if (!is_served(call->name))
        return -EOPNOTSUPP;
    struct fd_path path = fd_path(call->node.fd);
    if (call->request->flags & GOFER_UNSET)
        return host_call(SYS_removexattr, path.text, call->name);
    return host_call(SYS_setxattr, path.text, call->name, call->data, call->data_length,
                     call->request->mode);
}
