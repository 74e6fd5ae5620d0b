/* Writes and reads the logs of named sandboxes. */
#include "cli/named/logbook.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "base/host.h"
#include "cli/store/files.h"
#include "cli/store/state.h"
#include "cli/units.h"

#define HEADER_BYTES (sizeof(LOGBOOK_HEADER) - 1)
#define LINE_BYTES_MAX 80
#define FIELDS 4

size_t logbook_parse(const char *bytes, size_t length, struct logbook_record *record)
{
    char line[LINE_BYTES_MAX] = "";
    const char *end = memchr(bytes, '\n', MIN(length, sizeof(line)));
    if (!end)
        return 0;
    memcpy(line, bytes, (size_t)(end - bytes));
    char *rest = line;
    const char *fields[FIELDS];
    for (size_t i = 0; i < FIELDS; i++)
        fields[i] = strsep(&rest, " ");
    size_t start = (size_t)(end + 1 - bytes);
    uint64_t time_ns = 0, command = 0, size = 0;
    if (rest || !fields[3] || start == length || !parse_number(fields[0], INT64_MAX, &time_ns) ||
        !parse_number(fields[1], UINT32_MAX, &command) || strlen(fields[2]) >= LOGBOOK_KIND_BYTES ||
        !parse_number(fields[3], length - start - 1, &size) || bytes[start + size] != '\n')
        return 0;
    *record = (struct logbook_record){.time_ns = (int64_t)time_ns,
                                      .command = (uint32_t)command,
                                      .bytes = end + 1,
                                      .length = size};
    memcpy(record->kind, fields[2], strlen(fields[2]));
    return start + size + 1;
}

/* Returns the length of what is whole. */
static size_t read_file(int fd, void (*visit)(const struct logbook_record *, void *), void *context)
{
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return 0;
    size_t size = MIN((size_t)status.st_size, LOGBOOK_FILE_BYTES_MAX);
    char *bytes = malloc(size + 1);
    ssize_t length = bytes ? pread(fd, bytes, size, 0) : 0;
    size_t done = 0;
    if (length >= (ssize_t)HEADER_BYTES && memcmp(bytes, LOGBOOK_HEADER, HEADER_BYTES) == 0)
        done = HEADER_BYTES;
    struct logbook_record record;
    for (size_t step;
         done && (step = logbook_parse(bytes + done, (size_t)length - done, &record));) {
        if (visit)
            visit(&record, context);
        done += step;
    }
    free(bytes);
    return done;
}

void logbook_read(const char *name, const char *file,
                  void (*visit)(const struct logbook_record *record, void *context), void *context)
{
    const char *path = path_in(state_sandbox_path(name), file);
    AUTO(fd) int newer = open(path, O_RDONLY | O_CLOEXEC);
    AUTO(fd) int older = open(text_format("%s.1", path), O_RDONLY | O_CLOEXEC);
    if (!is_same_file(older, newer)) /* It may have been renamed between the two calls. */
        read_file(older, visit, context);
    read_file(newer, visit, context);
}

/* A record that a crash has cut short goes. */
static void open_file(struct logbook *book)
{
    book->fd = open(book->path, O_RDWR | O_CREAT | O_CLOEXEC, STATE_FILE_MODE);
    book->size = read_file(book->fd, NULL, NULL);
    if (ftruncate(book->fd, (off_t)book->size) < 0 ||
        (!book->size && write(book->fd, LOGBOOK_HEADER, HEADER_BYTES) != HEADER_BYTES))
        host_close(fd_take(&book->fd));
    book->size = MAX(book->size, HEADER_BYTES);
}

void logbook_open(struct logbook *book, const char *name, const char *file, uint64_t size_max)
{
    const char *path = path_in(state_sandbox_path(name), file);
    *book = (struct logbook){
        .path = path, .old_path = text_format("%s.1", path), .fd = -1, .size_max = size_max};
}

void logbook_add(struct logbook *book, uint32_t command, const char *kind, const char *bytes,
                 size_t length)
{
    char line[LINE_BYTES_MAX];
    size_t head = (size_t)snprintf(line, sizeof(line), "%" PRId64 " %u %s %zu\n",
                                   host_clock_ns(CLOCK_REALTIME), command, kind, length);
    size_t total = head + length + 1;
    if (book->fd < 0)
        open_file(book);
    if (book->size + total > book->size_max) {
        if (rename(book->path, book->old_path) < 0)
            return;
        host_close(book->fd);
        open_file(book);
    }
    struct iovec parts[] = {{line, head}, {(char *)bytes, length}, {(char *)"\n", 1}};
    if (pwritev(book->fd, parts, ARRAY_SIZE(parts), (off_t)book->size) == (ssize_t)total)
        book->size += total;
}
