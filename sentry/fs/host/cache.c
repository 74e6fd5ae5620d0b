/* The cache of host inodes and names, and of the descriptors and listings that they keep. */
#include <string.h>

#include "base/alloc.h"
#include "sentry/config.h"
#include "sentry/fs/host/hostfs.h"

/* How many the cache keeps beyond those in use. */
#define RECENT_INODES_MAX 16384
#define ABSENT_NAMES_MAX 4096

/* What the host shows for an owner that the gofer's user namespace does not map. */
#define UNMAPPED_ID 65534
/* Inode numbers from a second host filesystem in a tree carry its device from this bit up. */
#define DEVICE_SHIFT 44

/* The oldest comes first. */
struct aging_list {
    struct list items;
    size_t count;
};

static struct aging_list recent = {.items = LIST_INITIALIZER(recent.items)};
static struct aging_list warm = {.items = LIST_INITIALIZER(warm.items)};
static struct aging_list absent = {.items = LIST_INITIALIZER(absent.items)};
static struct hash_table names;

/* Both return whether the link was in the list. */
static bool aging_remove(struct aging_list *list, struct list *link)
{
    bool was_in = !list_empty(link);
    list_remove(link);
    list->count -= was_in;
    return was_in;
}

static bool aging_renew(struct aging_list *list, struct list *link)
{
    bool was_in = aging_remove(list, link);
    list_append(&list->items, link);
    list->count++;
    return was_in;
}

void host_keep_warm(struct host_inode *inode)
{
    aging_renew(&warm, &inode->warm);
}

void host_keep_reader(struct host_inode *inode, int fd)
{
    if (inode->reader)
        host_close(fd);
    else
        inode->reader = host_fd_new(fd);
    host_keep_warm(inode);
}

void host_cool(struct host_inode *inode)
{
    aging_remove(&warm, &inode->warm);
    if (inode->reader)
        host_fd_put(TAKE(inode->reader));
    mem_free(TAKE(inode->bytes));
    if (inode->listing)
        host_listing_put(TAKE(inode->listing));
}

static void cool_down_to(size_t count)
{
    while (warm.count > count)
        host_cool(container_of(warm.items.next, struct host_inode, warm));
}

void hostfs_expire(void)
{
    cache_advance(HOST_VALID_NS);
}

void host_cool_all(void)
{
    cool_down_to(0);
}

static uint64_t hash_name(const struct host_inode *dir, const char *text)
{
    return hash_bytes(text, strlen(text), (uintptr_t)dir);
}

struct host_name *host_name_find(const struct host_inode *dir, const char *text)
{
    hash_for_each_match (name, &names, hash_name(dir, text), struct host_name, by_name)
        if (name->dir == dir && strcmp(name->text, text) == 0)
            return name;
    return NULL;
}

static void name_unlink(struct host_name *name)
{
    if (name->inode)
        list_remove(&name->link);
    else
        aging_remove(&absent, &name->link);
}

/* Returns the name's reference to its directory. */
static struct host_inode *name_free(struct host_name *name)
{
    struct host_inode *dir = name->dir;
    if (name->inode)
        dir->complete_until_ns = 0;
    name_unlink(name);
    hash_remove(&names, &name->by_name);
    mem_free(name);
    return dir;
}

static struct host_name *name_new(struct host_inode *dir, const char *text)
{
    size_t size = strlen(text) + 1;
    struct host_name *name = mem_alloc(sizeof(*name) + size);
    if (!name)
        return NULL;
    *name = (struct host_name){.dir = host_inode_of(inode_get(&dir->inode))};
    memcpy(name->text, text, size);
    list_init(&name->link);
    hash_insert(&names, &name->by_name, hash_name(dir, text));
    return name;
}

/* A bind mount on the host, or moves that we have not seen yet, can put a directory in itself. */
static bool is_within(const struct host_inode *dir, const struct host_inode *ancestor)
{
    while (dir != ancestor && host_first_name(dir))
        dir = host_first_name(dir)->dir;
    return dir == ancestor;
}

int host_name_set(struct host_inode *dir, const char *text, struct host_inode *inode,
                  int64_t as_of_ns)
{
    struct host_name *name = host_name_find(dir, text);
    bool moves_directory =
        inode && inode_is_directory(&inode->inode) && !(name && name->inode == inode);
    if (moves_directory && (inode == hostfs_of(dir)->root || is_within(dir, inode)))
        return -ELOOP;
    if (!name)
        name = name_new(dir, text);
    if (!name) {
        dir->complete_until_ns = 0;
        return -ENOMEM;
    }
    if (moves_directory && host_first_name(inode))
        inode_put(&name_free(host_first_name(inode))->inode);

    name_unlink(name);
    name->inode = inode;
    dir->holds_slow_mount |= inode && host_is_slow(inode);
    name->valid_until_ns = as_of_ns + HOST_VALID_NS;
    if (inode)
        list_prepend(&inode->names, &name->link);
    else
        aging_renew(&absent, &name->link);
    return 0;
}

void host_name_expire(struct host_inode *dir, const char *text)
{
    struct host_name *name = host_name_find(dir, text);
    if (name)
        name->valid_until_ns = 0;
    dir->complete_until_ns = 0;
    if (dir->listing)
        dir->listing->valid_until_ns = 0;
}

static uint64_t hash_id(struct gofer_id id)
{
    return hash_bytes(&id, sizeof(id), 0);
}

static void unhash(struct host_inode *inode)
{
    if (inode->is_hashed)
        hash_remove(&hostfs_of(inode)->inodes, &inode->by_id);
    inode->is_hashed = false;
}

uint64_t host_guest_ino(const struct hostfs *fs, struct gofer_id id)
{
    return !fs->root || id.dev == fs->root->id.dev ? id.ino : id.ino ^ id.dev << DEVICE_SHIFT;
}

/* The files of the user who runs the sandbox belong to the guest's user, whoever that is. System
 * trees keep their owners, also when the user is root. */
static uint32_t guest_owner(uint32_t owner, uint32_t host_user, uint32_t guest_user, uint32_t flags)
{
    if (sandbox_config()->keeps_owners)
        return owner;
    if (owner == host_user && !(flags & GOFER_ATTR_SYSTEM))
        return guest_user;
    return owner == UNMAPPED_ID ? 0 : owner;
}

struct inode_attr host_guest_attr(const struct hostfs *fs, const struct gofer_attr *attr)
{
    const struct sandbox_config *config = sandbox_config();
    return (struct inode_attr){
        .ino = host_guest_ino(fs, attr->id),
        .mode = attr->mode,
        .nlink = attr->nlink,
        .uid = guest_owner(attr->uid, config->host_uid, config->uid, attr->flags),
        .gid = guest_owner(attr->gid, config->host_gid, config->gid, attr->flags),
        .rdev = attr->rdev,
        .size = attr->size,
        .blocks = attr->blocks,
        .atime = attr->atime,
        .mtime = attr->mtime,
        .ctime = attr->ctime,
    };
}

static void update(struct host_inode *inode, const struct gofer_attr *attr, int64_t as_of_ns)
{
    /* A listing can be older than what is known of one of its files. */
    if (as_of_ns + HOST_VALID_NS < inode->inode.attr_valid_until_ns)
        return;
    inode->flags = attr->flags;
    inode->inode.attr_valid_until_ns = as_of_ns + HOST_VALID_NS;
    inode->inode.attr = host_guest_attr(hostfs_of(inode), attr);
}

/* Forgets an inode whose number the host has given to another file. */
static struct host_inode *find(struct hostfs *fs, const struct gofer_attr *attr)
{
    hash_for_each_match (inode, &fs->inodes, hash_id(attr->id), struct host_inode, by_id) {
        if (inode->id.ino != attr->id.ino || inode->id.dev != attr->id.dev)
            continue;
        if (inode->birth == attr->birth && inode_type(&inode->inode) == (attr->mode & LINUX_S_IFMT))
            return inode;
        unhash(inode);
        break;
    }
    return NULL;
}

struct host_inode *host_intern(struct hostfs *fs, const struct gofer_attr *attr, int64_t as_of_ns)
{
    struct host_inode *inode = find(fs, attr);
    if (inode) {
        if (!aging_renew(&recent, &inode->recent))
            inode_get(&inode->inode);
    } else {
        inode = MEM_NEW(struct host_inode);
        if (!inode)
            return NULL;
        inode_init(&inode->inode, &fs->fs, &host_inode_ops);
        inode->inode.attr_valid_until_ns = 0;
        inode->id = attr->id;
        inode->birth = attr->birth;
        list_init(&inode->names);
        list_init(&inode->recent);
        list_init(&inode->warm);
        list_init(&inode->files);
        hash_insert(&fs->inodes, &inode->by_id, hash_id(attr->id));
        inode->is_hashed = true;
        aging_renew(&recent, &inode->recent);
    }
    /* Without a time of birth, a new link can pass for an old one. */
    if (inode->target && !inode->birth)
        mem_free(TAKE(inode->target));
    update(inode, attr, as_of_ns);
    return inode;
}

int host_intern_child(struct host_inode *dir, const char *name, const struct gofer_attr *attr,
                      int64_t as_of_ns, struct host_inode **out)
{
    *out = host_intern(hostfs_of(dir), attr, as_of_ns);
    return *out ? host_name_set(dir, name, *out, as_of_ns) : -ENOMEM;
}

void host_absorb(struct hostfs *fs, const struct gofer_answer *answer)
{
    for (const struct gofer_record *record = NULL; gofer_answer_next(answer, &record);) {
        const struct gofer_attr *attr = gofer_record_attr(record);
        struct host_inode *inode = find(fs, attr);
        if (inode)
            update(inode, attr, answer->as_of_ns);
    }
}

void host_inode_forget(struct host_inode *inode)
{
    unhash(inode);
    host_cool(inode);
    if (aging_remove(&recent, &inode->recent))
        inode_put(&inode->inode);
}

/* Freeing an inode can free its directory, and so on up. A loop does that, since a guest can make
 * a tree deeper than a stack. The inodes wait in `doomed` by their `recent` links. */
void host_inode_release(struct inode *base)
{
    static struct list doomed = LIST_INITIALIZER(doomed);
    static bool is_freeing;
    list_append(&doomed, &host_inode_of(base)->recent);
    if (is_freeing)
        return;
    is_freeing = true;
    while (!list_empty(&doomed)) {
        struct host_inode *inode = container_of(doomed.next, struct host_inode, recent);
        list_remove(&inode->recent);
        unhash(inode);
        host_cool(inode);
        while (host_first_name(inode))
            inode_put(&name_free(host_first_name(inode))->inode);
        if (inode->created)
            host_fd_put(inode->created);
        buffer_cleanup(&inode->used_names);
        mem_free(inode->target);
        mem_free(inode);
    }
    is_freeing = false;
}

void host_cache_trim(void)
{
    cool_down_to(gofer_spare_descriptors());
    while (absent.count > ABSENT_NAMES_MAX)
        inode_put(&name_free(container_of(absent.items.next, struct host_name, link))->inode);
    while (recent.count > RECENT_INODES_MAX) {
        struct host_inode *oldest = container_of(recent.items.next, struct host_inode, recent);
        aging_remove(&recent, &oldest->recent);
        inode_put(&oldest->inode);
    }
}
