/* The object that --report writes; docs/audit.md has its keys. */
#pragma once

#include "cli/audit/tally.h"
#include "cli/command.h"

struct report_figures {
    int64_t start_ns, end_ns; /* monotonic */
    uint64_t cpu_ns, peak_memory_bytes;
};

/* The keys that only a supervisor knows, without braces. */
void report_describe_run(const struct report_figures *figures, const struct tally *tally,
                         struct json *json);
/* Writes a whole report, around such keys. */
MUST_CHECK int report_write(int fd, const struct outcome *outcome, const char *keys);

/* The file of this process's own report, or -1. */
int report_file(void);
/* Gives this process's own report those keys. */
void report_keep(const char *keys);
