/* Replaces and reads whole files, and tells the time for them. */
#include "cli/oci/files.h"

#include <fcntl.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/host.h"

#define TM_FIRST_YEAR 1900

const char *time_text(void)
{
    struct timespec now = {0};
    struct tm date = {0};
    clock_gettime(CLOCK_REALTIME, &now);
    gmtime_r(&now.tv_sec, &date);
    return text_format("%04d-%02d-%02dT%02d:%02d:%02d.%09ldZ", date.tm_year + TM_FIRST_YEAR,
                       date.tm_mon + 1, date.tm_mday, date.tm_hour, date.tm_min, date.tm_sec,
                       now.tv_nsec);
}

void file_replace(int directory, const char *path, const char *text, mode_t mode)
{
    uint32_t unique = 0;
    host_random(&unique, sizeof(unique));
    const char *draft = text_format("%s.%08x", path, unique);
    int err = text_replace_file(directory, draft, path, text, mode, false);
    if (err < 0)
        FAIL("cannot write \"%s\": %s", path, error_text(err));
}

void write_pid_file(const char *path, pid_t pid)
{
    if (path)
        file_replace(AT_FDCWD, path, text_format("%d", pid), 0644); /* No newline is allowed. */
}

const char *read_named_file(const char *path)
{
    /* A pipe of another user's cannot be opened again by its name. */
    struct buffer content = {0};
    int err = strcmp(path, "-") == 0 ? text_read_descriptor(STDIN_FILENO, &content)
                                     : text_read_bytes(path, &content);
    if (err < 0 || strlen(text_of(&content)) != content.length)
        FAIL("cannot read \"%s\": %s", path, err < 0 ? error_text(err) : "it has a NUL byte");
    return text_of(&content);
}
