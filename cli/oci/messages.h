/* Where errors go, so that each engine finds them. */
#pragma once

#include "cli/text.h"

/* Call first. From then on FAIL exits with OCI_EXIT_FAILED. */
void messages_start(void);
/* Messages also go to the file `path`, unless that is NULL, in the format "text" or "json". */
void messages_open_log(const char *path, const char *format);
void messages_set_failure_status(int status);
/* Sends errors over a SOCK_SEQPACKET channel instead, each after the byte MESSAGE_ERROR, to a
 * parent that reports them. -1 undoes it. */
#define MESSAGE_ERROR 'E'
void messages_send_errors_to(int channel);
/* Closes every descriptor from `first` on, but the log's. */
void messages_close_others(int first);
