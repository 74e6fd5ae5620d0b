/* Reads and replaces whole files. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/host.h"
#include "cli/text.h"

int text_read_descriptor(int fd, struct buffer *content)
{
    while (content->length <= TEXT_FILE_BYTES_MAX) {
        char chunk[8 * KIB];
        ssize_t length = read(fd, chunk, sizeof(chunk));
        if (length <= 0)
            return length < 0 ? -errno : 0;
        buffer_append(content, chunk, (size_t)length);
        if (content->failed)
            return -ENOMEM;
    }
    return -EFBIG;
}

int text_read_bytes(const char *path, struct buffer *content)
{
    AUTO(fd) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return fd < 0 ? -errno : text_read_descriptor(fd, content);
}

char *text_read_file(const char *path)
{
    AUTO(buffer) struct buffer content = {0};
    int err = text_read_bytes(path, &content);
    const char *text = text_of(&content);
    errno = err < 0 ? -err : EILSEQ;
    return err == 0 && strlen(text) == content.length ? text_format("%s", text) : NULL;
}

int text_replace_file(int directory, const char *draft, const char *path, const char *text,
                      uint32_t mode, bool flushes)
{
    AUTO(fd) int fd = openat(directory, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return -errno;
    int64_t written = host_pwrite(fd, text, strlen(text), 0);
    int err = written < 0 ? (int)written : (size_t)written < strlen(text) ? -ENOSPC : 0;
    if (err == 0 && ((flushes && fsync(fd) < 0) || renameat(directory, draft, directory, path) < 0))
        err = -errno;
    if (err < 0)
        unlinkat(directory, draft, 0);
    return err;
}

bool is_same_file(int left, int right)
{
    struct stat a, b;
    return fstat(left, &a) == 0 && fstat(right, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}
