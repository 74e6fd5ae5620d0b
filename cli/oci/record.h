/* A container's record: a directory named by its id, which holds its state, a copy of its
 * configuration and its supervisor's socket. The status is worked out from the host, never asked of
 * the supervisor, which may be frozen. Failures here end the process. */
#pragma once

#include "cli/oci/config.h"

#define RECORD_VERSION 1
#define RECORD_SOCKET "socket"
#define RECORD_ID_BYTES_MAX 255

enum status {
    STATUS_CREATING,
    STATUS_CREATED,
    STATUS_RUNNING,
    STATUS_PAUSED,
    STATUS_STOPPED,
};

struct record {
    const char *id;
    int directory;
    enum status stage;    /* the furthest that it has come: creating, created or running */
    pid_t pid;            /* of the supervisor, or 0 */
    uint64_t start_ticks; /* tells that process from a later one with its pid */
    const char *bundle, *rootfs, *created;
    struct oci_pairs annotations;
    struct cgroup cgroup;
};

/* Makes the record of a new container, and locks it. */
struct record record_make(const char *id, const char *bundle, const char *config_text,
                          const struct oci_config *config);
/* False if there is none. */
MUST_CHECK bool record_find(const char *id, struct record *record);
struct record record_open(const char *id);
/* Waits for other commands that change this container, and reads the record again. False if it has
 * been deleted meanwhile. The lock ends with this process, or with record_unlock. */
bool record_lock(struct record *record);
void record_unlock(const struct record *record);
/* As record_open, with the lock. */
struct record record_open_locked(const char *id);
void record_save(const struct record *record);
void record_remove(const struct record *record);
/* Removes what a `create` that was killed before it wrote anything has left. */
void record_remove_unfinished(const char *id);
/* Sorted. */
struct strings record_ids(void);

/* The configuration as it was at `create`. */
struct oci_config record_config(const struct record *record);
/* The same into a zeroed `config`, but it returns NULL or what is wrong. */
MUST_CHECK const char *record_read_config(const struct record *record, struct oci_config *config);
/* A path to it, for as long as `directory` is open. */
const char *record_directory(const struct record *record);

/* Notes the caller as the supervisor, by the pid that it has outside its own namespace. */
void record_set_process(struct record *record);
/* A pidfd of the supervisor, or -1 if it has ended. */
MUST_CHECK int record_open_process(const struct record *record);
enum status record_status(const struct record *record);
const char *status_name(enum status status);
/* The state as the specification defines it, with runc's further keys. */
struct json_object *record_state(const struct record *record, enum status status);
