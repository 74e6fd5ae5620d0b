/* A policy in the making. The parts of the default policy add their places first, and the user's
 * options then replace the ones that they cover. */
#pragma once

#include "cli/policy/policy.h"

#define STANDARD_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* One entry of the guest's tree. */
struct place {
    struct mount_config mount;
    const char *host;               /* of a host tree: the real path */
    const char *flag;               /* that asked for it; NULL in the default policy */
    struct strings only;            /* the patterns that a host tree is limited to, if any */
    struct strings protected_globs; /* relative to a host tree */
    bool is_system;                 /* shows only what every user may read */
    bool is_essential;              /* stays when the user shows a tree around it */
    bool fills_gap;                 /* a made entry that is left out where a host tree is shown */
};

struct plan {
    const struct options *options;
    struct sandbox_config *sandbox;
    struct network_policy *network;
    struct strings variables;   /* NAME=VALUE, that presets and secrets add to the default policy */
    const char *cwd;            /* the user's; NULL if it is gone */
    struct strings host_homes;  /* real paths of $HOME, the account's home and sudo's caller's */
    const char *home;           /* the guest's */
    const char *user_name;      /* the guest's */
    const char *passwd, *group; /* the text of the guest's account files */
    const char *work_tree;      /* the project, even with --no-project; NULL if there is none */
    const char *project;        /* NULL if none is shown */
    struct place *places;
    size_t place_count;
};

/* plan.c. A place replaces an earlier one at its path. The pointer lasts until the next change. */
struct place *plan_add(struct plan *plan, enum mount_kind kind, const char *path, uint32_t mode);
/* A copy-on-write host tree, limited to the space-separated patterns in `only` unless NULL. */
struct place *plan_show(struct plan *plan, const char *host, const char *path, const char *only);
struct place *plan_add_file(struct plan *plan, const char *path, const char *text);
void plan_give_to_guest(const struct plan *plan, struct place *place);
/* A link that fills a gap. */
void plan_add_link(struct plan *plan, const char *path, const char *target);
void plan_remove(struct plan *plan, size_t index);
/* The innermost mount or link at or above `path`, or NULL. */
const struct place *plan_holder(const struct plan *plan, const char *path);
/* Whether a host tree's patterns let `name`, which is relative to it, through. */
bool place_admits(const struct place *place, const char *name);
/* Whether the guest finds the host's own `path` there. */
bool plan_shows(const struct plan *plan, const char *path);
/* Whether showing `path` would show the user's whole home. */
bool plan_exposes_home(const struct plan *plan, const char *path);

/* links.c. Where a path leads on the host, whether or not anything is there. */
struct route {
    const char *end;
    struct strings links; /* the real paths of those that were followed */
};
/* `base` is a real path. */
struct route route_of(const char *base, const char *path);
/* Where the link at `path` points, one step on; NULL if it is no link. */
const char *link_target(const char *path);
/* The route's first link that lies in the work tree, or NULL. With `may_stay`, a route that ends in
 * the work tree has none. */
const char *plan_project_link(const struct plan *plan, const struct route *route, bool may_stay);
/* Ends the process if a link in the work tree takes the user's `path` out of it, or, if the guest
 * `writes` there, anywhere. */
void plan_check_named(const struct plan *plan, const char *path, const char *flag, bool writes);

/* The parts of the default policy, in order. */
void plan_identity(struct plan *plan);
void plan_find_work_tree(struct plan *plan);
void plan_system(struct plan *plan);
void plan_home(struct plan *plan);
void plan_project(struct plan *plan);
void plan_toolchains(struct plan *plan);
void plan_network(struct plan *plan);

/* system.c: shows what every user may read of `path`, if it exists; `only` is as for plan_show. */
void plan_show_system(struct plan *plan, const char *path, const char *only);

/* secrets.c. Gives the guest a bundle of root certificates, for policy_trust to complete. */
void plan_trust(struct plan *plan);
/* Takes each secret's value from the user's `given` variables or else from our own, and appends
 * a variable with its placeholder. */
void plan_secrets(struct plan *plan, struct strings *given);
/* Ends the process if the finished policy would hand a secret's value to the sentry. */
void plan_check_secrets(const struct plan *plan);

/* Once the user's mounts are in: */
void plan_git_directory(struct plan *plan);
void plan_sockets(struct plan *plan);
void plan_hide(struct plan *plan, struct strings *gofer_words);
void plan_protect_git(struct plan *plan, struct strings *gofer_words);
void plan_environment(struct plan *plan);
