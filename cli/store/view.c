/* Loads a generation's index, and reaches the bytes that it names. */
#include "cli/store/view.h"

#include <sys/mman.h>

#include "base/alloc.h"
#include "base/host.h"
#include "cli/store/files.h"
#include "cli/store/pool.h"

/* A running sandbox may replace its journal just as it is opened. */
#define LOAD_ATTEMPTS 3

int view_load(struct view *view, const struct generation *generation)
{
    *view = (struct view){.pin = -1};
    layer_index_init(&view->index);
    int err = chain_read(&view->chain, pool_fd(), generation);
    if (err < 0)
        return err;
    view->journals = mem_array(view->chain.count, sizeof(*view->journals));
    if (!view->journals)
        return -ENOMEM;
    for (bool is_whole = false; !is_whole && view->journal_count < view->chain.count;) {
        struct journal *journal = &view->journals[view->journal_count];
        err = chain_open_journal(&view->chain, view->journal_count, journal);
        if (err < 0)
            return err;
        view->journal_count++;
        is_whole = journal_is_whole(journal->fd);
    }
    return journal_load(&view->index, view->journals, view->journal_count);
}

void view_cleanup(struct view *view)
{
    if (view->index.nodes.next)
        layer_index_cleanup(&view->index);
    while (view->journal_count > 0)
        host_close(view->journals[--view->journal_count].fd);
    mem_free(TAKE(view->journals));
    chain_cleanup(&view->chain);
    host_close(fd_take(&view->pin));
}

void view_open(struct view *view, const char *name, const char *tag)
{
    AUTO(volume) struct volume volume = volume_of_sandbox(name);
    struct generation generation = volume_find(&volume, tag);
    int err = 0;
    if (!tag && files_is_locked(path_in(volume.path, VOLUME_WRITER)))
        err = live_flush(name, false);
    if (err < 0 && err != -ENOTCONN)
        volume_fail(&volume, "read", err);

    int pool = pool_lock();
    int pin = pool_pin(&generation);
    pool_lock_cleanup(&pool);
    for (int attempt = 1; (err = view_load(view, &generation)) < 0; attempt++) {
        view_cleanup(view);
        if (attempt == LOAD_ATTEMPTS)
            volume_fail(&volume, "read", err);
    }
    view->pin = pin;
}

static int view_read_data(const struct view *view, const struct layer_node *node,
                          struct buffer *out)
{
    char bytes[LAYER_INLINE_MAX];
    const struct layer_extent *data = &node->data;
    int err = journal_read(view->journals[data->journal].fd, bytes, data->length, data->offset);
    if (err == 0)
        buffer_append(out, bytes, data->length);
    return out->failed ? -ENOMEM : err;
}

int view_open_data(const struct view *view, const struct layer_node *node)
{
    /* A blob that is missing reads as empty. */
    size_t position = 0;
    int err = node->attr.flags & LAYER_BLOB ? chain_open_blob(&view->chain, node->id, &position)
                                            : -ENOENT;
    if (err != -ENOENT)
        return err;

    AUTO(buffer) struct buffer bytes = {0};
    err = view_read_data(view, node, &bytes);
    AUTO(fd)
    int fd = err < 0 ? err : (int)host_call(SYS_memfd_create, "stockade-data", MFD_CLOEXEC);
    if (fd >= 0 && host_pwrite(fd, bytes.data, bytes.length, 0) != (int64_t)bytes.length)
        return -ENOMEM;
    return fd_take(&fd);
}
