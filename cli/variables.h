/* The variables that the user gives with -e and --env-file. Bad ones end the process. */
#pragma once

#include "cli/text.h"

/* The NAME of NAME or NAME=VALUE. */
const char *variable_name(const char *variable);
/* Adds NAME=VALUE to `variables`. A bare name passes the user's own value on, if there is one.
 * False if `text` has neither form. */
MUST_CHECK bool variables_add(struct strings *variables, const char *text);
/* The same for each line of a file in Docker's format. */
void variables_add_file(struct strings *variables, const char *path);
