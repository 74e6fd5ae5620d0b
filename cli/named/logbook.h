/* A bounded log in a sandbox's directory: FILE, and the one before it, FILE.1. Each starts with
 * LOGBOOK_HEADER. A record is a line "NANOSECONDS COMMAND KIND LENGTH", the bytes, and a line end.
 */
#pragma once

#include "base/macros.h"

#define LOGBOOK_HEADER "stockade-log 1\n"
#define LOGBOOK_FILE_BYTES_MAX (4 * MIB)
#define LOGBOOK_KIND_BYTES 16

#define LOGBOOK_OUTPUT "log"       /* kinds: stdout, stderr, late and stockade */
#define LOGBOOK_RESULTS "commands" /* kinds: start, and end with an outcome as JSON */

struct logbook {
    const char *path, *old_path;
    int fd;
    uint64_t size, size_max;
};

/* The caller holds the sandbox's lock. What cannot be written is dropped. */
void logbook_open(struct logbook *book, const char *name, const char *file, uint64_t size_max);
void logbook_add(struct logbook *book, uint32_t command, const char *kind, const char *bytes,
                 size_t length);

struct logbook_record {
    int64_t time_ns; /* since 1970 */
    uint32_t command;
    char kind[LOGBOOK_KIND_BYTES];
    const char *bytes;
    size_t length;
};
/* Returns the length of the record that starts at `bytes`, or 0 if no whole one does. */
size_t logbook_parse(const char *bytes, size_t length, struct logbook_record *record);
/* Visits each record, oldest first. */
void logbook_read(const char *name, const char *file,
                  void (*visit)(const struct logbook_record *record, void *context), void *context);
