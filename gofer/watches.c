/* Changes made on the host. Each tree that is watched has an inotify descriptor. It stays here, so
 * that hidden names can be left out; the sentry gets an epoll descriptor that only says when to
 * ask. */
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/hash.h"
#include "gofer/serve.h"

#define EVENT_CHUNK_BYTES (32 * KIB)
#define WATCHED_EVENTS                                                                             \
    (IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE | IN_MOVE | IN_CREATE | IN_DELETE | IN_DELETE_SELF |   \
     IN_MOVE_SELF | IN_EXCL_UNLINK)

struct watched_file {
    struct hash_node link; /* its hash is its key; the host chooses the numbers */
    struct node node;      /* without a descriptor */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct hash_table watched_files;
static int queues[GOFER_TREES_MAX];
static bool has_queue[GOFER_TREES_MAX];

static uint64_t key_of(const struct call *call, int64_t number)
{
    return (uint64_t)call->request->tree << 32 | (uint32_t)number;
}

static struct watched_file *find_watched(const struct call *call, int64_t number)
{
    return hash_item(hash_match(&watched_files, NULL, key_of(call, number)),
                     offsetof(struct watched_file, link));
}

static void forget(struct watched_file *watched)
{
    hash_remove(&watched_files, &watched->link);
    mem_free(watched);
}

static int open_queue(struct call *call)
{
    AUTO(fd) int queue = (int)host_call(SYS_inotify_init1, IN_NONBLOCK);
    if (queue < 0)
        return queue;
    AUTO(fd) int bell = (int)host_call(SYS_epoll_create1, 0);
    struct epoll_event interest = {.events = EPOLLIN};
    int err =
        bell < 0 ? bell : (int)host_call(SYS_epoll_ctl, bell, EPOLL_CTL_ADD, queue, &interest);
    if (err < 0)
        return err;
    queues[call->request->tree] = fd_take(&queue);
    has_queue[call->request->tree] = true;
    return reply_add_fd(call, fd_take(&bell));
}

static int64_t add_watch(struct call *call)
{
    int err = node_may_read(&call->node);
    if (err == 0 && watched_files.count == GOFER_WATCHES_MAX)
        err = -ENOSPC;
    if (err == 0 && !has_queue[call->request->tree])
        err = open_queue(call);
    AUTO(mem) struct watched_file *watched = MEM_NEW(struct watched_file);
    if (err < 0 || !watched)
        return err < 0 ? err : -ENOMEM;

    int64_t number = host_call(SYS_inotify_add_watch, queues[call->request->tree],
                               fd_path(call->node.fd).text, WATCHED_EVENTS);
    if (number < 0 || find_watched(call, number))
        return number;
    watched->node = call->node;
    hash_insert(&watched_files, &TAKE(watched)->link, key_of(call, number));
    return number;
}

static int64_t remove_watch(struct call *call)
{
    struct watched_file *watched = find_watched(call, call->request->offset);
    if (!watched)
        return -EINVAL;
    forget(watched);
    return host_call(SYS_inotify_rm_watch, queues[call->request->tree], call->request->offset);
}

static void pass_event(struct call *call, const struct inotify_event *event)
{
    struct watched_file *watched = find_watched(call, event->wd);
    uint32_t type = event->mask & IN_ISDIR ? S_IFDIR : S_IFREG;
    if (watched ? !event->len || node_shows_entry(&watched->node, event->name, 0, type)
                : (event->mask & IN_Q_OVERFLOW) != 0)
        reply_add_data(call, event, sizeof(*event) + event->len);
    if (watched && (event->mask & IN_IGNORED))
        forget(watched);
}

static int64_t read_events(struct call *call)
{
    UNZEROED _Alignas(struct inotify_event) char chunk[EVENT_CHUNK_BYTES];
    uint32_t tree = call->request->tree;
    int64_t length = has_queue[tree] ? host_call(SYS_read, queues[tree], chunk, sizeof(chunk)) : 0;
    for (int64_t at = 0; at < length;) {
        const struct inotify_event *event = (const struct inotify_event *)(chunk + at);
        pass_event(call, event);
        at += (int64_t)(sizeof(*event) + event->len);
    }
    return 0;
}

static int64_t with_lock(int64_t (*serve)(struct call *call), struct call *call)
{
    pthread_mutex_lock(&lock);
    int64_t result = serve(call);
    pthread_mutex_unlock(&lock);
    return result;
}

int64_t serve_watch(struct call *call)
{
    return with_lock(add_watch, call);
}

int64_t serve_unwatch(struct call *call)
{
    return with_lock(remove_watch, call);
}

int64_t serve_events(struct call *call)
{
    return with_lock(read_events, call);
}
