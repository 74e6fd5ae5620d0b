/* `apply`: checks everything, notes its plan in the ledger, and only then writes. Each step leaves
 * a path as it was or as it should be, so a later run just finds less to do. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/host.h"
#include "cli/review/changes.h"
#include "cli/review/writer.h"

/* Messages of one kind, beyond which they are only counted. */
#define MESSAGES_MAX 20

static bool is_written(const struct change *change)
{
    return change->is_selected && !change->withheld;
}

static size_t count_conflicts(const struct changes *changes, size_t count)
{
    for (size_t i = 0; i < changes->count; i++) {
        const struct change *change = &changes->items[i];
        if (is_written(change) && change->conflicts && count++ < MESSAGES_MAX)
            log_error("%s has changed on the host too", quoted(change->path));
    }
    return count;
}

static void check_writable(int top, const struct change *change)
{
    AUTO(fd) int parent = host_open_parent(top, change->path, 0);
    if (parent >= 0 && faccessat(parent, ".", W_OK | X_OK, AT_EACCESS) < 0)
        FAIL("cannot change %s: its directory: %s; nothing was applied", quoted(change->path),
             error_text(errno));
}

static void note_plan(struct ledger *ledger, const struct changes *changes)
{
    for (size_t i = 0; i < changes->count; i++) {
        const struct change *change = &changes->items[i];
        if (change->is_put_off)
            continue;
        /* A directory's time moves as its files are applied, so note even those that wait. */
        if (is_written(change))
            ledger_note(ledger, change->path, &change->host, &change->guest);
        else if (versions_equal(&change->host, &change->guest) ||
                 (change->differs && !change->conflicts && !change->withheld))
            ledger_note(ledger, change->path, &change->host, NULL);
    }
}

static void note_done(struct ledger *ledger, const struct changes *changes)
{
    for (size_t i = 0; i < changes->count; i++) {
        if (changes->items[i].is_selected && !changes->items[i].is_put_off)
            ledger_note(ledger, changes->items[i].path, &changes->items[i].guest, NULL);
    }
}

static void tidy(const struct review *review)
{
    for (struct hash_node *node = NULL; (node = hash_next(&review->ledger.records, node));) {
        const struct ledger_record *record = container_of(node, struct ledger_record, node);
        if (record->facts.is_pending)
            host_tidy(review->source.project.fd, record->path);
    }
}

static bool must_remove(const struct change *change)
{
    return change->host.mode &&
           (!change->guest.mode || S_ISDIR(change->host.mode) != S_ISDIR(change->guest.mode));
}

/* Whether the host's file is still the one that was compared. Its ctime is no sign: that moves when
 * we replace another link to it. */
static int check_unchanged(int top, const struct change *change, bool is_removed)
{
    struct stat now;
    const struct stat *then = &change->status;
    int err = host_stat(top, change->path, &now);
    if (is_removed || !change->host.mode)
        return err == -ENOENT ? 0 : err < 0 ? err : -ESTALE;
    if (err < 0 || now.st_ino != then->st_ino)
        return -ESTALE;
    bool is_same = now.st_size == then->st_size && time_ns(now.st_mtim) == time_ns(then->st_mtim);
    return S_ISDIR(now.st_mode) || is_same ? 0 : -ESTALE;
}

static int remove_path(int top, const struct change *change)
{
    int err = check_unchanged(top, change, false);
    AUTO(fd) int parent = err < 0 ? err : host_open_parent(top, change->path, 0);
    int flags = S_ISDIR(change->host.mode) ? AT_REMOVEDIR : 0;
    return parent < 0 ? parent
                      : (int)host_call(SYS_unlinkat, parent, basename(change->path), flags);
}

static int write_directory(int top, const struct change *change)
{
    uint32_t mode = change->guest.mode & ACCESSPERMS;
    AUTO(fd) int fd = host_open_parent(top, path_join(change->path, "any"), mode);
    if (fd < 0 || !S_ISDIR(change->host.mode))
        return MIN(fd, 0);
    return (int)host_call(SYS_fchmod, fd, mode | (change->status.st_mode & (S_ISGID | S_ISVTX)));
}

static int write_path(int top, const struct change *change, bool is_durable)
{
    int err = check_unchanged(top, change, must_remove(change));
    if (err < 0 || S_ISDIR(change->guest.mode))
        return err < 0 ? err : write_directory(top, change);
    struct content content = {.mode = change->guest.mode,
                              .bytes = change->target,
                              .size = change->node->size,
                              .digest = change->guest.digest,
                              .is_durable = is_durable};
    if (change->target)
        return host_write(top, change->path, 0, &content);

    struct stat status = {0};
    bool uses_host = change->node->uses_host;
    AUTO(fd)
    int fd =
        uses_host ? host_open_file(top, change->path, &status) : source_open_data(change->node);
    if (fd < 0)
        return fd;
    /* Another link to it may lie outside the project. */
    if (uses_host && status.st_nlink == 1)
        return (int)host_call(SYS_fchmod, fd, change->guest.mode & ACCESSPERMS);
    content.fd = fd;
    if (uses_host)
        content.size = (uint64_t)status.st_size;
    return host_write(top, change->path, 0, &content);
}

static void check_step(const struct change *change, int err)
{
    if (err == -ESTALE)
        FAIL("%s changed while it was being applied; run `stockade apply` again",
             quoted(change->path));
    if (err < 0)
        FAIL("cannot apply %s: %s; " APPLY_AGAIN, quoted(change->path), error_text(err));
}

static void write_files(const struct review *review, size_t count)
{
    int top = review->source.project.fd;
    const struct changes *files = &review->files;
    for (size_t i = files->count; i-- > 0;) {
        const struct change *change = &files->items[i];
        if (is_written(change) && must_remove(change))
            check_step(change, remove_path(top, change));
    }
    for (size_t i = 0; i < files->count; i++) {
        const struct change *change = &files->items[i];
        if (is_written(change) && change->guest.mode)
            check_step(change, write_path(top, change, count <= SYNC_EACH_FILES_MAX));
    }
    if (count > SYNC_EACH_FILES_MAX && syncfs(top) < 0)
        FAIL("cannot write the project to its disk: %s; " APPLY_AGAIN, error_text(errno));
}

static void report(const struct review *review, size_t count)
{
    size_t withheld = 0, runnable = 0;
    for (size_t i = 0; i < review->files.count; i++) {
        const struct change *change = &review->files.items[i];
        if (change->is_selected && change->withheld && withheld++ < MESSAGES_MAX)
            log_notice("%s was not applied: %s", quoted(change->path), change->withheld);
        if (is_written(change) && change->runner && runnable++ < MESSAGES_MAX)
            log_notice("look at %s before it is used by %s", quoted(change->path), change->runner);
    }
    if (withheld > MESSAGES_MAX)
        log_notice("%zu more paths were not applied", withheld - MESSAGES_MAX);
    if (runnable > MESSAGES_MAX)
        log_notice("%zu more files that the host may run were applied", runnable - MESSAGES_MAX);
    if (review->git_settings.is_selected)
        log_notice("the rest of .git was not applied: %s", review->git_settings.withheld);
    const char *commits = commits_summary(review);
    log_notice("applied %zu change%s to \"%s\"%s%s", count, count == 1 ? "" : "s",
               review->source.project.path, *commits ? "; " : "", commits);
}

int apply_changes(struct review *review, bool force)
{
    size_t conflicts =
        force ? 0 : count_conflicts(&review->refs, count_conflicts(&review->files, 0));
    if (conflicts) {
        log_error("nothing was applied, because of %zu conflict%s; name the other paths, or "
                  "overwrite the host's changes with --force",
                  conflicts, conflicts == 1 ? "" : "s");
        return EXIT_CONFLICT;
    }
    size_t count = 0;
    for (size_t i = 0; i < review->files.count; i++) {
        if (is_written(&review->files.items[i])) {
            check_writable(review->source.project.fd, &review->files.items[i]);
            count++;
        }
    }
    commits_prepare(review);

    tidy(review);
    note_plan(&review->ledger, &review->files);
    note_plan(&review->ledger, &review->refs);
    ledger_save(&review->source, &review->ledger);
    write_files(review, count);
    commits_apply(review);
    note_done(&review->ledger, &review->files);
    note_done(&review->ledger, &review->refs);
    note_done(&review->ledger, &(struct changes){&review->git_settings, 1});
    report(review, count);
    ledger_save(&review->source, &review->ledger);
    return 0;
}
