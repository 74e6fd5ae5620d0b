/* snapshot, snapshots, rollback, clone and caches. Each changes what the user sees with one link or
 * one rename. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/json_values.h"
#include "cli/named/named.h"
#include "cli/store/files.h"
#include "cli/store/pool.h"
#include "cli/store/state.h"
#include "cli/store/store.h"

#define LISTING_VERSION 1

struct item {
    const char *name;
    struct timespec made;
};

static const char *checked_name(const char *kind, const char *name)
{
    if (!is_stored_name(name))
        FAIL("\"%s\" cannot be the name of a %s; use " STORED_NAME_FORM, name, kind);
    return name;
}

static bool has_word(const char *const *words, const char *word)
{
    while (*words && strcmp(*words, word) != 0)
        words++;
    return *words;
}

static void remove_snapshot(struct volume *volume, const char *tag)
{
    struct generation generation = volume_find(volume, tag);
    if (unlinkat(volume->lock, path_in(VOLUME_SNAPSHOTS, tag), 0) < 0)
        volume_fail(volume, "change", -errno);
    /* Its files must not go while a crash could bring its name back. */
    int err = generation_sync(volume->lock, VOLUME_SNAPSHOTS);
    if (err < 0)
        volume_fail(volume, "change", err);
    volume_cleanup(volume);
    pool_collect(&generation);
}

int command_snapshot(const char *const *words)
{
    bool removes = false;
    struct strings operands = named_operands("snapshot", words, 2, 2, "--rm", &removes);
    const char *tag = checked_name("snapshot", operands.items[1]);
    AUTO(volume) struct volume volume = volume_of_sandbox(operands.items[0]);
    if (removes) {
        remove_snapshot(&volume, tag);
        return 0;
    }
    const char *link = path_in(VOLUME_SNAPSHOTS, tag);
    if (faccessat(volume.lock, link, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        FAIL("sandbox \"%s\" has a snapshot \"%s\" already; choose another tag, or remove that "
             "with `stockade snapshot --rm %s %s`",
             volume.name, tag, volume.name, tag);
    struct generation sealed = volume_seal(&volume);
    int err = symlinkat(sealed.name, volume.lock, link) < 0
                  ? -errno
                  : generation_sync(volume.lock, VOLUME_SNAPSHOTS);
    if (err < 0)
        volume_fail(&volume, "copy", err);
    return 0;
}

static void roll_back(const char *name, void *tag)
{
    AUTO(volume) struct volume volume = volume_of_sandbox(name);
    struct generation snapshot = volume_find(&volume, tag);
    int writer = volume_take_writer(&volume);
    if (writer < 0)
        volume_fail(&volume, "roll back", writer);
    int pool = pool_lock();
    struct generation head = pool_add(&snapshot, true);
    int err = files_replace_link(path_in(volume.path, VOLUME_HEAD), head.name);
    if (err < 0)
        volume_fail(&volume, "roll back", err);
    pool_lock_cleanup(&pool);
    close(writer);
    volume_cleanup(&volume);
    pool_collect(&head);
}

int command_rollback(const char *const *words)
{
    struct strings operands = named_operands("rollback", words, 2, 2, NULL, NULL);
    const char *tag = checked_name("snapshot", operands.items[1]);
    /* A wrong tag must not cost the sandbox its processes. */
    struct volume volume = volume_of_sandbox(operands.items[0]);
    volume_find(&volume, tag);
    volume_cleanup(&volume);
    named_restart(volume.name, roll_back, (void *)tag);
    return 0;
}

int command_clone(const char *const *words)
{
    struct strings operands = named_operands("clone", words, 2, 2, NULL, NULL);
    const char *at = strchr(operands.items[0], '@');
    const char *tag = at ? checked_name("snapshot", at + 1) : NULL;
    const char *from = text_format("%.*s", (int)strcspn(operands.items[0], "@"), operands.items[0]);
    const char *name = operands.items[1];
    state_require(from);
    const char *settings = state_read(from, STATE_SETTINGS);
    if (!settings && errno != ENOENT)
        FAIL("cannot read the options of the sandbox \"%s\": %s", from, error_text(errno));
    AUTO(fd) int lock = state_create(name, settings, from, tag);
    if (lock < 0)
        FAIL("there is a sandbox \"%s\" already; choose another name, or `stockade rm %s`", name,
             name);
    return 0;
}

static int compare_items(const void *left, const void *right)
{
    const struct item *a = left;
    const struct item *b = right;
    if (a->made.tv_sec != b->made.tv_sec)
        return a->made.tv_sec < b->made.tv_sec ? -1 : 1;
    if (a->made.tv_nsec != b->made.tv_nsec)
        return a->made.tv_nsec < b->made.tv_nsec ? -1 : 1;
    return strcmp(a->name, b->name);
}

/* The oldest first, by the time of `dated`, a path below each that never changes. */
static void print_items(const char *directory, const char *dated, const char *key, bool as_json)
{
    struct strings names;
    struct item *items = NULL;
    size_t count = 0;
    int err = files_list(directory, &names);
    if (err < 0)
        FAIL("cannot list \"%s\": %s", directory, error_text(err));
    for (size_t i = 0; i < names.count; i++) {
        struct stat status;
        if (is_stored_name(names.items[i]) &&
            lstat(text_format("%s/%s%s", directory, names.items[i], dated), &status) == 0)
            APPEND(items, count, (struct item){names.items[i], status.st_mtim});
    }
    if (count > 0)
        qsort(items, count, sizeof(*items), compare_items);

    struct json_object *list = json_object_new_array();
    for (size_t i = 0; i < count; i++) {
        char made[sizeof("2000-01-01T00:00:00Z")] = "";
        struct tm parts;
        if (gmtime_r(&items[i].made.tv_sec, &parts))
            IGNORE(strftime(made, sizeof(made), "%FT%TZ", &parts));
        if (!as_json)
            printf("%s  %s\n", made, items[i].name);
        json_object_array_add(
            list, json_put_text(json_put_text(NULL, "name", items[i].name), "created", made));
    }
    free(items);
    if (as_json)
        print_json(json_put(json_put_integer(NULL, "version", LISTING_VERSION), key, list));
    else
        json_object_put(list);
}

int command_snapshots(const char *const *words)
{
    bool as_json = false;
    const char *name = named_operands("snapshots", words, 1, 1, "--json", &as_json).items[0];
    state_require(name);
    print_items(path_in(state_sandbox_path(name), VOLUME_SNAPSHOTS), "", "snapshots", as_json);
    return 0;
}

int command_caches(const char *const *words)
{
    bool removes = has_word(words, "--rm");
    bool as_json = false;
    struct strings operands = removes ? named_operands("caches", words, 1, 1, "--rm", &removes)
                                      : named_operands("caches", words, 0, 0, "--json", &as_json);
    const char *directory = path_in(state_open(), STATE_CACHES);
    if (!removes) {
        print_items(directory, "/" VOLUME_WRITER, "caches", as_json);
        return 0;
    }
    if (!path_exists(directory, checked_name("cache", operands.items[0])))
        FAIL("there is no cache \"%s\"; `stockade caches` lists them", operands.items[0]);
    struct volume volume = volume_of_cache(operands.items[0]);
    volume_remove(&volume);
    return 0;
}
