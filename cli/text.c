/* Strings and lists of them. */
#include "cli/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define ARRAY_FIRST_CAPACITY 16
#define NEAREST_BYTES_MAX 64
#define UTF8_BYTE_ORDER_MARK "\xef\xbb\xbf"

static _Noreturn void out_of_memory(void)
{
    FAIL("cannot prepare the sandbox: %s", error_text(ENOMEM));
}

void *array_grow(void *array, size_t count, size_t size)
{
    /* The capacity is the next power of two, and always leaves one element spare. */
    size_t needed = count + 1;
    if (array && (needed < ARRAY_FIRST_CAPACITY || (needed & (needed - 1)) != 0))
        return array;
    void *grown = reallocarray(array, MAX(2 * needed, ARRAY_FIRST_CAPACITY), size);
    if (!grown)
        out_of_memory();
    return grown;
}

void strings_add(struct strings *strings, const char *item)
{
    APPEND(strings->items, strings->count, item);
    strings->items[strings->count] = NULL;
}

bool strings_has(const struct strings *strings, const char *item)
{
    for (size_t i = 0; i < strings->count; i++) {
        if (strcmp(strings->items[i], item) == 0)
            return true;
    }
    return false;
}

void strings_add_once(struct strings *strings, const char *item)
{
    if (!strings_has(strings, item))
        strings_add(strings, item);
}

void strings_add_pair(struct strings *strings, const char *first, const char *second)
{
    strings_add(strings, first);
    strings_add(strings, second);
}

static int compare_items(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

void strings_sort(struct strings *strings)
{
    if (strings->count)
        qsort(strings->items, strings->count, sizeof(*strings->items), compare_items);
}

bool strings_search(const struct strings *strings, const char *item)
{
    return strings->count &&
           bsearch(&item, strings->items, strings->count, sizeof(item), compare_items);
}

void strings_remove(struct strings *strings, const char *item)
{
    for (size_t i = strings->count; i-- > 0;) {
        if (strcmp(strings->items[i], item) == 0)
            memmove(&strings->items[i], &strings->items[i + 1],
                    (strings->count-- - i) * sizeof(*strings->items));
    }
}

char *text_format(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = NULL;
    int length = vasprintf(&text, format, args);
    va_end(args);
    if (length < 0)
        out_of_memory();
    return text;
}

const char *text_of(const struct buffer *buffer)
{
    if (buffer->failed)
        out_of_memory();
    return buffer->data ? buffer->data : "";
}

const char *text_after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

struct strings text_split(const char *text, char separator)
{
    struct strings parts = {0};
    for (char *rest = text_format("%s", text); rest;)
        strings_add(&parts, strsep(&rest, (char[]){separator, '\0'}));
    return parts;
}

const char *text_join(const struct strings *parts, const char *separator)
{
    struct buffer text = {0};
    for (size_t i = 0; i < parts->count; i++)
        buffer_printf(&text, "%s%s", i ? separator : "", parts->items[i]);
    return text_of(&text);
}

/* Levenshtein's distance, whatever the case, of the first NEAREST_BYTES_MAX bytes. */
static size_t count_edits(const char *from, const char *to)
{
    size_t row[NEAREST_BYTES_MAX + 1];
    size_t length = strnlen(to, NEAREST_BYTES_MAX);
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (size_t i = 0; i < NEAREST_BYTES_MAX && from[i]; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < length; j++) {
            size_t replaced = diagonal + (strncasecmp(&from[i], &to[j], 1) != 0);
            size_t moved = MIN(row[j], row[j + 1]) + 1;
            diagonal = row[j + 1];
            row[j + 1] = MIN(replaced, moved);
        }
    }
    return row[length];
}

const char *text_nearest(const char *text, const struct strings *choices, size_t edits)
{
    const char *nearest = NULL;
    for (size_t i = choices->count; i-- > 0;) {
        size_t count = count_edits(text, choices->items[i]);
        if (count <= edits) {
            edits = count;
            nearest = choices->items[i];
        }
    }
    return nearest;
}

struct strings text_lines(const char *text)
{
    if (text_after(text, UTF8_BYTE_ORDER_MARK))
        text += strlen(UTF8_BYTE_ORDER_MARK);
    struct strings lines = {0};
    while (*text) {
        int length = (int)strcspn(text, "\r\n");
        strings_add(&lines, text_format("%.*s", length, text));
        text += length;
        text += text_after(text, "\r\n") ? 2 : *text != '\0';
    }
    return lines;
}

char *text_lower(const char *text)
{
    char *lower = text_format("%s", text);
    for (char *letter = lower; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return lower;
}
