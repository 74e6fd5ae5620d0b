/* Words requests as events. Paths are the host's. */
#include "gofer/audit.h"

#include <fcntl.h>
#include <pthread.h>

#include "base/buffer.h"
#include "base/trail.h"

static pthread_mutex_t trail_lock = PTHREAD_MUTEX_INITIALIZER;

static enum trail_kind kind_of(const struct call *call)
{
    const struct gofer_request *request = call->request;
    switch (request->op) {
    case GOFER_OPEN:
        return request->mode == O_RDONLY ? TRAIL_NOTHING : TRAIL_WRITE;
    case GOFER_CREATE: /* A file without a name counts once it is linked. */
        return *call->name ? TRAIL_CREATE : TRAIL_NOTHING;
    case GOFER_LINK:
        return TRAIL_LINK;
    case GOFER_REMOVE:
        return TRAIL_REMOVE;
    case GOFER_RENAME:
        return TRAIL_RENAME;
    case GOFER_SETATTR:
        return request->flags & GOFER_SET_SIZE ? TRAIL_WRITE : TRAIL_ATTRIBUTES;
    case GOFER_SET_XATTR:
        return TRAIL_ATTRIBUTES;
    default:
        return TRAIL_NOTHING;
    }
}

static void join(struct buffer *text, const struct host_tree *tree, const char *path,
                 const char *name)
{
    const char *parts[] = {tree->path + 1, path, name};
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        if (*parts[i])
            buffer_printf(text, "/%s", parts[i]);
    }
}

static int64_t record(const struct call *call, const struct host_tree *tree, enum trail_kind kind)
{
    const char *path = call->path;
    char place[PATH_MAX];
    if (call->sent_fd >= 0) {
        bool is_placed = tree->place && fd_place(call->sent_fd, place) >= 0;
        path = is_placed ? path_below(tree->place, place) : NULL;
    }
    bool takes_name = kind == TRAIL_CREATE || kind == TRAIL_REMOVE || kind == TRAIL_RENAME;
    AUTO(buffer) struct buffer first = {0};
    AUTO(buffer) struct buffer second = {0};
    join(&first, tree, path ? path : "", takes_name ? call->name : "");
    if (kind == TRAIL_LINK || kind == TRAIL_RENAME)
        join(&second, tree, call->other_path, call->other_name);
    else if (kind == TRAIL_CREATE)
        buffer_puts(&second, call->other_name);
    if (first.failed || second.failed)
        return -ENOMEM;

    struct trail_entry entry = {{.kind = kind, .value = (int32_t)call->request->mode},
                                {{first.data, first.length}, {second.data, second.length}}};
    pthread_mutex_lock(&trail_lock);
    int64_t result = trail_add_pending(&entry);
    pthread_mutex_unlock(&trail_lock);
    return result;
}

static enum trail_kind outcome_of(const struct call *call, enum trail_kind kind, int64_t result)
{
    /* Of several attributes, those before the one that failed have been set. */
    bool is_partial = call->request->op == GOFER_SETATTR && call->reply_length > 0 &&
                      __builtin_popcount(call->request->flags) > 1;
    if (result >= 0 || is_partial)
        return kind;
    if (result == -EROFS || result == -EBUSY)
        return TRAIL_READ_ONLY;
    return result == -EACCES || result == -EPERM ? TRAIL_FORBIDDEN : TRAIL_NOTHING;
}

int64_t audit_serve(struct call *call, int64_t (*serve)(struct call *call))
{
    enum trail_kind kind = trail_is_wanted() ? kind_of(call) : TRAIL_NOTHING;
    const struct host_tree *tree = tree_at(call->request->tree);
    if (kind == TRAIL_NOTHING || !tree)
        return serve(call);
    int64_t place = record(call, tree, kind);
    if (place < 0)
        return place;
    int64_t result = serve(call);
    trail_settle(place, outcome_of(call, kind, result));
    return result;
}
