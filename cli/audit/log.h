/* The file of --audit; docs/audit.md has its format and limits. If it cannot be written, the
 * sandbox ends. Until it is opened, nothing here does anything. */
#pragma once

#include "cli/audit/record.h"
#include "cli/command.h"

#define AUDIT_FORMAT_VERSION 1

/* Takes the descriptor. */
void audit_log_open(int fd, const char *name);
/* These gather records, which audit_log_flush writes. */
void audit_log_event(const struct record *record);
void audit_log_start(const struct sandbox *sandbox);
void audit_log_command(const struct command *command, const struct command_config *config);
void audit_log_command_end(const struct command *command);
void audit_log_end(const struct outcome *outcome);
/* Returns NULL, or why the log is incomplete, now or since an earlier call. */
const char *audit_log_flush(void);

struct json;
/* The keys that the log and the report have in common. */
void outcome_describe(const struct outcome *outcome, struct json *json);
