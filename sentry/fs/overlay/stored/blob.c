/* Files that are host files. Their descriptors are only a cache: the gofer opens a blob by number.
 */
#include <sys/stat.h>

#include "sentry/fs/host/transfer.h"
#include "sentry/fs/overlay/stored/volume.h"

#define WARM_BLOBS_MAX 128

/* Those with a descriptor, the least recently used first. */
static struct list warm = LIST_INITIALIZER(warm);
static size_t warm_count;

static void cool(struct stored_record *record)
{
    if (record->reader)
        host_fd_put(TAKE(record->reader));
    if (record->writer)
        host_fd_put(TAKE(record->writer));
    warm_count -= !list_empty(&record->warm);
    list_remove(&record->warm);
}

static void keep_warm(struct stored_record *record)
{
    warm_count += list_empty(&record->warm);
    list_remove(&record->warm);
    list_append(&warm, &record->warm);
    /* Each may have two. */
    if (warm_count > MIN(gofer_spare_descriptors() / 2 + 1, WARM_BLOBS_MAX))
        cool(container_of(warm.next, struct stored_record, warm));
}

static struct gofer_query open_query(const struct stored_record *record, uint32_t access)
{
    return (struct gofer_query){.request = {.op = GOFER_BLOB_OPEN,
                                            .tree = volume_of(record)->number,
                                            .mode = access,
                                            .offset = (int64_t)record->id}};
}

static void measure(struct stored_record *record, const struct host_fd *host)
{
    struct stat status = {0};
    if (host && host_call(SYS_fstat, host->fd, &status) < 0)
        return;
    record->upper.attr.size = status.st_size;
    record->upper.attr.blocks = status.st_blocks;
    record->upper.attr_valid_until_ns = DEADLINE_NEVER;
    record_account(record);
}

int blob_get_reader(struct stored_record *record, bool read_only, struct host_fd **out)
{
    if (!record->reader && (read_only || !record->writer)) {
        GOFER_ANSWER(answer);
        struct gofer_query query = open_query(record, LINUX_O_RDONLY);
        int err = (int)gofer_ask(&query, &answer);
        if (err == -ENOENT) {
            measure(record, NULL);
            return 0;
        }
        record->reader = err < 0 ? NULL : host_fd_new(fd_take(&answer.fds[0]));
        if (!record->reader)
            return err < 0 ? err : -ENOMEM;
        measure(record, record->reader);
    }
    keep_warm(record);
    *out = host_fd_get(record->reader ? record->reader : record->writer);
    return 0;
}

/* The journal must not lose bytes that it may have made durable to a blob that has not. */
static int fill(struct stored_record *record, const struct host_fd *host, int64_t limit)
{
    size_t length = (size_t)MIN(record->upper.attr.size, limit);
    int err = length > 0 ? upper_take_bytes(record, 0) : 0;
    if (err < 0 || length == 0)
        return err;
    record_touch(record, 0);
    int64_t count = host_pwrite(host->fd, record->bytes, length, 0);
    if (count != (int64_t)length)
        return count < 0 ? (int)count : -ENOSPC;
    return record->was_put ? host_flush(host->fd, true) : 0;
}

static int64_t ask_to_write(struct stored_record *record, int64_t limit,
                            struct gofer_answer *answer)
{
    struct gofer_query query = open_query(record, LINUX_O_RDWR);
    query.request.flags = record->is_blob ? 0 : GOFER_UNSET;
    query.request.length = limit;
    int64_t result = gofer_ask(&query, answer);
    if (result != -EAGAIN)
        return result;
    struct gofer_lane *lane = &volume_of(record)->copy_lane;
    MUTEX_GUARD(&lane->lock);
    query.request.flags = GOFER_WHOLE;
    return gofer_ask_slowly(lane, &query, answer);
}

static int open_writer(struct stored_record *record, int64_t limit)
{
    GOFER_ANSWER(answer);
    int err = (int)ask_to_write(record, limit, &answer);
    AUTO(host_fd) struct host_fd *host = err < 0 ? NULL : host_fd_new(fd_take(&answer.fds[0]));
    if (!host)
        return err < 0 ? err : -ENOMEM;
    err = record->is_blob ? 0 : fill(record, host, limit);
    if (err < 0)
        return err;
    if (answer.offset) {
        cool(record);
        upper_drop_bytes(record);
        record->has_stale_maps = record->is_blob;
        record->is_blob = true;
        record_touch(record, 0);
    }
    measure(record, host);
    record->writer = TAKE(host);
    return 0;
}

static void leave(struct stored_volume *volume)
{
    if (--volume->blob_changes == 0 && volume->sealer)
        fiber_wake(volume->sealer);
}

int blob_begin_change(struct stored_record *record, int64_t limit, struct host_fd **out)
{
    struct stored_volume *volume = volume_of(record);
    mutex_lock(&volume->seal_lock);
    volume->blob_changes++;
    mutex_unlock(&volume->seal_lock);
    int err = record->writer ? 0 : open_writer(record, limit);
    if (err < 0) {
        leave(volume);
        return err;
    }
    keep_warm(record);
    *out = host_fd_get(record->writer);
    return 0;
}

void blob_end_change(struct stored_record *record, const struct host_fd *host)
{
    measure(record, host);
    leave(volume_of(record));
}

void blobs_rest(struct stored_volume *volume)
{
    volume->sealer = fiber_current();
    while (volume->blob_changes > 0)
        fiber_park();
    volume->sealer = NULL;
    list_for_each_safe (record, &warm, struct stored_record, warm)
        cool(record);
}

void blob_release(struct stored_record *record)
{
    struct stored_volume *volume = volume_of(record);
    cool(record);
    if (!record->is_blob)
        return;
    /* One that is left behind goes when the sandbox stops. */
    if (record->was_put || volume->seal_lock.owner) {
        uint64_t id = record->id | (record->was_replaced ? DOOMED_BY_RENAME : 0);
        buffer_append(&volume->doomed, &id, sizeof(id));
        volume_schedule(volume);
        return;
    }
    GOFER_ANSWER(answer);
    struct gofer_query query = {.request = {.op = GOFER_BLOB_REMOVE, .tree = volume->number},
                                .data = &record->id,
                                .data_length = sizeof(record->id)};
    IGNORE(gofer_ask(&query, &answer));
}
