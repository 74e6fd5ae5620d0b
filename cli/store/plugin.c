/* Attaches volumes to a sandbox, and brings them to rest when it has ended. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/host.h"
#include "cli/policy/plan.h"
#include "cli/store/files.h"
#include "cli/store/pool.h"
#include "cli/store/state.h"
#include "cli/store/store.h"
#include "gofer/policy.h"

/* For the sentry to write what it holds in memory. */
#define GRACE_NS (10 * NS_PER_SEC)

struct attachment {
    struct volume volume;  /* without a path if its changes are dropped */
    const char *head_link; /* likewise */
    struct generation head;
    int lock; /* the volume's writer lock, or else a pin */
    const struct cache_option *cache;
};

/* The sandbox's own comes first, if it has one. */
static struct attachment attachments[GOFER_VOLUMES_MAX];
static uint32_t attachment_count;
static bool is_attached; /* so that nothing is tidied up after a failure to attach */

/* As soon as the lock is held, so that clean_up lets go of it after any failure. */
static struct attachment *add_attachment(struct generation head, int lock)
{
    attachments[attachment_count] = (struct attachment){.head = head, .lock = lock};
    return &attachments[attachment_count++];
}

static struct attachment *attach_for_good(struct volume volume)
{
    struct generation head = volume_find(&volume, NULL);
    int lock = volume_take_writer(&volume);
    if (lock < 0)
        FAIL("%s \"%s\" is in use by another sandbox; wait for that to end, or use another name",
             volume.kind, volume.name);
    struct attachment *made = add_attachment(head, lock);
    /* A full disk must not keep it shut, or nothing could be removed from it. */
    int err = pool_settle(&head);
    if (err < 0 && err != -ENOSPC && err != -EDQUOT)
        volume_fail(&volume, "open", err);
    volume_cleanup(&volume);
    made->volume = volume;
    made->head_link = path_in(volume.path, VOLUME_HEAD);
    return made;
}

static struct attachment *attach_for_now(const struct generation *source)
{
    POOL_GUARD();
    struct generation head = pool_add(source, false);
    return add_attachment(head, pool_pin(&head));
}

static struct attachment *attach_cache(const struct cache_option *cache)
{
    if (!cache->is_cow)
        return attach_for_good(volume_of_cache(cache->name));
    AUTO(volume) struct volume volume = volume_of_cache(cache->name);
    int writer = volume_take_writer(&volume);
    if (writer < 0)
        FAIL("cache \"%s\" is being written by another sandbox; wait for that to end", cache->name);
    close(writer);
    struct generation source = volume_seal(&volume);
    return attach_for_now(&source);
}

static void check_caches(const struct options *options)
{
    if (options->cache_count >= GOFER_VOLUMES_MAX)
        FAIL("cannot use more than %d caches; keep several directories in one",
             GOFER_VOLUMES_MAX - 1);
    for (size_t i = 0; i < options->cache_count; i++) {
        for (size_t j = 0; j < i; j++) {
            const struct cache_option *first = &options->caches[j];
            const struct cache_option *second = &options->caches[i];
            if (strcmp(first->name, second->name) == 0 && strcmp(first->guest, second->guest) != 0)
                FAIL("cache \"%s\" is asked for twice; give each path its own", first->name);
        }
    }
}

/* Of several at one path, the last counts. */
static bool is_replaced(const struct options *options, size_t index)
{
    const char *path = path_absolute("/", options->caches[index].guest);
    while (++index < options->cache_count) {
        if (strcmp(path, path_absolute("/", options->caches[index].guest)) == 0)
            return true;
    }
    return false;
}

static void prepare(struct sandbox *sandbox)
{
    const struct options *options = sandbox->options;
    check_caches(options);
    if (options->name) {
        attach_for_good(volume_of_sandbox(options->name));
    } else if (options->from) {
        struct generation source;
        AUTO(fd) UNUSED int pin = volume_pin_source(options->from, options->from_tag, &source);
        attach_for_now(&source);
    }
    for (size_t i = 0; i < options->cache_count; i++) {
        if (!is_replaced(options, i))
            attach_cache(&options->caches[i])->cache = &options->caches[i];
    }
    is_attached = attachment_count > 0;
    if (is_attached)
        sandbox->grace_ns = MAX(sandbox->grace_ns, GRACE_NS);
}

static bool is_scratch(const struct options *options, const char *path)
{
    for (size_t i = 0; i < options->mount_count; i++) {
        const struct mount_option *mount = &options->mounts[i];
        if (mount->kind == MOUNT_TMPFS && strcmp(path_absolute("/", mount->guest), path) == 0)
            return true;
    }
    return false;
}

static void choose_volume(const struct options *options, struct mount_config *mount)
{
    bool may_be_stored = mount->kind == MOUNT_HOST_COW ||
                         (mount->kind == MOUNT_TMPFS && !is_scratch(options, mount->path));
    for (uint32_t i = 0; i < attachment_count; i++) {
        const struct cache_option *cache = attachments[i].cache;
        if (cache ? mount->kind == MOUNT_TMPFS &&
                        strcmp(path_absolute("/", cache->guest), mount->path) == 0
                  : may_be_stored) {
            mount->volume = i + 1;
            mount->is_cache = cache;
        }
    }
}

static bool meets_tree(const struct policy *policy, const char *path)
{
    for (size_t i = 0; i < policy->tree_paths.count; i++) {
        const char *tree = policy->tree_paths.items[i];
        if (path_within(path, tree) || path_within(tree, path))
            return true;
    }
    return false;
}

/* A guest that could change a link on the way could put a directory of its own there. */
static void hide_state(struct policy *policy, const char *path)
{
    struct route route = route_of("/", path);
    if (meets_tree(policy, route.end))
        strings_add_pair(&policy->gofer_words, GOFER_HIDE, route.end);
    for (size_t i = 0; i < route.links.count; i++) {
        if (meets_tree(policy, route.links.items[i]))
            strings_add_pair(&policy->gofer_words, GOFER_PROTECT, route.links.items[i]);
    }
}

static void configure(struct sandbox *sandbox)
{
    struct policy *policy = &sandbox->policy;
    struct strings paths = state_paths();
    for (size_t i = 0; i < paths.count; i++)
        hide_state(policy, paths.items[i]);
    for (size_t i = 0; i < attachment_count; i++)
        strings_add_pair(&policy->gofer_words, GOFER_VOLUME,
                         path_in(pool_path(), attachments[i].head.name));
    for (size_t i = 0; attachment_count > 0 && i < policy->sandbox.mount_count; i++)
        choose_volume(sandbox->options, &policy->mounts[i]);
}

/* So a volume stays in use for as long as the gofer lives, even if we are killed. */
static void share_locks(struct sandbox *sandbox, enum part part, UNUSED pid_t pid)
{
    for (size_t i = 0; part == PART_GOFER && i < attachment_count; i++) {
        /* If the gofer has died, supervising finds out how. */
        int64_t err = host_send(sandbox->gofer_control, "", 1, &attachments[i].lock, 1, true);
        if (err < 0 && err != -EPIPE && err != -ECONNRESET)
            FAIL("cannot tell the gofer of the stored files: %s", error_text(err));
    }
}

/* A snapshot may have moved it. */
static int follow_head(struct attachment *attachment)
{
    const char *link = attachment->head_link;
    return link ? generation_read_link(AT_FDCWD, link, &attachment->head) : 0;
}

const char *store_directory(void)
{
    return attachment_count > 0 ? pool_path() : NULL;
}

struct strings store_open_generations(void)
{
    struct strings paths = {0};
    for (size_t i = 0; i < attachment_count; i++) {
        IGNORE(follow_head(&attachments[i]));
        strings_add(&paths, path_in(pool_path(), attachments[i].head.name));
    }
    return paths;
}

/* A snapshot that is being taken now waits for our lock. */
static void detach(struct attachment *attachment)
{
    const struct volume *volume = &attachment->volume;
    int err = follow_head(attachment);
    if (volume->path && err == 0)
        err = pool_settle(&attachment->head);
    if (err < 0 && err != -ENOENT && err != -EUCLEAN && err != -EPROTONOSUPPORT)
        log_error("cannot flush the files of %s \"%s\": %s", volume->kind, volume->name,
                  journal_error_text(err));
    close(attachment->lock);
    pool_collect(volume->path ? &attachment->head : NULL);
}

static void clean_up(UNUSED struct sandbox *sandbox)
{
    for (size_t i = 0; i < attachment_count; i++) {
        if (is_attached)
            detach(&attachments[i]);
        else
            close(attachments[i].lock);
    }
}

const struct plugin store_plugin = {
    .prepare = prepare,
    .configure = configure,
    .spawned = share_locks,
    .hear = store_hear,
    .requests = store_requests,
    .clean_up = clean_up,
};
