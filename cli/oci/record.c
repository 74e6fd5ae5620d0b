/* Keeps each container's record, and works out its status. */
#include "cli/oci/record.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <json-c/json.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/host.h"
#include "cli/limits/kernel_files.h"
#include "cli/oci/cgroup.h"
#include "cli/oci/files.h"
#include "cli/oci/runtime.h"
#include "cli/oci/sections.h"

#define STATE_FILE "state.json"
#define CONFIG_FILE "config.json"
#define STAT_START_TIME 19 /* counted from the state letter */

struct runtime runtime;

static const char *const status_names[] = {
    [STATUS_CREATING] = "creating", [STATUS_CREATED] = "created", [STATUS_RUNNING] = "running",
    [STATUS_PAUSED] = "paused",     [STATUS_STOPPED] = "stopped",
};

const char *status_name(enum status status)
{
    return status_names[status];
}

static bool is_id(const char *id)
{
    for (const char *letter = id; *letter; letter++) {
        if (!isalnum((unsigned char)*letter) && !strchr("_+-.", *letter))
            return false;
    }
    return *id && strlen(id) <= RECORD_ID_BYTES_MAX && strcmp(id, ".") != 0 &&
           strcmp(id, "..") != 0;
}

static const char *path_of(const char *id)
{
    if (!is_id(id))
        FAIL("invalid container ID format: \"%.300s\"; use up to %d letters, digits and \"_+-.\"",
             id, RECORD_ID_BYTES_MAX);
    return text_format("%s/%s", runtime.root, id);
}

static const char *file_of(const struct record *record, const char *name)
{
    return text_format("/proc/self/fd/%d/%s", record->directory, name);
}

const char *record_directory(const struct record *record)
{
    return file_of(record, ".");
}

/* A record names hooks to run and a process to kill, so it must be this user's alone. */
static int open_directory(const char *id)
{
    const char *path = path_of(id);
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 && (errno == ENOENT || errno == ENOTDIR))
        return -1;
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        FAIL("cannot open \"%s\": %s", path, error_text(errno));
    if (status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)))
        FAIL("another user can change \"%s\"; choose a --root of your own", path);
    return fd;
}

static void put_pairs(struct json_object *object, const char *key, const struct oci_pairs *pairs)
{
    struct json_object *map = pairs->count ? json_put_object(object, key) : NULL;
    for (size_t i = 0; i < pairs->count; i++)
        json_put_text(map, pairs->items[i].key, pairs->items[i].value);
}

struct json_object *record_state(const struct record *record, enum status status)
{
    struct json_object *state = json_new_object();
    json_put_text(state, "ociVersion", OCI_VERSION);
    json_put_text(state, "id", record->id);
    json_put_number(state, "pid", status == STATUS_STOPPED ? 0 : (uint64_t)record->pid);
    json_put_text(state, "status", status_name(status));
    json_put_text(state, "bundle", record->bundle);
    json_put_text(state, "rootfs", record->rootfs);
    json_put_text(state, "created", record->created);
    put_pairs(state, "annotations", &record->annotations);
    json_put_text(state, "owner", "");
    return state;
}

void record_save(const struct record *record)
{
    struct json_object *state = record_state(record, record->stage);
    json_put_number(state, "version", RECORD_VERSION);
    json_put_number(state, "startTicks", record->start_ticks);
    json_put(state, "cgroup", oci_cgroup_store(&record->cgroup));
    file_replace(record->directory, STATE_FILE, json_line(state), S_IRUSR | S_IWUSR);
    json_object_put(state);
}

static bool load(struct record *record)
{
    const char *text = text_read_file(file_of(record, STATE_FILE));
    if (!text && errno == ENOENT)
        return false;
    const char *fault = text ? NULL : error_text(errno);
    struct field top = field_parse(text ? text : "", text ? strlen(text) : 0, &fault);
    if (field_unsigned(&top, "version", UINT32_MAX) != RECORD_VERSION)
        field_fail(&top, "another version of Stockade, or another runtime, wrote it");
    int stage = name_index(status_names, STATUS_RUNNING + 1, field_needed_text(&top, "status"));
    if (stage < 0)
        field_fail(&top, "its status is not known");
    record->stage = (enum status)stage;
    record->pid = (pid_t)field_unsigned(&top, "pid", INT32_MAX);
    record->start_ticks = field_unsigned(&top, "startTicks", UINT64_MAX);
    record->bundle = field_needed_text(&top, "bundle");
    record->rootfs = field_needed_text(&top, "rootfs");
    record->created = field_needed_text(&top, "created");
    record->annotations = parse_pairs(&top, "annotations");
    struct field cgroup = field_get(&top, "cgroup");
    oci_cgroup_load(&cgroup, &record->cgroup);
    if (fault)
        FAIL("cannot read \"%s/" STATE_FILE "\": %s", path_of(record->id), fault);
    return true;
}

bool record_find(const char *id, struct record *record)
{
    *record = (struct record){.id = id, .directory = open_directory(id)};
    if (record->directory >= 0 && load(record))
        return true;
    host_close(record->directory);
    return false;
}

static _Noreturn void fail_missing(const char *id)
{
    FAIL("container does not exist: %s", id);
}

struct record record_open(const char *id)
{
    struct record record;
    if (!record_find(id, &record))
        fail_missing(id);
    return record;
}

bool record_lock(struct record *record)
{
    while (flock(record->directory, LOCK_EX) < 0) {
        if (errno != EINTR)
            FAIL("cannot lock \"%s\": %s", path_of(record->id), error_text(errno));
    }
    return load(record);
}

void record_unlock(const struct record *record)
{
    flock(record->directory, LOCK_UN);
}

struct record record_open_locked(const char *id)
{
    struct record record = record_open(id);
    if (!record_lock(&record))
        fail_missing(id);
    return record;
}

static void make_root(void)
{
    struct strings steps = text_split(runtime.root + 1, '/');
    const char *path = "";
    for (size_t i = 0; i < steps.count; i++) {
        path = text_format("%s/%s", path, steps.items[i]);
        if (mkdir(path, S_IRWXU) < 0 && errno != EEXIST)
            FAIL("cannot make \"%s\": %s; choose another place with --root", path,
                 error_text(errno));
    }
}

struct record record_make(const char *id, const char *bundle, const char *config_text,
                          const struct oci_config *config)
{
    const char *path = path_of(id);
    if (access(runtime.root, F_OK) < 0)
        make_root();
    if (mkdir(path, S_IRWXU) < 0) {
        if (errno == EEXIST)
            FAIL("container with given ID already exists: %s", id);
        FAIL("cannot make \"%s\": %s; choose another place with --root", path, error_text(errno));
    }
    struct record record = {
        .id = id,
        .directory = open_directory(id),
        .bundle = bundle,
        .rootfs = config->root,
        .created = time_text(),
        .annotations = config->annotations,
    };
    record_lock(&record);
    file_replace(record.directory, CONFIG_FILE, config_text, S_IRUSR | S_IWUSR);
    return record;
}

static bool is_own_file(const char *name)
{
    return text_after(name, STATE_FILE) || text_after(name, CONFIG_FILE) ||
           strcmp(name, RECORD_SOCKET) == 0;
}

void record_remove(const struct record *record)
{
    unlinkat(record->directory, STATE_FILE, 0);
    DIR *listing = opendir(record_directory(record));
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if (is_own_file(entry->d_name))
            unlinkat(record->directory, entry->d_name, 0);
    }
    if (listing)
        closedir(listing);
    if (rmdir(path_of(record->id)) < 0 && errno != ENOENT)
        FAIL("cannot remove \"%s\": %s", path_of(record->id), error_text(errno));
}

void record_remove_unfinished(const char *id)
{
    struct record record = {.id = id, .directory = open_directory(id)};
    struct stat status;
    /* A `create` that is still at work holds the lock, and a bundle is not ours to remove. */
    if (record.directory >= 0 && flock(record.directory, LOCK_EX | LOCK_NB) == 0 &&
        !load(&record) && fstat(record.directory, &status) == 0 && status.st_nlink <= 2 &&
        (status.st_mode & ALLPERMS) == S_IRWXU)
        record_remove(&record);
    host_close(record.directory);
}

struct strings record_ids(void)
{
    struct dirent **entries = NULL;
    int count = scandir(runtime.root, &entries, NULL, alphasort);
    if (count < 0 && errno != ENOENT)
        FAIL("cannot list \"%s\": %s", runtime.root, error_text(errno));
    struct strings ids = {0};
    for (int i = 0; i < count; i++) {
        if (is_id(entries[i]->d_name))
            strings_add(&ids, entries[i]->d_name);
    }
    free((void *)entries);
    return ids;
}

const char *record_read_config(const struct record *record, struct oci_config *config)
{
    const char *text = text_read_file(file_of(record, CONFIG_FILE));
    const char *fault =
        text ? oci_config_parse(text, strlen(text), record->bundle, config) : error_text(errno);
    if (!fault)
        return NULL;
    *config = (struct oci_config){0};
    return text_format("cannot read \"%s/" CONFIG_FILE "\": %s", path_of(record->id), fault);
}

struct oci_config record_config(const struct record *record)
{
    struct oci_config config = {0};
    const char *fault = record_read_config(record, &config);
    if (fault)
        FAIL("%s", fault);
    return config;
}

/* False if there is no such process, or it has ended. */
static bool read_start_ticks(pid_t pid, uint64_t *ticks)
{
    struct kernel_text stat;
    kernel_file_read(text_format("/proc/%d", pid), "stat", &stat);
    const char *name_end = strrchr(stat.bytes, ')');
    struct strings fields = text_split(name_end ? name_end + 2 : "", ' ');
    if (fields.count <= STAT_START_TIME || strchr("ZX", fields.items[0][0]))
        return false;
    *ticks = strtoull(fields.items[STAT_START_TIME], NULL, 10);
    return true;
}

void record_set_process(struct record *record)
{
    record->pid = (pid_t)kernel_file_value("/proc/self", "stat", "");
    if (!read_start_ticks(record->pid, &record->start_ticks))
        FAIL("cannot read /proc/self/stat; /proc must be mounted");
}

static bool is_alive(const struct record *record)
{
    uint64_t ticks = 0;
    return record->pid && read_start_ticks(record->pid, &ticks) && ticks == record->start_ticks;
}

int record_open_process(const struct record *record)
{
    AUTO(fd) int pidfd = (int)host_call(SYS_pidfd_open, record->pid, 0);
    if (!is_alive(record))
        return -1;
    if (pidfd < 0)
        FAIL("cannot reach the container's process %d: %s", record->pid, error_text(pidfd));
    return fd_take(&pidfd);
}

enum status record_status(const struct record *record)
{
    if (!is_alive(record))
        return STATUS_STOPPED;
    return oci_cgroup_is_frozen(&record->cgroup) ? STATUS_PAUSED : record->stage;
}
