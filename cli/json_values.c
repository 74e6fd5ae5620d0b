/* Builds and prints json-c's values. */
#include "cli/json_values.h"

#include <stdio.h>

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

static struct json_object *put(struct json_object *object, const char *key,
                               struct json_object *value)
{
    object = object ? object : json_new_object();
    return made(json_object_object_add(object, key, value) == 0 ? object : NULL);
}

struct json_object *json_put(struct json_object *object, const char *key, struct json_object *value)
{
    return put(object, key, made(value));
}

struct json_object *json_put_shared(struct json_object *object, const char *key,
                                    struct json_object *value)
{
    return put(object, key, json_object_get(value));
}

struct json_object *json_put_text(struct json_object *object, const char *key, const char *text)
{
    return put(object, key, text ? made(json_object_new_string(text)) : NULL);
}

struct json_object *json_put_number(struct json_object *object, const char *key, uint64_t number)
{
    return json_put(object, key, json_object_new_uint64(number));
}

struct json_object *json_put_integer(struct json_object *object, const char *key, int64_t number)
{
    return json_put(object, key, json_object_new_int64(number));
}

struct json_object *json_put_flag(struct json_object *object, const char *key, bool value)
{
    return json_put(object, key, json_object_new_boolean(value));
}

static struct json_object *put_child(struct json_object *parent, const char *key,
                                     struct json_object *child)
{
    int err =
        key ? json_object_object_add(parent, key, child) : json_object_array_add(parent, child);
    return made(err == 0 ? child : NULL);
}

struct json_object *json_put_object(struct json_object *parent, const char *key)
{
    return put_child(parent, key, json_object_new_object());
}

struct json_object *json_put_array(struct json_object *parent, const char *key)
{
    return put_child(parent, key, json_object_new_array());
}

void json_put_unless_empty(struct json_object *object, const char *key, const char *text)
{
    if (text && *text)
        json_put_text(object, key, text);
}

void json_put_texts(struct json_object *object, const char *key, const char *const *texts,
                    size_t count)
{
    struct json_object *array = json_put_array(object, key);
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

void print_json(struct json_object *value)
{
    puts(json_pretty(made(value)));
    json_object_put(value);
}
