/* Policy files: one JSON object, whose keys are the names of flags. */
#pragma once

#include "cli/flags.h"

#define POLICY_VERSION 1

struct json_object;

/* Fills zeroed `options` from a user's policy, for the command `use`. A NUL must follow the text.
 * Returns NULL, or what is wrong and where. */
MUST_CHECK const char *policy_file_parse(const char *text, size_t length, enum options_use use,
                                         struct options *options);
/* The policy file that gives `options`. It has no value of a secret or of the user's own
 * variables. */
struct json_object *policy_file_of(const struct options *options);

/* schema.c */
struct json_object *policy_schema(void);

/* layers.c. Puts the policy file and the profile that `options` name beneath them. */
void options_add_layers(struct options *options, enum options_use use);
