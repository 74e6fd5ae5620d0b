/* Reads and writes the small text files of /proc and of cgroups. */
#include "cli/limits/kernel_files.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "base/host.h"

static int open_in(const char *directory, const char *name, int flags)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof(path), "%s/%s", directory, name) >= (int)sizeof(path))
        return -ENAMETOOLONG;
    return (int)host_call(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC);
}

int kernel_file_read(const char *directory, const char *name, struct kernel_text *text)
{
    AUTO(fd) int fd = open_in(directory, name, O_RDONLY);
    int64_t length = fd < 0 ? fd : host_call(SYS_read, fd, text->bytes, sizeof(text->bytes) - 1);
    text->bytes[MAX(length, 0)] = '\0';
    return (int)MIN(length, 0);
}

int kernel_file_read_end(const char *directory, const char *name, const char *marker,
                         struct kernel_text *text)
{
    AUTO(fd) int fd = open_in(directory, name, O_RDONLY);
    AUTO(buffer) struct buffer all = {0};
    int64_t length = fd;
    while (fd >= 0 && (length = host_call(SYS_read, fd, text->bytes, sizeof(text->bytes))) > 0)
        buffer_append(&all, text->bytes, (size_t)length);
    const char *start = all.data ? strstr(all.data, marker) : NULL;
    IGNORE(snprintf(text->bytes, sizeof(text->bytes), "%s", start ? start : ""));
    return (int)length;
}

int kernel_file_write(const char *directory, const char *name, const char *text)
{
    AUTO(fd) int fd = open_in(directory, name, O_WRONLY | O_TRUNC);
    int64_t length = fd < 0 ? fd : host_call(SYS_write, fd, text, strlen(text));
    return (int)MIN(length, 0);
}

uint64_t kernel_text_value(const struct kernel_text *text, const char *key)
{
    for (const char *at = text->bytes; (at = strstr(at, key)); at++) {
        if (at == text->bytes || at[-1] == '\n')
            return strtoull(at + strlen(key), NULL, 10);
    }
    return 0;
}

uint64_t kernel_file_value(const char *directory, const char *name, const char *key)
{
    struct kernel_text text;
    kernel_file_read(directory, name, &text);
    return kernel_text_value(&text, key);
}
