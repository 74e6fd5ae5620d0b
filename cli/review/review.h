/* The commands that take files out of a named sandbox, and into it. See docs/review.md. */
#pragma once

/* These two execute stockade-review, whose libraries the static `stockade` should not carry. */
int command_diff(const char *const *words);
int command_apply(const char *const *words);

int command_cp(const char *const *words);
