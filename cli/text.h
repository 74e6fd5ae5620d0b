/* Strings, paths and lists for the supervisor. It makes a policy once and exits with the sandbox,
 * so what these allocate is never freed, and running out of memory ends the process. */
#pragma once

#include <stdlib.h>

#include "base/buffer.h"
#include "base/log.h"

/* As log_fatal, but exit handlers run: they end the sandbox and restore the terminal. */
#define FAIL(...) (log_error(__VA_ARGS__), exit(EXIT_STOCKADE_FAILED))

/* Makes room for element number `count` of an array that only this function has grown. */
MUST_CHECK void *array_grow(void *array, size_t count, size_t size);
/* Appends to `array`, which has `count` elements. */
#define APPEND(array, count, ...)                                                                  \
    do {                                                                                           \
        (array) = array_grow(array, count, sizeof(*(array)));                                      \
        (array)[(count)++] = __VA_ARGS__;                                                          \
    } while (0)

/* A zeroed one is empty. Once it has items, NULL follows them. */
struct strings {
    const char **items;
    size_t count;
};
void strings_add(struct strings *strings, const char *item);
bool strings_has(const struct strings *strings, const char *item);
void strings_remove(struct strings *strings, const char *item);
/* Adds `item` unless it is there already. */
void strings_add_once(struct strings *strings, const char *item);
void strings_add_pair(struct strings *strings, const char *first, const char *second);
/* As strcmp orders them. */
void strings_sort(struct strings *strings);
/* As strings_has, but quick, for those that are sorted. */
bool strings_search(const struct strings *strings, const char *item);

PRINTF_LIKE(1) char *text_format(const char *format, ...);
/* The buffer's text; "" if it is empty. */
const char *text_of(const struct buffer *buffer);
/* What follows `prefix`, or NULL if `text` does not start with it. */
const char *text_after(const char *text, const char *prefix);
/* Cuts `text` at each separator, keeping empty parts. */
struct strings text_split(const char *text, char separator);
const char *text_join(const struct strings *parts, const char *separator);
/* The choice that is the fewest edits from `text`, and at most `edits`; or NULL. */
const char *text_nearest(const char *text, const struct strings *choices, size_t edits);
/* Cuts `text` at each LF, CR or CRLF, and drops a byte order mark. */
struct strings text_lines(const char *text);
char *text_lower(const char *text);

/* text_files.c */
#define TEXT_FILE_BYTES_MAX (16 * MIB)
/* Appends the whole file. -EFBIG if it is over the limit. */
MUST_CHECK int text_read_bytes(const char *path, struct buffer *content);
MUST_CHECK int text_read_descriptor(int fd, struct buffer *content);
/* The whole file; NULL, with errno set, if it cannot be read, is over the limit, or has a NUL
 * byte (EILSEQ). */
char *text_read_file(const char *path);
/* Writes the new file `draft`, flushes it if asked, and renames it to `path`. */
MUST_CHECK int text_replace_file(int directory, const char *draft, const char *path,
                                 const char *text, uint32_t mode, bool flushes);
/* Whether two descriptors are for one file. */
bool is_same_file(int left, int right);

/* paths.c */
const char *path_in(const char *directory, const char *name);
/* `path` made absolute from `base`, without ".", ".." and extra slashes. Looks at no file. */
const char *path_absolute(const char *base, const char *path);
/* An absolute path to the same file as `path`. It keeps "..", which may follow a link. */
const char *path_from_here(const char *path);
/* The parent of a path in path_absolute's form; "/" is its own. */
const char *path_parent(const char *path);
/* Whether `path` is `ancestor` or lies beneath it. */
bool path_within(const char *path, const char *ancestor);
bool path_exists(const char *directory, const char *name);

#define WILDCARDS "*?["
/* A pattern that matches only `path`. */
const char *escape_wildcards(const char *path);
