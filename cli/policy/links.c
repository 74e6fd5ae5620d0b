/* Symbolic links on the host. One that lies in the project was chosen by whoever wrote the project,
 * or by an earlier guest, so it must not decide what the policy opens up. */
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "cli/policy/plan.h"

/* As many as Linux follows in one path. */
#define LINKS_MAX 40

const char *link_target(const char *path)
{
    char target[PATH_MAX];
    ssize_t length = readlink(path, target, sizeof(target));
    return length > 0 ? text_format("%.*s", (int)length, target) : NULL;
}

struct route route_of(const char *base, const char *path)
{
    struct route route = {.end = path[0] == '/' ? "/" : base};
    for (const char *rest = path; *(rest += strspn(rest, "/"));) {
        int length = (int)strcspn(rest, "/");
        const char *next = path_absolute(route.end, text_format("%.*s", length, rest));
        const char *target = route.links.count < LINKS_MAX ? link_target(next) : NULL;
        rest += length;
        if (!target) {
            route.end = next;
            continue;
        }
        strings_add(&route.links, next);
        rest = text_format("%s%s", target, rest);
        if (target[0] == '/')
            route.end = "/";
    }
    return route;
}

const char *plan_project_link(const struct plan *plan, const struct route *route, bool may_stay)
{
    if (!plan->work_tree || (may_stay && path_within(route->end, plan->work_tree)))
        return NULL;
    for (size_t i = 0; i < route->links.count; i++) {
        if (path_within(route->links.items[i], plan->work_tree))
            return route->links.items[i];
    }
    return NULL;
}

void plan_check_named(const struct plan *plan, const char *path, const char *flag, bool writes)
{
    struct route route = route_of("/", path_from_here(path));
    const char *link = plan_project_link(plan, &route, !writes);
    if (link)
        FAIL("refusing \"%s\": the project's link \"%s\" turns it into \"%s\"; if you mean that "
             "place, give its own path to %s",
             path, link, route.end, flag);
}
