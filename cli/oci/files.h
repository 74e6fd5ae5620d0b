/* The JSON and the files that stockade-oci writes and reads. Failures end the process. */
#pragma once

#include <sys/types.h>

#include "cli/text.h"

struct json_object;
struct json_object *json_new_object(void);
/* These take over `value`, and return it. */
struct json_object *json_put(struct json_object *object, const char *key,
                             struct json_object *value);
void json_put_text(struct json_object *object, const char *key, const char *text);
void json_put_number(struct json_object *object, const char *key, uint64_t number);
void json_put_texts(struct json_object *object, const char *key, const char *const *texts,
                    size_t count);
/* The text lives as long as `value`. */
const char *json_line(struct json_object *value);
const char *json_pretty(struct json_object *value);

/* Now, as RFC 3339 has it. */
const char *time_text(void);
/* Replaces a file in one step, so that no reader sees a part of it. */
void file_replace(int directory, const char *path, const char *text, mode_t mode);
/* Does nothing for NULL. */
void write_pid_file(const char *path, pid_t pid);
/* A whole file that the user named, or with "-" the standard input. Failure ends the process. */
const char *read_named_file(const char *path);
