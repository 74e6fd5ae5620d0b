/* The list of places that make up the guest's tree. */
#include "cli/policy/plan.h"

#include <fnmatch.h>
#include <string.h>

void plan_remove(struct plan *plan, size_t index)
{
    struct place *place = &plan->places[index];
    memmove(place, place + 1, (--plan->place_count - index) * sizeof(*place));
}

struct place *plan_add(struct plan *plan, enum mount_kind kind, const char *path, uint32_t mode)
{
    for (size_t i = plan->place_count; i-- > 0;) {
        if (strcmp(plan->places[i].mount.path, path) == 0)
            plan_remove(plan, i);
    }
    APPEND(plan->places, plan->place_count,
           (struct place){.mount = {.kind = kind, .path = path, .mode = mode}});
    return &plan->places[plan->place_count - 1];
}

struct place *plan_show(struct plan *plan, const char *host, const char *path, const char *only)
{
    struct place *place = plan_add(plan, MOUNT_HOST_COW, path, 0);
    place->host = host;
    if (only)
        place->only = text_split(only, ' ');
    return place;
}

struct place *plan_add_file(struct plan *plan, const char *path, const char *text)
{
    struct place *place = plan_add(plan, MOUNT_MAKE_FILE, path, 0644);
    place->mount.content = text;
    return place;
}

void plan_give_to_guest(const struct plan *plan, struct place *place)
{
    place->mount.uid = plan->sandbox->uid;
    place->mount.gid = plan->sandbox->gid;
}

void plan_add_link(struct plan *plan, const char *path, const char *target)
{
    for (size_t i = 0; i < plan->place_count; i++) {
        if (path_within(plan->places[i].mount.path, path))
            return;
    }
    struct place *place = plan_add(plan, MOUNT_MAKE_SYMLINK, path, 0777);
    place->mount.content = target;
    place->fills_gap = true;
}

const struct place *plan_holder(const struct plan *plan, const char *path)
{
    const struct place *holder = NULL;
    for (size_t i = 0; i < plan->place_count; i++) {
        const struct mount_config *mount = &plan->places[i].mount;
        if (mount->kind != MOUNT_MAKE_DIRECTORY && mount->kind != MOUNT_MAKE_FILE &&
            path_within(path, mount->path) &&
            (!holder || path_within(mount->path, holder->mount.path)))
            holder = &plan->places[i];
    }
    return holder;
}

bool place_admits(const struct place *place, const char *name)
{
    for (size_t i = 0; i < place->only.count; i++) {
        if (fnmatch(place->only.items[i], name, FNM_PATHNAME | FNM_LEADING_DIR) == 0)
            return true;
    }
    return place->only.count == 0;
}

bool plan_shows(const struct plan *plan, const char *path)
{
    const struct place *holder = plan_holder(plan, path);
    if (!holder || !holder->host || strcmp(holder->host, holder->mount.path) != 0)
        return false;
    const char *rest = path + strlen(holder->host);
    return !*rest || place_admits(holder, rest + (*rest == '/'));
}

bool plan_exposes_home(const struct plan *plan, const char *path)
{
    for (size_t i = 0; i < plan->host_homes.count; i++) {
        if (path_within(plan->host_homes.items[i], path))
            return true;
    }
    return strcmp(path, "/") == 0;
}
