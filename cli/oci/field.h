/* Reads typed values out of untrusted JSON. The first fault sticks and names its place, and reading
 * goes on with defaults, so that a parser reads freely and checks once. JSON's null is "absent". */
#pragma once

#include "cli/text.h"

#define FIELD_DEPTH_MAX 32
#define FIELD_ITEMS_MAX 65536 /* in one array or object */

struct json_object;

/* It borrows its parent, which must outlive it. */
struct field {
    struct json_object *json; /* NULL if absent */
    const struct field *parent;
    const char *key; /* NULL for the top, and for an item */
    size_t index;
    const char **fault;
};

/* The text must be one object. What is read from it lives as long as `json`. */
struct field field_parse(const char *text, size_t length, const char **fault);
PRINTF_LIKE(2) void field_fail(const struct field *field, const char *format, ...);

struct field field_get(const struct field *object, const char *key);
/* An absent array has no items. */
size_t field_count(const struct field *array);
struct field field_item(const struct field *array, size_t index);
struct strings field_keys(const struct field *object);

/* These read member `key`, or with NULL the field itself. Absent gives NULL, false, 0 or none. */
const char *field_text(const struct field *object, const char *key);
bool field_flag(const struct field *object, const char *key);
int64_t field_integer(const struct field *object, const char *key, int64_t least, int64_t most);
uint64_t field_unsigned(const struct field *object, const char *key, uint64_t most);
struct strings field_texts(const struct field *object, const char *key);
/* NULL for an empty one too. */
const char *field_optional_text(const struct field *object, const char *key);
/* These two fail if it is absent or empty, and then give "". */
const char *field_needed_text(const struct field *object, const char *key);
const char *field_absolute_path(const struct field *object, const char *key);

bool field_has(const struct field *object, const char *key);
/* Fails unless member `key` is absent, false, 0 or empty. */
void field_refuse(const struct field *object, const char *key, const char *why);

/* The index of `word` among `count` names, of which some may be NULL; or -1. */
int name_index(const char *const *names, size_t count, const char *word);
