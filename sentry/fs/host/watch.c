/* Turns changes made on the host into inotify events.
 *
 * An event is held back for HOST_VALID_NS. By then everything that was cached before the change has
 * expired, in every layer, so the watcher's next read gives the new content. */
#include <string.h>
#include <sys/inotify.h>

#include "base/alloc.h"
#include "sentry/fs/host/hostfs.h"
#include "sentry/vfs/inotify.h"

/* Beyond this many waiting in one tree, events are lost, and all its watchers are told so. */
#define HELD_EVENTS_MAX 16384

struct host_watch {
    struct hash_node by_number; /* the hash is the gofer's number */
    struct host_inode *inode;
};

struct held_event {
    struct list link;
    int64_t due_ns;
    int32_t number;
    uint32_t mask, cookie;
    char name[];
};

struct host_events {
    struct hostfs *fs;
    struct watch bell;
    struct timer timer;
    struct hash_table watches;
    struct list held;
    size_t held_count;
    struct timer overflow;        /* follows the events that came before a loss */
    uint32_t host_cookie, cookie; /* of the latest rename */
};

static struct host_inode *watched_inode(const struct host_events *events, int32_t number)
{
    const struct host_watch *watch = hash_item(hash_match(&events->watches, NULL, (uint32_t)number),
                                               offsetof(struct host_watch, by_number));
    return watch ? watch->inode : NULL;
}

static void deliver(struct host_events *events, const struct held_event *event)
{
    struct host_inode *inode = watched_inode(events, event->number);
    if (!inode || !inode->inode.watches)
        return;
    if (event->cookie && event->cookie != events->host_cookie) {
        events->host_cookie = event->cookie;
        events->cookie = inotify_new_cookie();
    }
    inotify_report(&inode->inode, event->mask, *event->name ? event->name : NULL,
                   event->cookie ? events->cookie : 0, false);
}

static void deliver_due(struct timer *timer)
{
    struct host_events *events = container_of(timer, struct host_events, timer);
    int64_t now = host_monotonic_ns();
    while (!list_empty(&events->held)) {
        struct held_event *event = container_of(events->held.next, struct held_event, link);
        if (event->due_ns > now) {
            timer_arm(timer, event->due_ns);
            break;
        }
        list_remove(&event->link);
        events->held_count--;
        deliver(events, event);
        mem_free(event);
    }
}

static void report_overflow(struct timer *timer)
{
    struct host_events *events = container_of(timer, struct host_events, overflow);
    deliver_due(&events->timer);
    hostfs_expire();
    for (struct hash_node *node = NULL; (node = hash_next(&events->watches, node));) {
        struct inode *inode = &container_of(node, struct host_watch, by_number)->inode->inode;
        if (inode->watches)
            inotify_report(inode, IN_Q_OVERFLOW, NULL, 0, false);
    }
}

static void note_loss(struct host_events *events)
{
    if (!events->overflow.armed)
        timer_arm(&events->overflow, host_monotonic_ns() + HOST_VALID_NS);
}

static void hold(struct host_events *events, const struct inotify_event *host, const char *name)
{
    size_t size = strlen(name) + 1;
    struct held_event *event =
        events->held_count < HELD_EVENTS_MAX ? mem_alloc(sizeof(*event) + size) : NULL;
    if (!event) {
        note_loss(events);
        return;
    }
    *event = (struct held_event){.due_ns = host_monotonic_ns() + HOST_VALID_NS,
                                 .number = host->wd,
                                 .mask = host->mask,
                                 .cookie = host->cookie};
    memcpy(event->name, name, size);
    list_append(&events->held, &event->link);
    events->held_count++;
    if (!events->timer.armed)
        timer_arm(&events->timer, event->due_ns);
}

static bool has_name(const struct host_inode *inode, const char *text)
{
    list_for_each (name, &inode->names, struct host_name, link)
        if (strcmp(name->text, text) == 0)
            return true;
    return false;
}

static bool is_echo_of(const struct host_change *change, const struct host_inode *watched,
                       const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(change->inodes); i++) {
        const struct host_inode *inode = change->inodes[i];
        if (inode && (*name ? has_name(inode, name) : inode == watched))
            return true;
        if (change->names[i] && strcmp(change->names[i], name) == 0)
            return true;
    }
    return false;
}

static bool is_echo(const struct host_inode *watched, const char *name)
{
    list_for_each (change, &hostfs_of(watched)->changes, struct host_change, link)
        if (is_echo_of(change, watched, name))
            return true;
    return false;
}

static void collect(struct host_events *events)
{
    GOFER_ANSWER(answer);
    struct gofer_query query = {.request = {.op = GOFER_EVENTS, .tree = events->fs->tree}};
    if (gofer_ask(&query, &answer) < 0)
        return;
    for (size_t at = 0; at < answer.length;) {
        const struct inotify_event *event = (const struct inotify_event *)(answer.body + at);
        const char *name = event->len ? event->name : "";
        const struct host_inode *watched = watched_inode(events, event->wd);
        if (event->mask & IN_Q_OVERFLOW)
            note_loss(events);
        else if (watched && !(event->mask & IN_IGNORED) && !is_echo(watched, name))
            hold(events, event, name);
        at += sizeof(*event) + event->len;
    }
}

static bool may_echo(const struct host_change *change)
{
    const struct host_inode *inode = change->inodes[0];
    if (!inode)
        return change->names[0] != NULL;
    if (change->names[0] || inode->watch)
        return true;
    list_for_each (name, &inode->names, struct host_name, link)
        if (name->dir->watch)
            return true;
    return false;
}

void host_change_cleanup(struct host_change *change)
{
    struct host_events *events = change->fs->events;
    if (events && events->watches.count && may_echo(change))
        collect(events);
    list_remove(&change->link);
}

static void bell_rang(struct watch *bell, UNUSED uint32_t poll_events)
{
    collect(container_of(bell, struct host_events, bell));
    IGNORE(watch_arm(bell, LINUX_POLLIN));
}

static void start_listening(struct hostfs *fs, int *bell_fd)
{
    struct host_events *events = MEM_NEW(struct host_events);
    if (!events)
        return;
    events->fs = fs;
    events->bell = (struct watch){.fd = fd_take(bell_fd), .ready = bell_rang};
    events->timer.fire = deliver_due;
    events->overflow.fire = report_overflow;
    list_init(&events->held);
    IGNORE(watch_arm(&events->bell, LINUX_POLLIN));
    fs->events = events;
}

static void add_watch(struct host_inode *inode)
{
    struct hostfs *fs = hostfs_of(inode);
    GOFER_ANSWER(answer);
    int64_t number =
        host_ask(inode, NULL, &(struct gofer_query){.request.op = GOFER_WATCH}, &answer);
    if (answer.fd_count)
        start_listening(fs, &answer.fds[0]);
    if (number < 0 || !fs->events || inode->watch)
        return;
    inode->watch = MEM_NEW(struct host_watch);
    if (!inode->watch)
        return;
    inode->watch->inode = inode;
    hash_insert(&fs->events->watches, &inode->watch->by_number, (uint64_t)number);
}

static void remove_watch(struct host_inode *inode)
{
    struct hostfs *fs = hostfs_of(inode);
    AUTO(mem) struct host_watch *watch = TAKE(inode->watch);
    hash_remove(&fs->events->watches, &watch->by_number);
    GOFER_ANSWER(answer);
    struct gofer_query query = {.request = {.op = GOFER_UNWATCH,
                                            .tree = fs->tree,
                                            .offset = (int64_t)watch->by_number.hash}};
    IGNORE(gofer_ask(&query, &answer));
}

void host_watch(struct inode *base, bool watched)
{
    struct host_inode *inode = host_inode_of(base);
    if (watched)
        add_watch(inode);
    else if (inode->watch)
        remove_watch(inode);
}
