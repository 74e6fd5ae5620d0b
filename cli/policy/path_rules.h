/* The gofer's hidden and protected paths, matched as it matches them. */
#pragma once

#include "cli/text.h"

/* Borrows the gofer's words, and parses them once they are needed. */
void path_rules_setup(const struct strings *gofer_words);
/* These take a host path. */
bool path_is_hidden(const char *path);
bool path_is_protected(const char *path);
