/* For tests that start one of Stockade's programs. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The programs are built one directory above the tests. */
static inline bool find_built(const char *name, char path[PATH_MAX])
{
    char self[PATH_MAX];
    if (!realpath("/proc/self/exe", self))
        return false;
    *strrchr(self, '/') = '\0';
    return snprintf(path, PATH_MAX, "%s/../%s", self, name) < PATH_MAX;
}
