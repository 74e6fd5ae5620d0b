/* Names an inode to the gofer: by a path, or by a descriptor once no name leads to it. */
#include <string.h>

#include "sentry/fs/host/hostfs.h"

/* How many of a file's hard links are tried when the host has removed some. */
#define NAMES_TRIED_MAX 16

/* Spells the path backwards from the end of `room`. */
static int spell_path(const struct host_inode *inode, char room[GOFER_PATH_MAX], const char **path)
{
    char *end = room + GOFER_PATH_MAX - 1;
    char *at = end;
    *end = '\0';
    for (const struct host_inode *root = hostfs_of(inode)->root; inode != root;) {
        const struct host_name *name = host_first_name(inode);
        if (!name)
            return -ESTALE;
        size_t length = strlen(name->text);
        if (length >= (size_t)(at - room))
            return -ENAMETOOLONG;
        if (at != end)
            *--at = '/';
        at -= length;
        memcpy(at, name->text, length);
        inode = name->dir;
    }
    *path = at;
    return 0;
}

static int64_t ask_once(struct host_inode *inode, const struct host_inode *other_dir,
                        struct gofer_query *query, struct gofer_answer *answer,
                        struct gofer_lane *lane)
{
    /* A request is copied before it can block. */
    static char path[GOFER_PATH_MAX];
    static char other_path[GOFER_PATH_MAX];
    query->texts[GOFER_PATH] = NULL;
    int err = query->sent ? 0 : spell_path(inode, path, &query->texts[GOFER_PATH]);
    if (err == 0 && other_dir)
        err = spell_path(other_dir, other_path, &query->texts[GOFER_OTHER_PATH]);
    if (err < 0)
        return err;
    return lane ? gofer_ask_slowly(lane, query, answer) : gofer_ask(query, answer);
}

/* Sends the first name to the back, and says whether another is worth trying. */
static bool doubt_first_name(struct host_inode *inode)
{
    struct host_name *name = host_first_name(inode);
    if (!name)
        return false;
    host_name_expire(name->dir, name->text);
    list_remove(&name->link);
    list_append(&inode->names, &name->link);
    return host_first_name(inode) != name;
}

static int64_t ask_by_any_name(struct host_inode *inode, const struct host_inode *other_dir,
                               struct gofer_query *query, struct gofer_answer *answer,
                               struct gofer_lane *lane)
{
    int64_t result = ask_once(inode, other_dir, query, answer, lane);
    for (int tried = 1; result == -ESTALE && doubt_first_name(inode) && tried < NAMES_TRIED_MAX;
         tried++)
        result = ask_once(inode, other_dir, query, answer, lane);
    bool is_out_of_reach = result == -ESTALE || (result == -EACCES && !other_dir);
    if (!is_out_of_reach || !hostfs_of(inode)->writable || !host_any_descriptor(inode))
        return result;

    AUTO(host_fd) struct host_fd *descriptor = host_fd_get(host_any_descriptor(inode));
    query->sent = descriptor;
    result = ask_once(inode, other_dir, query, answer, lane);
    query->sent = NULL;
    return result;
}

/* A walk that came by a cached name wants whichever directory has that name now. One that starts
 * from a descriptor or the working directory wants no other. */
static bool was_reached_by_name(const struct host_inode *dir)
{
    const struct host_name *name = host_first_name(dir);
    return name && name->valid_until_ns + HOST_VALID_NS > cache_now_ns();
}

int64_t host_ask(struct host_inode *inode, struct host_inode *other_dir, struct gofer_query *query,
                 struct gofer_answer *answer)
{
    static struct gofer_lane flush_lane;
    struct hostfs *fs = hostfs_of(inode);
    uint32_t op = query->request.op;
    query->request.tree = fs->tree;
    if (inode != fs->root && !(op == GOFER_WALK && was_reached_by_name(inode)))
        query->request.expected = inode->id;

    /* Paths are spelled and answers taken in under the lock, so both follow the host's order. */
    struct gofer_lane *lane = host_is_slow(inode) || query->enters_slow_mount ? &fs->lane : NULL;
    if (op == GOFER_SYNC)
        lane = &flush_lane;
    AUTO(mutex) UNUSED struct mutex *guard = lane ? mutex_locked(&lane->lock) : NULL;

    int64_t result = ask_by_any_name(inode, other_dir, query, answer, lane);
    if (result != -ENFILE)
        return result;
    host_cool_all();
    return op == GOFER_CREATE ? result : ask_by_any_name(inode, other_dir, query, answer, lane);
}
