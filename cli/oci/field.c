/* Typed, bounded access to a json-c tree. */
#include "cli/oci/field.h"

#include <inttypes.h>
#include <json-c/json.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define REASON_BYTES_MAX 512

static const char *place_of(const struct field *field)
{
    const char *place = "";
    for (; field->parent; field = field->parent) {
        place = field->key ? text_format(".%.100s%s", field->key, place)
                           : text_format("[%zu]%s", field->index, place);
    }
    return place + (place[0] == '.');
}

void field_fail(const struct field *field, const char *format, ...)
{
    if (*field->fault)
        return;
    char reason[REASON_BYTES_MAX];
    va_list args;
    va_start(args, format);
    IGNORE(vsnprintf(reason, sizeof(reason), format, args));
    va_end(args);
    *field->fault = text_format("%s%s%s", place_of(field), field->parent ? ": " : "", reason);
}

struct field field_parse(const char *text, size_t length, const char **fault)
{
    struct field top = {.fault = fault};
    struct json_tokener *tokener =
        length <= TEXT_FILE_BYTES_MAX ? json_tokener_new_ex(FIELD_DEPTH_MAX) : NULL;
    if (!tokener) {
        field_fail(&top, "it is too large");
        return top;
    }
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
    top.json = json_tokener_parse_ex(tokener, text, (int)length);
    enum json_tokener_error error = json_tokener_get_error(tokener);
    size_t end = json_tokener_get_parse_end(tokener);
    json_tokener_free(tokener);
    if (error == json_tokener_continue)
        field_fail(&top, "it is not JSON: it ends too early");
    else if (error != json_tokener_success)
        field_fail(&top, "it is not JSON: %s at byte %zu", json_tokener_error_desc(error), end);
    else if (end != length || !json_object_is_type(top.json, json_type_object))
        field_fail(&top, "it must be one JSON object");
    return top;
}

static bool is_a(const struct field *field, enum json_type type, const char *expected)
{
    if (field->json && !json_object_is_type(field->json, type))
        field_fail(field, "it must be %s", expected);
    return field->json && json_object_is_type(field->json, type);
}

struct field field_get(const struct field *object, const char *key)
{
    if (!key)
        return *object;
    struct field member = {.parent = object, .key = key, .fault = object->fault};
    if (is_a(object, json_type_object, "an object"))
        member.json = json_object_object_get(object->json, key);
    return member;
}

static size_t bounded(const struct field *field, size_t count)
{
    if (count <= FIELD_ITEMS_MAX)
        return count;
    field_fail(field, "it has more than %d items", FIELD_ITEMS_MAX);
    return 0;
}

size_t field_count(const struct field *array)
{
    return is_a(array, json_type_array, "an array")
               ? bounded(array, json_object_array_length(array->json))
               : 0;
}

struct field field_item(const struct field *array, size_t index)
{
    struct field item = {.json = json_object_array_get_idx(array->json, index),
                         .parent = array,
                         .index = index,
                         .fault = array->fault};
    if (!item.json)
        field_fail(&item, "it must not be null");
    return item;
}

struct strings field_keys(const struct field *object)
{
    struct strings keys = {0};
    if (!is_a(object, json_type_object, "an object") ||
        !bounded(object, (size_t)json_object_object_length(object->json)))
        return keys;
    struct json_object_iterator end = json_object_iter_end(object->json);
    for (struct json_object_iterator at = json_object_iter_begin(object->json);
         !json_object_iter_equal(&at, &end); json_object_iter_next(&at))
        strings_add(&keys, json_object_iter_peek_name(&at));
    return keys;
}

const char *field_text(const struct field *object, const char *key)
{
    struct field field = field_get(object, key);
    if (!is_a(&field, json_type_string, "a string"))
        return NULL;
    const char *text = json_object_get_string(field.json);
    if (strlen(text) != (size_t)json_object_get_string_len(field.json))
        field_fail(&field, "it has a NUL byte");
    return text;
}

const char *field_optional_text(const struct field *object, const char *key)
{
    const char *text = field_text(object, key);
    return text && *text ? text : NULL;
}

const char *field_needed_text(const struct field *object, const char *key)
{
    struct field field = field_get(object, key);
    const char *text = field_text(&field, NULL);
    if (!text || !*text)
        field_fail(&field, "it is missing or empty");
    return text ? text : "";
}

const char *field_absolute_path(const struct field *object, const char *key)
{
    struct field field = field_get(object, key);
    const char *path = field_needed_text(&field, NULL);
    if (path[0] != '/')
        field_fail(&field, "\"%s\" must be an absolute path", path);
    return path;
}

bool field_flag(const struct field *object, const char *key)
{
    struct field field = field_get(object, key);
    return is_a(&field, json_type_boolean, "true or false") && json_object_get_boolean(field.json);
}

int64_t field_integer(const struct field *object, const char *key, int64_t least, int64_t most)
{
    struct field field = field_get(object, key);
    if (!is_a(&field, json_type_int, "an integer"))
        return 0;
    int64_t value = json_object_get_int64(field.json);
    if (value >= least && value <= most)
        return value;
    field_fail(&field, "it must be from %" PRId64 " to %" PRId64, least, most);
    return 0;
}

uint64_t field_unsigned(const struct field *object, const char *key, uint64_t most)
{
    struct field field = field_get(object, key);
    if (!is_a(&field, json_type_int, "an integer"))
        return 0;
    uint64_t value = json_object_get_uint64(field.json);
    if (json_object_get_int64(field.json) >= 0 && value <= most)
        return value;
    field_fail(&field, "it must be from 0 to %" PRIu64, most);
    return 0;
}

struct strings field_texts(const struct field *object, const char *key)
{
    struct field array = field_get(object, key);
    struct strings texts = {0};
    for (size_t i = 0; i < field_count(&array); i++) {
        struct field item = field_item(&array, i);
        const char *text = field_text(&item, NULL);
        strings_add(&texts, text ? text : "");
    }
    return texts;
}

bool field_has(const struct field *object, const char *key)
{
    return field_get(object, key).json != NULL;
}

void field_refuse(const struct field *object, const char *key, const char *why)
{
    struct field field = field_get(object, key);
    bool is_set = json_object_get_boolean(field.json);
    if (json_object_is_type(field.json, json_type_object))
        is_set = json_object_object_length(field.json) > 0;
    else if (json_object_is_type(field.json, json_type_array))
        is_set = json_object_array_length(field.json) > 0;
    if (is_set)
        field_fail(&field, "it is not supported: %s", why);
}

int name_index(const char *const *names, size_t count, const char *word)
{
    for (size_t i = 0; i < count; i++) {
        if (names[i] && strcmp(names[i], word) == 0)
            return (int)i;
    }
    return -1;
}
