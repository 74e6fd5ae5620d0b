/* JSON from our own and the user's words; for a guest's, see cli/json_writer.h. Running out of
 * memory ends the process. */
#pragma once

#include <json-c/json.h>

#include "cli/text.h"

struct json_object *json_new_object(void);
/* These six return `object`, which they make if it is NULL. The first takes over a new `value`; the
 * second shares one, or puts null for NULL, as the third does. */
struct json_object *json_put(struct json_object *object, const char *key,
                             struct json_object *value);
struct json_object *json_put_shared(struct json_object *object, const char *key,
                                    struct json_object *value);
struct json_object *json_put_text(struct json_object *object, const char *key, const char *text);
struct json_object *json_put_number(struct json_object *object, const char *key, uint64_t number);
struct json_object *json_put_integer(struct json_object *object, const char *key, int64_t number);
struct json_object *json_put_flag(struct json_object *object, const char *key, bool value);
/* These two return the new value in `parent`, which is an array if `key` is NULL. */
struct json_object *json_put_object(struct json_object *parent, const char *key);
struct json_object *json_put_array(struct json_object *parent, const char *key);
/* `text` may be NULL. */
void json_put_unless_empty(struct json_object *object, const char *key, const char *text);
void json_put_texts(struct json_object *object, const char *key, const char *const *texts,
                    size_t count);

/* The text lives as long as `value`. */
const char *json_line(struct json_object *value);
const char *json_pretty(struct json_object *value);
/* Prints `value` and drops it. */
void print_json(struct json_object *value);
