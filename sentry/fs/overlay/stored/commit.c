/* Writes a volume's journal: soon after a change, when asked, and afresh when it is mostly stale.
 */
#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "sentry/fs/overlay/stored/volume.h"

#define COMMIT_DELAY_NS (500 * NS_PER_MS)
#define COMMIT_AT_BYTES MIB
#define THROTTLE_AT_BYTES (32 * MIB)
#define STALE_BYTES_MIN MIB
#define JOURNALS_WANTED_MAX 32

struct gofer_sink {
    struct journal_sink sink;
    const struct stored_volume *volume;
};

static int ask_slowly(struct stored_volume *volume, struct gofer_query query,
                      struct gofer_answer *answer)
{
    MUTEX_GUARD(&volume->commit_lane.lock);
    query.request.tree = volume->number;
    return (int)gofer_ask_slowly(&volume->commit_lane, &query, answer);
}

static int write_journal(const struct stored_volume *volume, uint32_t flags, const char *bytes,
                         size_t length, int64_t offset)
{
    for (size_t done = 0;; fiber_yield()) {
        GOFER_ANSWER(answer);
        struct gofer_query query = {.request = {.op = GOFER_JOURNAL_WRITE,
                                                .tree = volume->number,
                                                .flags = flags,
                                                .offset = offset + (int64_t)done},
                                    .data = bytes + done,
                                    .data_length = MIN(length - done, GOFER_DATA_MAX)};
        int err = (int)gofer_ask(&query, &answer);
        done += query.data_length;
        if (err < 0 || done == length)
            return err;
    }
}

/* Of the first `length` bytes of the list, which may grow and move meanwhile. */
static void remove_unlinked(struct stored_volume *volume, size_t length)
{
    const struct buffer *doomed = &volume->doomed;
    for (size_t done = 0; done < length; done += GOFER_DATA_MAX) {
        GOFER_ANSWER(answer);
        IGNORE(ask_slowly(volume,
                          (struct gofer_query){.request.op = GOFER_BLOB_REMOVE,
                                               .data = doomed->data + done,
                                               .data_length = MIN(length - done, GOFER_DATA_MAX)},
                          &answer));
    }
}

static void remove_doomed(struct stored_volume *volume, size_t length)
{
    struct buffer *doomed = &volume->doomed;
    for (size_t i = 0; i < length / sizeof(uint64_t); i++)
        ((uint64_t *)doomed->data)[i] &= ~DOOMED_BY_RENAME;
    remove_unlinked(volume, length);
    doomed->length -= length;
    if (doomed->length == 0)
        buffer_cleanup(doomed);
    else
        memmove(doomed->data, doomed->data + length, doomed->length);
}

static int append(struct stored_volume *volume, const struct buffer *batch)
{
    int64_t end = volume->journals[0].length;
    int err = write_journal(volume, 0, batch->data, batch->length, end);
    if (err < 0)
        IGNORE(write_journal(volume, 0, "", 0, end));
    return err;
}

/* `doomed` is how much of that list the batch frees. */
static int write_batch(struct stored_volume *volume, size_t doomed)
{
    struct loaded_journal *journal = &volume->journals[0];
    struct list *last_origin = volume->index.origins.prev;
    AUTO(buffer) struct buffer batch = {0};
    records_put(volume, &batch);
    volume->dirty_bytes = 0;

    int err = 0;
    if (batch.length > 0 || batch.failed)
        err = journal_close_batch(&batch, journal->length, volume->synced, 0);
    if (err == 0 && batch.length > 0)
        err = append(volume, &batch);
    /* On a full disk, only the blobs can make room for the record that they have gone. One that
     * was replaced stays: should the batch still not fit, its name must lead to the old bytes. */
    if ((err == -ENOSPC || err == -EDQUOT) && doomed > 0) {
        remove_unlinked(volume, doomed);
        err = append(volume, &batch);
    }
    volume->error = err;
    if (err < 0)
        return err;
    records_stored(volume, journal->length);
    volume->last_stored_origin = last_origin;
    journal->length += (int64_t)batch.length;
    return 0;
}

static int flush(struct stored_volume *volume, uint32_t flags)
{
    GOFER_ANSWER(answer);
    int err = ask_slowly(volume,
                         (struct gofer_query){.request = {.op = GOFER_VOLUME_SYNC, .flags = flags}},
                         &answer);
    if (err == 0)
        volume->synced = volume->journals[0].length;
    return err;
}

static int commit_locked(struct stored_volume *volume, bool durable)
{
    uint64_t changes = volume->changes;
    size_t doomed = volume->doomed.length;
    int err = write_batch(volume, doomed);
    if (err < 0 || (!durable && doomed == 0))
        return err;
    if (volume->synced != volume->journals[0].length || volume->synced_changes != changes)
        err = flush(volume, 0);
    if (err == 0) {
        volume->synced_changes = changes;
        remove_doomed(volume, doomed);
    }
    return err;
}

int volume_commit(struct stored_volume *volume, bool durable)
{
    MUTEX_GUARD(&volume->commit_lock);
    return commit_locked(volume, durable);
}

int stored_sync(struct stored_volume *volume, bool whole)
{
    MUTEX_GUARD(&volume->commit_lock);
    int err = commit_locked(volume, true);
    return err < 0 || !whole ? err : flush(volume, GOFER_WHOLE);
}

int volume_throttle(struct stored_volume *volume)
{
    bool is_behind = volume->error < 0 || volume->dirty_bytes > THROTTLE_AT_BYTES;
    return is_behind && !records_are_made ? volume_commit(volume, false) : 0;
}

/* Makes it the newest journal. There is room for one more. */
static void take_journal(struct stored_volume *volume, struct host_fd *host, int64_t length)
{
    memmove(volume->journals + 1, volume->journals,
            volume->journal_count++ * sizeof(*volume->journals));
    volume->journals[0] = (struct loaded_journal){host, length};
    volume->synced = length;
}

/* For a request that gives a new journal. Once the gofer has agreed, nothing may fail. */
static int ask_for_journal(struct stored_volume *volume, enum gofer_op op, struct host_fd **out)
{
    struct loaded_journal *journals =
        mem_realloc(volume->journals, (volume->journal_count + 1) * sizeof(*journals));
    if (journals)
        volume->journals = journals;
    AUTO(host_fd) struct host_fd *host = journals ? host_fd_new(-1) : NULL;
    GOFER_ANSWER(answer);
    int err = host ? ask_slowly(volume, (struct gofer_query){.request.op = op}, &answer) : -ENOMEM;
    if (err == -ENFILE)
        log_fatal("the sentry has run out of descriptors for its stored files; raise `ulimit -n`");
    if (err < 0)
        return err;
    host->fd = fd_take(&answer.fds[0]);
    *out = TAKE(host);
    return 0;
}

int volume_seal(struct stored_volume *volume)
{
    MUTEX_GUARD(&volume->commit_lock);
    mutex_lock(&volume->seal_lock);
    blobs_rest(volume);
    struct host_fd *host = NULL;
    int err = commit_locked(volume, false);
    if (err == 0)
        err = ask_for_journal(volume, GOFER_VOLUME_SEAL, &host);
    if (err == 0)
        take_journal(volume, host, 0);
    mutex_unlock(&volume->seal_lock);
    volume_schedule(volume);
    return err;
}

struct loading {
    struct layer_index index;
    struct journal *journals;
    size_t count;
};

static int64_t run_loading(void *argument)
{
    struct loading *loading = argument;
    return journal_load(&loading->index, loading->journals, loading->count);
}

static int write_draft(struct journal_sink *sink, const void *bytes, size_t length, int64_t offset)
{
    return write_journal(container_of(sink, struct gofer_sink, sink)->volume, GOFER_DRAFT, bytes,
                         length, offset);
}

/* It works from the journals, so guests run on, and layers that are not mounted are kept. */
static int compact(struct stored_volume *volume)
{
    AUTO(mem) struct journal *journals = mem_array(volume->journal_count, sizeof(*journals));
    if (!journals)
        return -ENOMEM;
    for (size_t i = 0; i < volume->journal_count; i++)
        journals[i] =
            (struct journal){volume->journals[i].host->fd, true, volume->journals[i].length};
    struct loading loading = {.journals = journals, .count = volume->journal_count};
    struct gofer_sink sink = {{.write = write_draft}, volume};
    struct host_fd *host = NULL;
    layer_index_init(&loading.index);
    int err = (int)fiber_offload(run_loading, &loading);
    if (err == 0)
        err = journal_compact(&loading.index, journals, &sink.sink);
    if (err == 0)
        err = ask_for_journal(volume, GOFER_JOURNAL_REPLACE, &host);

    if (err == 0) {
        while (volume->journal_count > 0)
            host_fd_put(volume->journals[--volume->journal_count].host);
        take_journal(volume, host, sink.sink.length);
        records_compacted(volume, &loading.index);
        volume->live_bytes = MAX(volume->live_bytes, (uint64_t)sink.sink.length);
    } else {
        GOFER_ANSWER(answer);
        IGNORE(ask_slowly(
            volume,
            (struct gofer_query){.request = {.op = GOFER_JOURNAL_REPLACE, .flags = GOFER_UNSET}},
            &answer));
    }
    layer_index_cleanup(&loading.index);
    return err;
}

void volume_tidy(struct stored_volume *volume)
{
    MUTEX_GUARD(&volume->commit_lock);
    uint64_t bytes = 0;
    for (size_t i = 0; i < volume->journal_count; i++)
        bytes += (uint64_t)volume->journals[i].length;
    if (bytes > volume->compact_above_bytes && (bytes > 2 * volume->live_bytes + STALE_BYTES_MIN ||
                                                volume->journal_count > JOURNALS_WANTED_MAX))
        volume->compact_above_bytes = compact(volume) < 0 ? bytes + bytes / 2 : 0;
}

/* Each has a fiber on its way. A fiber's owner would be taken for a task. */
static struct list awaiting_flusher = LIST_INITIALIZER(awaiting_flusher);

static void run_flusher(UNUSED void *owner)
{
    struct stored_volume *volume = container_of(awaiting_flusher.next, struct stored_volume, link);
    list_remove(&volume->link);
    int err = volume_commit(volume, true);
    if (err == 0)
        volume_tidy(volume);
    volume->is_flushing = false;
    if (err < 0 || volume->is_due)
        volume_schedule(volume);
}

static void start_flusher(struct timer *timer)
{
    struct stored_volume *volume = container_of(timer, struct stored_volume, timer);
    volume->is_due = false;
    volume->is_flushing = fiber_new(run_flusher, NULL);
    if (volume->is_flushing)
        list_append(&awaiting_flusher, &volume->link);
    else
        timer_arm(timer, host_monotonic_ns() + COMMIT_DELAY_NS);
}

void volume_schedule(struct stored_volume *volume)
{
    struct timer *timer = &volume->timer;
    bool is_urgent = volume->dirty_bytes > COMMIT_AT_BYTES;
    volume->is_due = true;
    if (volume->is_flushing || (timer->armed && (!is_urgent || timer->deadline_ns == 0)))
        return;
    timer->fire = start_flusher;
    timer_arm(timer, is_urgent ? 0 : host_monotonic_ns() + COMMIT_DELAY_NS);
}
