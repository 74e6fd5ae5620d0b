/* --audit, --report and explained failures, as the rest of the supervisor sees them. */
#pragma once

#include "cli/command.h"

extern const struct plugin audit_plugin;

/* The bell for a process that is about to start, for the caller to close; -1 if it needs none. */
int audit_make_trail(enum part part);

/* Gathers the report of one command, in a sandbox that runs many. */
struct reporter;
/* Call before command_create. Takes `fd`, from report_lend; NULL if that is -1, or without memory.
 */
MUST_CHECK struct reporter *reporter_new(int fd, bool is_detached);
/* Call after it, with its result. It is freed when the command ends, or now if that is NULL. */
void reporter_follow(struct reporter *reporter, const struct command *command);

/* report.c, for the process that the user started. Call before the options are parsed: from then on
 * a report is written however this process exits. */
void report_expect(const struct options *to_be_parsed);
/* Call once they are parsed. Ends the process if the file cannot be written. */
void report_open(void);
/* A descriptor for reporter_new, in another process; -1 without --report. It stays ours. */
int report_lend(bool is_detached);
/* The command has ended so. Prints the advice, if there is any. */
void report_conclude(const struct outcome *outcome);
