/* Reads the guest's nodes and the host's files. */
#include "cli/review/nodes.h"

#include <fcntl.h>
#include <limits.h>
#include <openssl/evp.h>
#include <string.h>
#include <unistd.h>

#include "base/host.h"

#define CHUNK_BYTES (128 * KIB)

DEFINE_AUTO(digester, EVP_MD_CTX, EVP_MD_CTX_free)

bool versions_equal(const struct version *a, const struct version *b)
{
    return a->mode == b->mode && memcmp(a->digest, b->digest, DIGEST_BYTES) == 0;
}

struct version version_of_bytes(uint32_t mode, const void *bytes, size_t length)
{
    struct version version = {.mode = mode};
    if (!EVP_Digest(bytes, length, version.digest, NULL, EVP_sha256(), NULL))
        FAIL("cannot compute SHA-256; check the host's OpenSSL configuration");
    return version;
}

int write_fully(int fd, const void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        int64_t count = host_call(SYS_write, fd, (const char *)bytes + done, length - done);
        if (count < 0)
            return (int)count;
        done += (size_t)count;
    }
    return 0;
}

static char chunk[CHUNK_BYTES];

/* Returns how many of the `left` bytes are now in `chunk`. */
static int64_t read_chunk(int fd, uint64_t left)
{
    size_t wanted = MIN(left, sizeof(chunk));
    int64_t length = host_call(SYS_read, fd, chunk, wanted);
    if (length != 0)
        return length;
    memset(chunk, 0, wanted);
    return (int64_t)wanted;
}

int digest_file(int fd, uint64_t size, int copy, uint8_t *digest)
{
    AUTO(digester) EVP_MD_CTX *digester = EVP_MD_CTX_new();
    if (!digester || !EVP_DigestInit_ex(digester, EVP_sha256(), NULL))
        return -ENOMEM;
    while (size) {
        int64_t length = read_chunk(fd, size);
        int err = length < 0 ? (int)length
                  : copy < 0 ? 0
                             : write_fully(copy, chunk, (size_t)length);
        if (err < 0)
            return err;
        if (!EVP_DigestUpdate(digester, chunk, (size_t)length))
            return -ENOMEM;
        size -= (uint64_t)length;
    }
    return EVP_DigestFinal_ex(digester, digest, NULL) ? 0 : -ENOMEM;
}

int read_file(int fd, uint64_t size, struct buffer *out)
{
    buffer_append(out, "", 0);
    while (size && !out->failed) {
        int64_t length = read_chunk(fd, size);
        if (length < 0)
            return (int)length;
        buffer_append(out, chunk, (size_t)length);
        size -= (uint64_t)length;
    }
    return out->failed ? -ENOMEM : 0;
}

bool is_plain_name(const char *name)
{
    return *name && !strchr(name, '/') && strcmp(name, ".") != 0 && strcmp(name, "..") != 0 &&
           strlen(name) <= NAME_MAX;
}

const char *path_join(const char *directory, const char *name)
{
    return text_format("%s%s%s", directory, *directory ? "/" : "", name);
}

int64_t time_ns(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * NS_PER_SEC + (uint64_t)time.tv_nsec);
}

static int compare_name(const void *name, const void *node)
{
    return strcmp(name, ((const struct guest_node *)node)->name);
}

const struct guest_node *node_child(const struct guest_node *directory, const char *name)
{
    if (!directory || !directory->child_count)
        return NULL;
    return bsearch(name, directory->children, directory->child_count, sizeof(*directory),
                   compare_name);
}

const struct guest_node *node_at(const struct guest_node *top, const char *path)
{
    static const struct guest_node removed = {.name = ""};
    struct strings names = *path ? text_split(path, '/') : (struct strings){0};
    const struct guest_node *node = top;
    for (size_t i = 0; node && i < names.count; i++) {
        const struct guest_node *child = node_child(node, names.items[i]);
        if (!child && (!S_ISDIR(node->mode) || !node->uses_host))
            return &removed;
        node = child;
    }
    return node;
}

int node_read(const struct guest_node *node, struct buffer *out)
{
    AUTO(fd) int fd = source_open_data(node);
    return fd < 0 ? fd : read_file(fd, node->size, out);
}

static int open_directory(int parent, const char *name, uint32_t create)
{
    int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    int fd = (int)host_call(SYS_openat, parent, name, flags);
    if (fd != -ENOENT || !create)
        return fd;
    int err = (int)host_call(SYS_mkdirat, parent, name, create);
    fd = err < 0 ? err : (int)host_call(SYS_openat, parent, name, flags);
    struct stat above;
    if (fd >= 0 && geteuid() == 0 && fstat(parent, &above) == 0)
        IGNORE(fchown(fd, above.st_uid, above.st_gid));
    return fd;
}

int host_open_parent(int top, const char *path, uint32_t create)
{
    AUTO(fd) int fd = open_directory(top, ".", 0);
    for (const char *slash; fd >= 0 && (slash = strchr(path, '/')); path = slash + 1) {
        char name[NAME_MAX + 2] = "";
        memcpy(name, path, MIN((size_t)(slash - path), sizeof(name) - 1));
        AUTO(fd) int parent = fd;
        fd = is_plain_name(name) ? open_directory(parent, name, create) : -EINVAL;
    }
    return is_plain_name(path) ? fd_take(&fd) : -EINVAL;
}

int host_stat(int top, const char *path, struct stat *status)
{
    *status = (struct stat){0};
    AUTO(fd) int parent = host_open_parent(top, path, 0);
    if (parent < 0)
        return parent == -ENOTDIR ? -ENOENT : parent;
    return fstatat(parent, basename(path), status, AT_SYMLINK_NOFOLLOW) < 0 ? -errno : 0;
}

int host_open_file(int top, const char *path, struct stat *status)
{
    AUTO(fd) int parent = host_open_parent(top, path, 0);
    int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    AUTO(fd)
    int fd = parent < 0 ? parent : (int)host_call(SYS_openat, parent, basename(path), flags);
    if (fd < 0)
        return fd;
    return fstat(fd, status) == 0 && S_ISREG(status->st_mode) ? fd_take(&fd) : -EINVAL;
}

int host_read(int top, const char *path, uint64_t limit, struct buffer *out)
{
    struct stat status = {0};
    AUTO(fd) int fd = host_open_file(top, path, &status);
    if (fd >= 0)
        return (uint64_t)status.st_size > limit ? -EFBIG : read_file(fd, status.st_size, out);
    if (fd != -ELOOP)
        return fd;
    AUTO(fd) int parent = host_open_parent(top, path, 0);
    int64_t length = host_call(SYS_readlinkat, parent, basename(path), chunk, sizeof(chunk));
    if (length < 0)
        return (int)length;
    buffer_append(out, chunk, (size_t)length);
    return out->failed ? -ENOMEM : 0;
}
