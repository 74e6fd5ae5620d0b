/* Small helpers over json-c and the filesystem. */
#include "cli/oci/files.h"

#include <fcntl.h>
#include <json-c/json.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/host.h"

#define TM_FIRST_YEAR 1900

static void *made(void *result)
{
    if (!result)
        log_fatal("cannot make JSON: %s", error_text(ENOMEM));
    return result;
}

struct json_object *json_new_object(void)
{
    return made(json_object_new_object());
}

struct json_object *json_put(struct json_object *object, const char *key, struct json_object *value)
{
    return made(json_object_object_add(object, key, made(value)) == 0 ? value : NULL);
}

void json_put_text(struct json_object *object, const char *key, const char *text)
{
    json_put(object, key, json_object_new_string(text));
}

void json_put_number(struct json_object *object, const char *key, uint64_t number)
{
    json_put(object, key, json_object_new_uint64(number));
}

void json_put_texts(struct json_object *object, const char *key, const char *const *texts,
                    size_t count)
{
    struct json_object *array = json_put(object, key, json_object_new_array());
    for (size_t i = 0; i < count; i++)
        json_object_array_add(array, made(json_object_new_string(texts[i])));
}

static const char *json_text(struct json_object *value, int style)
{
    return made(
        (char *)json_object_to_json_string_ext(value, style | JSON_C_TO_STRING_NOSLASHESCAPE));
}

const char *json_line(struct json_object *value)
{
    return json_text(value, JSON_C_TO_STRING_PLAIN);
}

const char *json_pretty(struct json_object *value)
{
    return json_text(value, JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED);
}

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
    AUTO(fd) int fd = openat(directory, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    errno = fd < 0 ? errno : ENOSPC;
    if (fd >= 0 && write(fd, text, strlen(text)) == (ssize_t)strlen(text) &&
        renameat(directory, draft, directory, path) == 0)
        return;
    int error = errno;
    if (fd >= 0)
        unlinkat(directory, draft, 0);
    FAIL("cannot write \"%s\": %s", path, error_text(error));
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
