/* Gives linux.cgroupsPath and linux.resources their meaning. */
#include "cli/oci/cgroup.h"

#include <json-c/json.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/host.h"
#include "cli/limits/kernel_files.h"
#include "cli/limits/limits.h"
#include "cli/oci/field.h"
#include "cli/oci/files.h"
#include "cli/oci/runtime.h"

/* systemd owns a scope's own files and may write them again, so the limits go one level down. */
#define BELOW_SCOPE "/container"
#define HELPER_TASKS 128 /* the supervisor, and the threads of the gofer and egress */
#define HOST_PIDS_MAX 4194304
#define REMOVAL_NS_MAX (20 * NS_PER_SEC)

static const char *const controller_names[CGROUP_CONTROLLERS] = {
    [CGROUP_MEMORY] = "memory", [CGROUP_CPU] = "cpu",         [CGROUP_CPUACCT] = "cpuacct",
    [CGROUP_CPUSET] = "cpuset", [CGROUP_PIDS] = "pids",       [CGROUP_FREEZER] = "freezer",
    [CGROUP_BLKIO] = "blkio",   [CGROUP_UNIFIED] = "unified",
};

static void need(int err, const struct cgroup *group, const char *what)
{
    if (err == -ENOTSUP && group->culprit[0] != '/')
        FAIL("cannot %s: this container has no %s cgroup%s", what, group->culprit,
             runtime.is_rootless ? "; rootless containers need cgroup v2 with delegation" : "");
    if (err < 0)
        FAIL("cannot %s: \"%s\": %s", what, group->culprit, error_text(err));
}

static struct cgroup locate(const char *path)
{
    struct cgroup group;
    if (cgroup_locate(&group, path, CGROUP_ALL) < 0)
        FAIL("linux.cgroupsPath \"%s\" must not have \"..\" in it", path);
    return group;
}

/* In v2 a group with members has no controllers to give, so a relative path starts beside ours. */
static struct cgroup locate_from_here(const char *path)
{
    struct cgroup group = locate(path);
    const struct cgroup_place *place = &group.places[CGROUP_MEMORY];
    if (path[0] == '/' || !place->is_v2)
        return group;
    const char *own = locate("").places[CGROUP_MEMORY].directory + strlen(place->mount);
    return locate(text_format("%s/%s", path_parent(path_absolute("/", own)), path));
}

struct cgroup oci_cgroup_plan_in_scope(const char *id, pid_t pid, const struct oci_config *config)
{
    const char *name =
        config->cgroups_path ? config->cgroups_path : text_format(":stockade:%s", id);
    return locate(text_format("%s" BELOW_SCOPE, systemd_enter_scope(name, pid)));
}

struct cgroup oci_cgroup_plan(const char *id, const struct oci_config *config)
{
    if (runtime.uses_systemd)
        return (struct cgroup){0};
    struct cgroup group = locate_from_here(config->cgroups_path ? config->cgroups_path : id);
    for (int i = 0; i < CGROUP_CONTROLLERS; i++) {
        const char *directory = group.places[i].directory;
        struct stat status;
        if (!directory || stat(directory, &status) < 0)
            continue;
        /* Its limits, its freezer and its removal would hit those too. */
        if (!S_ISDIR(status.st_mode) || status.st_nlink > 2 ||
            kernel_file_value(directory, "cgroup.procs", ""))
            FAIL("the cgroup \"%s\" is in use; choose another linux.cgroupsPath", directory);
    }
    return group;
}

void oci_cgroup_enter(struct cgroup *group, const struct oci_config *config)
{
    if (runtime.uses_systemd && cgroup_has(group, CGROUP_UNIFIED)) {
        /* The scope must be empty before it can hand controllers down. */
        struct cgroup unified = {.places[CGROUP_UNIFIED] = group->places[CGROUP_UNIFIED]};
        need(cgroup_make(&unified), &unified, "make the container's cgroup");
        need(cgroup_join(&unified, 0), &unified, "join the container's cgroup");
    }
    int err = cgroup_make(group);
    if (config->cgroups_path && !runtime.is_rootless)
        need(err, group, "make the container's cgroup");
    oci_cgroup_set(group, &config->resources);
    need(cgroup_join(group, 0), group, "join the container's cgroup");
}

static enum cgroup_controller controller_of(const char *file)
{
    const char *name = text_split(file, '.').items[0];
    int found = name_index(controller_names, CGROUP_CONTROLLERS, name);
    if (found >= 0)
        return (enum cgroup_controller)found;
    return strcmp(name, "io") == 0 ? CGROUP_BLKIO : CGROUP_UNIFIED;
}

static void write_files(struct cgroup *group, const struct oci_pairs *files, bool is_v2)
{
    for (size_t i = 0; i < files->count; i++) {
        const struct oci_pair *file = &files->items[i];
        enum cgroup_controller controller = controller_of(file->key);
        if (!cgroup_has(group, controller) || group->places[controller].is_v2 == is_v2)
            need(cgroup_write(group, controller, file->key, file->value), group, "set a limit");
    }
}

/* The sentry holds the guest to its limit exactly. The host's has room for our own threads. */
static int64_t host_tasks(int64_t guest_tasks)
{
    uint64_t tasks = limits_host_tasks((uint64_t)MIN(guest_tasks, HOST_PIDS_MAX)) + HELPER_TASKS;
    return tasks > HOST_PIDS_MAX ? CGROUP_UNLIMITED : (int64_t)tasks;
}

void oci_cgroup_set(struct cgroup *group, const struct oci_resources *resources)
{
    if (resources->needs_v2 && !group->places[CGROUP_MEMORY].is_v2)
        FAIL("linux.resources.unified needs cgroup v2, which this container does not have");
    struct cgroup_resources common = resources->common;
    if (common.pids > 0)
        common.pids = host_tasks(common.pids);
    need(cgroup_set(group, &common), group, "set a limit");
    write_files(group, &resources->v1_files, false);
    write_files(group, &resources->v2_files, true);
}

void oci_cgroup_freeze(struct cgroup *group, bool frozen)
{
    need(cgroup_freeze(group, frozen), group, frozen ? "pause" : "resume");
}

bool oci_cgroup_is_frozen(const struct cgroup *group)
{
    const struct cgroup_place *place = &group->places[CGROUP_FREEZER];
    const char *file = place->is_v2 ? "cgroup.freeze" : "freezer.self_freezing";
    return place->directory && kernel_file_value(place->directory, file, "");
}

struct strings oci_cgroup_members(const struct cgroup *group)
{
    for (int i = 0; i < CGROUP_CONTROLLERS; i++) {
        const char *directory = group->places[i].directory;
        const char *text =
            directory ? text_read_file(path_absolute(directory, "cgroup.procs")) : NULL;
        if (text)
            return text_lines(text);
    }
    return (struct strings){0};
}

void oci_cgroup_remove(const struct cgroup *group)
{
    int64_t deadline = host_monotonic_ns() + REMOVAL_NS_MAX;
    struct cgroup rest;
    int err;
    do {
        rest = *group;
        err = cgroup_remove(&rest);
    } while (err == -EBUSY && host_monotonic_ns() < deadline);
    /* A rootless `create` may have been ended before it found out that it could not make it. */
    if (err < 0 && access(rest.culprit, F_OK) == 0)
        need(err, &rest, "remove the container's cgroup");

    /* systemd removes a scope only from the hierarchies that it manages. */
    for (int i = 0; i < CGROUP_CONTROLLERS; i++) {
        const char *directory = group->places[i].directory;
        const char *suffix = directory ? strrchr(directory, '.') : NULL;
        if (suffix && strcmp(suffix, ".scope" BELOW_SCOPE) == 0)
            rmdir(path_parent(directory));
    }
}

struct json_object *oci_cgroup_store(const struct cgroup *group)
{
    struct json_object *places = json_new_object();
    for (int i = 0; i < CGROUP_CONTROLLERS; i++) {
        if (!cgroup_has(group, i))
            continue;
        struct json_object *place = json_put_object(places, controller_names[i]);
        json_put_text(place, "directory", group->places[i].directory);
        json_put_flag(place, "v2", group->places[i].is_v2);
    }
    return places;
}

void oci_cgroup_load(const struct field *field, struct cgroup *group)
{
    for (int i = 0; i < CGROUP_CONTROLLERS; i++) {
        struct field place = field_get(field, controller_names[i]);
        group->places[i] = (struct cgroup_place){.directory = field_text(&place, "directory"),
                                                 .is_v2 = field_flag(&place, "v2")};
    }
}
