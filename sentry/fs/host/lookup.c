/* Lookups and opens for reading, with as few round trips as can be. A miss walks the whole rest of
 * the path. While a program scans, as git status does, attributes are also fetched ahead. */
#include <string.h>

#include "base/alloc.h"
#include "sentry/fs/host/foresight.h"
#include "sentry/kernel/task.h"

#define CREDIT_AT_START 48
/* A listing without attributes costs about as much as these walks, and more if it is long. */
#define WALKS_PER_LISTING 6
#define WALKS_TO_OPEN 4
#define STAT_AHEAD_MIN 8
#define SKIPPED_MAX 8 /* entries that a scan may pass over */

static int64_t attr_credit = CREDIT_AT_START;
/* Whether anyone has wanted a file's attributes since the last listing that a guest read. */
static bool attrs_were_wanted;

/* Many programs look at a file and then open it. While that holds, a walk opens it at once. */
static struct gofer_id last_walked;
static unsigned walks_to_open;

static bool has_quick_entries(const struct host_inode *dir)
{
    return !host_is_slow(dir) && !dir->holds_slow_mount;
}

static bool can_afford_attrs(const struct host_inode *dir)
{
    return attr_credit > likely_entries(dir) && has_quick_entries(dir);
}

static int list_with_attrs(struct host_inode *dir)
{
    int err = host_listing_fetch(dir, GOFER_WITH_ATTRS);
    if (err == 0)
        earn(&attr_credit, -(int64_t)dir->listing->count);
    return err;
}

/* Whoever has come down from a listing of the parent is likely to go on down. */
static int list_for_guest(struct host_inode *dir)
{
    if (attrs_were_wanted && can_afford_attrs(dir))
        return list_with_attrs(dir);
    const struct host_name *name = host_first_name(dir);
    bool descends = name && name->dir->listing && has_quick_entries(dir);
    return host_listing_fetch(dir, descends ? GOFER_WITH_DIRECTORY_ATTRS : 0);
}

int host_list(struct host_inode *dir, struct host_listing **out)
{
    host_cache_trim();
    if (!dir->listing || dir->listing->valid_until_ns <= cache_now_ns()) {
        int err = list_for_guest(dir);
        if (err < 0)
            return err;
    }
    attrs_were_wanted = false;
    dir->listing->refs++;
    *out = dir->listing;
    return 0;
}

int host_list_attrs(struct inode *base, size_t most, struct attr_sink *sink)
{
    struct host_inode *dir = host_inode_of(base);
    host_cache_trim();
    earn(&attr_credit, (int64_t)sink->hits * CREDIT_PER_HIT);
    if (likely_entries(dir) > (int64_t)most)
        return -EAGAIN;
    bool is_known =
        dir->listing && dir->listing->has_attrs && dir->listing->valid_until_ns > cache_now_ns();
    int err = is_known ? 0 : can_afford_attrs(dir) ? list_with_attrs(dir) : -EAGAIN;
    if (err < 0 || !dir->listing->has_attrs)
        return -EAGAIN;
    for (size_t i = 0; i < dir->listing->count; i++) {
        const struct gofer_record *entry = host_listing_at(dir->listing, i);
        struct inode_attr attr = host_guest_attr(hostfs_of(dir), gofer_record_attr(entry));
        sink->emit(sink, gofer_record_text(entry), &attr);
    }
    sink->valid_until_ns = dir->listing->valid_until_ns;
    attrs_were_wanted = true;
    return 0;
}

int host_need_reader(struct host_inode *inode)
{
    host_cache_trim();
    if (inode->id.ino == last_walked.ino && inode->id.dev == last_walked.dev)
        walks_to_open = WALKS_TO_OPEN;
    if (!inode->reader) {
        GOFER_ANSWER(answer);
        struct gofer_query query = {.request = {.op = GOFER_OPEN, .mode = LINUX_O_RDONLY}};
        int err = (int)host_ask(inode, NULL, &query, &answer);
        if (err < 0)
            return err;
        host_absorb(hostfs_of(inode), &answer);
        host_keep_reader(inode, fd_take(&answer.fds[0]));
    }
    note_opened(inode, cache_now_ns());
    host_keep_warm(inode);
    return inode->reader ? 0 : -ENOMEM;
}

static int give(struct lookup *lookup, struct host_inode *inode, int64_t valid_until_ns)
{
    lookup->valid_until_ns = valid_until_ns;
    if (!inode)
        return -ENOENT;
    attrs_were_wanted |= !inode_is_directory(&inode->inode) && !lookup->will_open;
    note_use(&inode->attr_foreseen, &attr_credit);
    lookup->inode = inode_get(&inode->inode);
    return 0;
}

/* -EAGAIN if the cache does not know. */
static int look_in_cache(struct host_inode *dir, struct lookup *lookup)
{
    int64_t now = cache_now_ns();
    const struct host_name *name = host_name_find(dir, lookup->name);
    if (name && name->valid_until_ns > now)
        return give(lookup, name->inode, name->valid_until_ns);
    if (!(name && name->inode) && dir->complete_until_ns > now)
        return give(lookup, NULL, dir->complete_until_ns);
    if (host_listing_intern(dir, lookup->name) < 0)
        return -EAGAIN;
    name = host_name_find(dir, lookup->name);
    return give(lookup, name->inode, name->valid_until_ns);
}

/* The name and the plain components that follow it; returns whether that is all of the path. */
static bool join_components(const struct lookup *lookup, char path[LINUX_PATH_MAX])
{
    char *end = stpcpy(path, lookup->name);
    const char *rest = lookup->rest;
    for (; *(rest += strspn(rest, "/")); rest += strcspn(rest, "/")) {
        size_t length = strcspn(rest, "/");
        if (length > LINUX_NAME_MAX || (length <= 2 && strncmp(rest, "..", length) == 0) ||
            (size_t)(end - path) + length + 2 > LINUX_PATH_MAX)
            break;
        *end++ = '/';
        end = mempcpy(end, rest, length);
        *end = '\0';
    }
    return !*rest;
}

/* Where `path` first enters a mount that is known to be slow, or NULL. */
static char *find_slow_step(const struct host_inode *dir, char *path)
{
    for (char *step = path; dir && step;) {
        char *end = strchrnul(step, '/');
        char separator = *end;
        *end = '\0';
        const struct host_name *name = host_name_find(dir, step);
        *end = separator;
        dir = name ? name->inode : NULL;
        if (dir && host_is_slow(dir))
            return step;
        step = separator ? end + 1 : NULL;
    }
    return NULL;
}

/* Caches each step of a walk along `path`, which it takes apart. */
static int take_in_walk(struct host_inode *dir, char *path, int result, struct gofer_answer *answer)
{
    for (const struct gofer_record *record = NULL; gofer_answer_next(answer, &record);) {
        int err = host_intern_child(dir, strsep(&path, "/"), gofer_record_attr(record),
                                    answer->as_of_ns, &dir);
        if (err < 0)
            return err;
        dir->attr_foreseen = false;
        if (record->type == LINUX_S_IFLNK && !dir->target)
            dir->target = mem_strdup(gofer_record_text(record));
    }
    if (answer->fd_count)
        host_keep_reader(dir, fd_take(&answer->fds[0]));
    if (result != -ENOENT || !path)
        return result;
    dir->fruitless_walks++;
    int err = host_name_set(dir, strsep(&path, "/"), NULL, answer->as_of_ns);
    return err < 0 ? err : result;
}

static bool open_may_follow(const struct host_inode *dir)
{
    return walks_to_open && !hostfs_of(dir)->writable && !host_is_slow(dir);
}

static int walk(struct host_inode *dir, struct lookup *lookup)
{
    UNZEROED char path[LINUX_PATH_MAX];
    bool guesses = !lookup->will_open && open_may_follow(dir);
    bool opens = join_components(lookup, path) && (lookup->will_open || guesses);
    char *slow_step = find_slow_step(dir, path);
    if (slow_step && slow_step != path) {
        slow_step[-1] = '\0';
        opens = false;
    }
    GOFER_ANSWER(answer);
    struct gofer_query query = {.request = {.op = GOFER_WALK, .flags = opens ? GOFER_AND_OPEN : 0},
                                .texts[GOFER_NAME] = path,
                                .enters_slow_mount = slow_step == path};
    int result = (int)host_ask(dir, NULL, &query, &answer);
    if (result == -ESTALE)
        return give(lookup, NULL, 0);
    if (!lookup->will_open) {
        walks_to_open -= guesses && answer.fd_count;
        for (const struct gofer_record *record = NULL; gofer_answer_next(&answer, &record);) {
            if (record->type == LINUX_S_IFREG)
                last_walked = gofer_record_attr(record)->id;
        }
    }
    result = take_in_walk(dir, path, result, &answer);

    const struct host_name *name = host_name_find(dir, lookup->name);
    if (name && name->valid_until_ns == answer.as_of_ns + HOST_VALID_NS)
        return give(lookup, name->inode, name->valid_until_ns);
    lookup->valid_until_ns = 0;
    return result < 0 ? result : -EIO;
}

/* Caches what the host says of `names`, each with its NUL. Does not block. */
static void stat_many(struct host_inode *dir, const struct buffer *names, bool is_guess)
{
    GOFER_ANSWER(answer);
    struct gofer_query query = {
        .request.op = GOFER_STAT_MANY, .data = names->data, .data_length = names->length};
    if (names->failed || host_ask(dir, NULL, &query, &answer) < 0)
        return;
    for (const struct gofer_record *record = NULL; gofer_answer_next(&answer, &record);) {
        const char *name = gofer_record_text(record);
        const struct gofer_attr *attr = gofer_record_attr(record);
        struct host_inode *child;
        if (!attr)
            IGNORE(host_name_set(dir, name, NULL, answer.as_of_ns));
        else if (host_intern_child(dir, name, attr, answer.as_of_ns, &child) == 0)
            child->attr_foreseen |= is_guess;
    }
}

/* For a directory too long to list with attributes, that is scanned in the listing's order. */
static void stat_ahead(struct host_inode *dir, size_t missed)
{
    struct host_listing *listing = dir->listing;
    bool follows = missed >= listing->next_to_stat && missed <= listing->next_to_stat + SKIPPED_MAX;
    listing->next_to_stat = missed + 1;
    if (!follows || attr_credit < STAT_AHEAD_MIN)
        return;
    size_t count = MIN(listing->count - missed, (size_t)MIN(attr_credit, GOFER_OPEN_MANY_MAX));
    earn(&attr_credit, -(int64_t)count);
    listing->next_to_stat = missed + count;
    AUTO(buffer) struct buffer names = {0};
    for (size_t i = missed; i < missed + count; i++) {
        const char *text = gofer_record_text(host_listing_at(listing, i));
        buffer_append(&names, text, strlen(text) + 1);
    }
    stat_many(dir, &names, true);
}

/* Call when the last component of a path is not cached. */
static void look_ahead(struct host_inode *dir, const struct lookup *lookup)
{
    int64_t index = host_listing_find(dir, lookup->name);
    if (lookup->will_open || open_may_follow(dir)) {
        if (index < 0 || host_listing_at(dir->listing, (size_t)index)->type != LINUX_S_IFDIR)
            open_ahead(dir);
        return;
    }
    earn(&attr_credit, CREDIT_PER_MISS);
    const struct task *task = task_current();
    if (++dir->misses < 2 && !(task && loan_is_scanning(task)))
        return;
    if (can_afford_attrs(dir))
        IGNORE(list_with_attrs(dir));
    else if (index >= 0 && has_quick_entries(dir))
        stat_ahead(dir, (size_t)index);
}

/* Searches, as for a header or a module, ask for many names that are not there. */
static void list_if_searched(struct host_inode *dir)
{
    if (dir->fruitless_walks > WALKS_PER_LISTING + likely_entries(dir) / NAMES_PER_WALK &&
        !hostfs_of(dir)->writable && !host_is_slow(dir))
        IGNORE(host_listing_fetch(dir, 0));
}

/* A name that has expired and is wanted again is seldom alone: a build reads the same headers over
 * and over. So all the names that were in use are renewed with it. Does not block. */
static void renew_used_names(struct host_inode *dir)
{
    AUTO(buffer) struct buffer names = dir->used_names;
    dir->used_names = (struct buffer){0};
    dir->used_count = 0;
    stat_many(dir, &names, false);
}

static bool was_used(const struct host_inode *dir, const char *name)
{
    const struct buffer *names = &dir->used_names;
    for (size_t at = 0; at < names->length; at += strlen(names->data + at) + 1) {
        if (strcmp(names->data + at, name) == 0)
            return true;
    }
    return false;
}

static int look_further(struct host_inode *dir, struct lookup *lookup)
{
    if (dir->used_count > 1 && was_used(dir, lookup->name) && has_quick_entries(dir))
        renew_used_names(dir);
    else if (!*lookup->rest)
        look_ahead(dir, lookup);
    list_if_searched(dir);
    int result = look_in_cache(dir, lookup);
    return result == -EAGAIN ? walk(dir, lookup) : result;
}

int host_lookup(UNUSED struct task *task, struct inode *base, struct lookup *lookup)
{
    struct host_inode *dir = host_inode_of(base);
    host_cache_trim();
    int result = look_in_cache(dir, lookup);
    if (result == -EAGAIN)
        result = look_further(dir, lookup);
    if (dir->used_count < GOFER_OPEN_MANY_MAX) {
        buffer_append(&dir->used_names, lookup->name, strlen(lookup->name) + 1);
        dir->used_count++;
    }
    return result;
}
