/* The names of Unix sockets: inodes in the tree, and abstract ones, which are the sandbox's own. */
#include <stdio.h>
#include <string.h>

#include "sentry/net/unix.h"
#include "sentry/vfs/vfs.h"

#define PATH_OFFSET offsetof(struct linux_sockaddr_un, path)
#define AUTOBIND_NAMES (1U << 20)

static struct hash_table abstract_names;

/* Copies the address. A path gets a NUL, which the length then counts, as Linux reports it. */
static int normalize(const struct socket_address *address, struct socket_address *name)
{
    if (address->length <= PATH_OFFSET || address->length > sizeof(struct linux_sockaddr_un) ||
        address->family != LINUX_AF_UNIX)
        return -EINVAL;
    *name = (struct socket_address){.length = address->length};
    memcpy(name->bytes, address->bytes, address->length);
    if (name->un.path[0])
        name->length = PATH_OFFSET + strlen((const char *)name->bytes + PATH_OFFSET) + 1;
    return 0;
}

static uint64_t name_hash(const struct socket_address *name, int type)
{
    return hash_bytes(name->bytes, name->length, type);
}

static struct socket *find_abstract(const struct socket_address *name, int type)
{
    hash_for_each_match (other, &abstract_names, name_hash(name, type), struct unix_socket, node) {
        if (other->socket.type == type && other->name.length == name->length &&
            memcmp(other->name.bytes, name->bytes, name->length) == 0)
            return &other->socket;
    }
    return NULL;
}

static int bind_abstract(struct unix_socket *self, const struct socket_address *name)
{
    if (find_abstract(name, self->socket.type))
        return -EADDRINUSE;
    self->name = *name;
    self->owns_name = true;
    hash_insert(&abstract_names, &self->node, name_hash(name, self->socket.type));
    return 0;
}

static int bind_path(struct task *task, struct unix_socket *self, const struct socket_address *name)
{
    /* Having the name already keeps a second bind out while this one blocks. */
    struct socket_address unbound = self->name;
    self->name = *name;
    uint32_t mode = LINUX_S_IFSOCK | (self->socket.file.inode->attr.mode & 0777);
    int err = vfs_create(task, LINUX_AT_FDCWD, (const char *)name->bytes + PATH_OFFSET, mode, 0,
                         NULL, &self->path);
    if (err < 0) {
        self->name = unbound;
        return err == -EEXIST ? -EADDRINUSE : err;
    }
    self->owns_name = true;
    path_inode(&self->path)->bound_socket = self;
    return 0;
}

int unix_autobind(struct socket *socket)
{
    static uint32_t next;
    for (uint32_t tries = 0; !unix_is_bound(socket); tries++) {
        if (tries == AUTOBIND_NAMES)
            return -ENOSPC;
        struct socket_address name = {.length = PATH_OFFSET + 6, .un.family = LINUX_AF_UNIX};
        (void)snprintf(name.un.path + 1, 6, "%05x", next++ % AUTOBIND_NAMES);
        IGNORE(bind_abstract(unix_of(socket), &name));
    }
    return 0;
}

int unix_bind(struct task *task, struct socket *socket, const struct socket_address *address)
{
    if (address->length == PATH_OFFSET && address->family == LINUX_AF_UNIX)
        return unix_autobind(socket);
    struct socket_address name;
    if (normalize(address, &name) < 0 || unix_is_bound(socket))
        return -EINVAL;
    return name.un.path[0] ? bind_path(task, unix_of(socket), &name)
                           : bind_abstract(unix_of(socket), &name);
}

void unix_unbind(struct unix_socket *self)
{
    if (!self->owns_name)
        return;
    if (!self->path.dentry) {
        hash_remove(&abstract_names, &self->node);
        return;
    }
    struct inode *inode = path_inode(&self->path);
    if (inode->bound_socket == self)
        inode->bound_socket = NULL;
    path_cleanup(&self->path);
}

static int find_inode(struct task *task, const char *name, struct inode **out)
{
    AUTO(path) struct path path = {0};
    int err = vfs_resolve(task, LINUX_AT_FDCWD, name, 0, &path);
    if (err < 0)
        return err;
    *out = inode_get(path_inode(&path));
    return inode_permission(task, *out, MAY_WRITE);
}

int unix_find(struct task *task, const struct socket_address *address, int type,
              struct socket **out)
{
    struct socket_address name;
    if (normalize(address, &name) < 0)
        return -EINVAL;
    if (!name.un.path[0]) {
        *out = find_abstract(&name, type);
        return *out ? 0 : -ECONNREFUSED;
    }
    /* A bound socket holds its inode, so dropping ours cannot block once one is found. */
    AUTO(inode) struct inode *inode = NULL;
    int err = find_inode(task, (const char *)name.bytes + PATH_OFFSET, &inode);
    if (err < 0)
        return err;
    if (!inode->bound_socket)
        return -ECONNREFUSED;
    *out = &inode->bound_socket->socket;
    return (*out)->type == type ? 0 : -EPROTOTYPE;
}
