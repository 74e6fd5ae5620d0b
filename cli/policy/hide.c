/* --hide: turns what the user typed into the gofer's rules, which name real host paths. */
#include <string.h>

#include "cli/policy/plan.h"
#include "gofer/policy.h"

/* Hides the host's `path`, or what `glob` matches beneath it. */
static void hide_on_host(struct plan *plan, const char *path, const char *glob,
                         struct strings *gofer_words)
{
    const char *target = route_of("/", path).end;
    if (glob) {
        strings_add_pair(gofer_words, GOFER_HIDE_GLOB,
                         path_absolute(escape_wildcards(target), glob));
        return;
    }
    const char *link = path_absolute(route_of("/", path_parent(path)).end, basename(path));
    strings_add_pair(gofer_words, GOFER_HIDE, target);
    if (strcmp(link, target) != 0)
        strings_add_pair(gofer_words, GOFER_HIDE, link);

    for (size_t i = plan->place_count; i-- > 0;) {
        const struct place *place = &plan->places[i];
        if (!place->host || !path_within(place->host, target))
            continue;
        if (place->flag)
            FAIL("cannot show \"%s\": --hide covers all of it; drop that or %s", place->host,
                 place->flag);
        plan_remove(plan, i);
    }
}

/* A path counts both as the host's and, inside a tree that is shown elsewhere, as the guest's. */
static void hide(struct plan *plan, const char *path, const char *glob, struct strings *gofer_words)
{
    struct strings moved = {0};
    for (size_t i = 0; i < plan->place_count; i++) {
        const struct place *place = &plan->places[i];
        if (!place->host || strcmp(place->host, place->mount.path) == 0)
            continue;
        if (path_within(path, place->mount.path)) {
            const char *rest = text_format("./%s", path + strlen(place->mount.path));
            strings_add(&moved, path_absolute(place->host, rest));
        } else if (glob && text_after(glob, "**") && path_within(place->mount.path, path)) {
            strings_add(&moved, place->host);
        }
    }
    hide_on_host(plan, path, glob, gofer_words);
    for (size_t i = 0; i < moved.count; i++)
        hide_on_host(plan, moved.items[i], glob, gofer_words);
}

static void hide_pattern(struct plan *plan, const char *pattern, struct strings *gofer_words)
{
    const char *base = plan->cwd ? plan->cwd : "/";
    if (text_after(pattern, "~/")) {
        base = plan->home;
        pattern = text_format(".%s", pattern + 1);
    }
    const char *wildcard = strpbrk(pattern, WILDCARDS);
    const char *literal = path_absolute(base, pattern);
    if (!wildcard || path_exists("/", literal)) /* A name such as "[id].js" looks like a glob. */
        hide(plan, literal, NULL, gofer_words);
    if (!wildcard)
        return;
    /* As in .gitignore, a bare glob matches at any depth; here, in every tree that was asked for.
     */
    if (!strchr(pattern, '/')) {
        for (size_t i = 0; i < plan->place_count; i++) {
            const struct place *place = &plan->places[i];
            if (place->host && (place->flag || place->mount.is_project))
                hide_on_host(plan, place->host, text_format("**/%s", pattern), gofer_words);
        }
        return;
    }
    const char *glob = wildcard;
    while (glob > pattern && glob[-1] != '/')
        glob--;
    const char *directory = text_format("%.*s", (int)(glob - pattern), pattern);
    hide(plan, path_absolute(base, directory), glob, gofer_words);
}

void plan_hide(struct plan *plan, struct strings *gofer_words)
{
    for (size_t i = 0; i < plan->options->hidden.count; i++)
        hide_pattern(plan, plan->options->hidden.items[i], gofer_words);
}
