/* The variables that the user gives with -e and --env-file. */
#pragma once

#include "cli/text.h"

#define VARIABLES_MAX 10000

/* The NAME of NAME or NAME=VALUE. */
const char *variable_name(const char *variable);
/* Adds NAME=VALUE, in place of an earlier value of NAME. */
void variables_set(struct strings *variables, const char *variable);
/* Adds NAME=VALUE to `variables`. A bare name passes the user's own value on, if there is one.
 * False if `text` has neither form. */
MUST_CHECK bool variables_add(struct strings *variables, const char *text);
/* The same for each line of a text in Docker's format, which messages call `path`. Returns NULL, or
 * what is wrong. */
MUST_CHECK const char *variables_parse(struct strings *variables, const char *text,
                                       const char *path);
/* The same for a file. A bad one ends the process. */
void variables_add_file(struct strings *variables, const char *path);
