/* Reads journals batch by batch, and tells a torn end from damage. */
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/host.h"
#include "base/log.h"
#include "store/journal.h"

#define SEARCH_BYTES (256 * KIB)

struct reader {
    int fd;
    int64_t size;
    struct journal_batch header;
    char *records;
    size_t capacity;
};

static void reader_cleanup(struct reader *reader)
{
    mem_free(reader->records);
}

int journal_read(int fd, void *bytes, size_t length, int64_t offset)
{
    for (size_t done = 0; done < length;) {
        int64_t count =
            host_call(SYS_pread64, fd, (char *)bytes + done, length - done, offset + (int64_t)done);
        if (count <= 0)
            return count < 0 ? (int)count : -EUCLEAN;
        done += (size_t)count;
    }
    return 0;
}

bool journal_is_whole(int fd)
{
    struct journal_batch header = {0};
    return journal_read(fd, &header, sizeof(header), 0) == 0 && header.magic == JOURNAL_MAGIC &&
           (header.flags & JOURNAL_WHOLE);
}

static bool is_plausible(const struct journal_batch *header, int64_t offset, int64_t size)
{
    int64_t room = size - offset - (int64_t)sizeof(*header);
    return header->magic == JOURNAL_MAGIC && header->length <= JOURNAL_BATCH_MAX &&
           (int64_t)header->length <= room && header->length % sizeof(uint64_t) == 0;
}

static int read_batch(struct reader *reader, int64_t offset)
{
    const struct journal_batch *header = &reader->header;
    int err = journal_read(reader->fd, &reader->header, sizeof(*header), offset);
    if (err < 0)
        return err;
    if (header->magic == JOURNAL_MAGIC && header->version > JOURNAL_VERSION)
        return -EPROTONOSUPPORT;
    if (!is_plausible(header, offset, reader->size))
        return -EUCLEAN;
    if (header->length > reader->capacity) {
        mem_free(reader->records);
        reader->records = mem_alloc(header->length);
        reader->capacity = reader->records ? header->length : 0;
        if (!reader->records)
            return -ENOMEM;
    }
    err = journal_read(reader->fd, reader->records, header->length,
                       offset + (int64_t)sizeof(*header));
    if (err == 0 && header->checksum != journal_checksum(header, reader->records, offset))
        return -EUCLEAN;
    return err;
}

/* A flaw at `flaw` is a torn write, unless a later batch says that it had been made durable. Files'
 * bytes can imitate headers, so no more is checksummed than the journal's length, twice. */
static int judge_flaw(struct reader *reader, int64_t flaw)
{
    AUTO(mem) char *window = mem_alloc(SEARCH_BYTES + sizeof(struct journal_batch));
    if (!window)
        return -ENOMEM;
    int64_t budget = 2 * reader->size;
    for (int64_t start = flaw; start < reader->size; start += (int64_t)SEARCH_BYTES) {
        int64_t count = host_call(SYS_pread64, reader->fd, window,
                                  SEARCH_BYTES + sizeof(struct journal_batch), start);
        for (int64_t at = 0; at + (int64_t)sizeof(struct journal_batch) <= count && budget > 0;
             at += sizeof(uint64_t)) {
            struct journal_batch header;
            memcpy(&header, window + at, sizeof(header));
            if (!is_plausible(&header, start + at, reader->size) || header.synced <= flaw)
                continue;
            budget -= (int64_t)header.length;
            if (read_batch(reader, start + at) == 0)
                return -EUCLEAN;
        }
    }
    return 0;
}

static int replay(struct layer_index *index, struct journal *journal, uint32_t number)
{
    struct stat status = {0};
    int err = (int)host_call(SYS_fstat, journal->fd, &status);
    if (err < 0)
        return err;
    AUTO(reader)
    struct reader reader = {.fd = journal->fd,
                            .size = journal->is_complete ? journal->length : status.st_size};
    for (journal->length = 0; journal->length < reader.size;) {
        err = read_batch(&reader, journal->length);
        if (err == -EUCLEAN && !journal->is_complete)
            return judge_flaw(&reader, journal->length);
        struct layer_extent place = {journal->length + (int64_t)sizeof(reader.header), number,
                                     (uint32_t)reader.header.length};
        if (err == 0)
            err = journal_apply(index, reader.records, place);
        if (err < 0)
            return err;
        journal->length = place.offset + place.length;
    }
    return 0;
}

int journal_load(struct layer_index *index, struct journal *journals, size_t count)
{
    int err = 0;
    while (err == 0 && count-- > 0)
        err = replay(index, &journals[count], (uint32_t)count);
    return err < 0 ? err : journal_finish(index);
}

const char *journal_error_text(int error)
{
    switch (error) {
    case -EUCLEAN:
        return "its index is damaged";
    case -EPROTONOSUPPORT:
        return "a newer version of Stockade wrote it";
    case -E2BIG:
        return "it has too many files";
    default:
        return error_text(error);
    }
}
