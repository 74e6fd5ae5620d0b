/* How the supervisor starts the gofer, and what it tells it.
 *
 * It executes GOFER_PROGRAM with an empty environment and the two descriptors below, outside the
 * sentry's process group and pid namespace, and with the user's own credentials. The gofer confines
 * itself. Nobody needs to wait for that: the sentry's first request does.
 *
 * The arguments are pairs of a word and a value. Paths are absolute host paths with no symbolic
 * link, "." or ".." in them. In a pattern each component is matched as by fnmatch(3), a leading
 * dot being ordinary, and a component "**" stands for any number of components. */
#pragma once

#include <stdint.h>

#define GOFER_PROGRAM "stockade-gofer"

/* One end each of two SOCK_SEQPACKET pairs. The sentry passes its end to gofer_connect. */
#define GOFER_CONTROL_FD 3
#define GOFER_CHANNEL_FD 4
#define GOFER_TRAIL_FD 5 /* or closed; see base/trail.h */

/* Trees: a directory or a regular file each, numbered from 0 in the order given. A tree that is
 * not writable stays so when it is reached through a writable one around it. */
#define GOFER_READ "read"     /* path: read-only; copy-on-write is the sentry's business */
#define GOFER_SYSTEM "system" /* path: read-only, and only what every user may read */
#define GOFER_WRITE "write"   /* path: writable */
/* A relative pattern. If a tree is followed by any, it shows only what they match, all that is
 * below that, and the directories on the way. */
#define GOFER_ONLY "only"
/* A relative pattern after a tree. What it matches is protected in that tree, and in no other. */
#define GOFER_PROTECT_GLOB "protect-glob"

/* The path of the tree that it follows, which is then shown without the mounts below it. Only in a
 * container. */
#define GOFER_ALONE "alone"
/* The path of the tree that it follows, which is a container's root. The gofer must be root of its
 * user namespace, and stays in that. It then gives files any owner in each writable tree, and
 * setuid and setgid bits in this one. */
#define GOFER_CONTAINER "container"

/* Rules for all trees, in any position. They cover all that is below what they name, whole trees
 * too, and it need not exist: then it cannot be made. Its ancestors cannot be renamed, removed or
 * replaced. A rule does not follow symbolic links: name the link and its target. */
#define GOFER_HIDE "hide"           /* path: as if it were not there */
#define GOFER_HIDE_GLOB "hide-glob" /* absolute pattern: the same */
#define GOFER_PROTECT "protect"     /* path: read-only */

/* The path of a volume's newest generation. Volumes are numbered from 0, and share one pool. */
#define GOFER_VOLUME "volume"
#define GOFER_VOLUMES_MAX 33

/* A word without a value, and the first if it is given: user namespaces are known to work. Some
 * hosts let a process into one and then deny it the rest, with no way back, so the gofer does not
 * try by itself. */
#define GOFER_IN_NAMESPACES "in-namespaces"

#define GOFER_TREES_MAX 256
/* Components in all rules and GOFER_ONLY patterns together. */
#define GOFER_RULE_PARTS_MAX 4096

/* Supervisor to gofer, once. When the supervisor's end closes, the gofer kills this group, if it
 * has been told one, and exits. Short of a crash, it never exits for another reason.
 *
 * A second one may come before the sentry's first request, with a socket. The gofer then sends a
 * byte and each memfd that it makes there, before the sentry gets it. All openings of such a memfd
 * are made by path, since the host's leases overlook the first.
 *
 * A message of one byte brings a descriptor, which the gofer keeps open for the lock that it holds.
 */
struct gofer_sentry_notice {
    int32_t process_group;
};

/* Gofer to supervisor, only if it cannot start; it then answers no request and waits to be killed.
 * For a tree, print `cannot show "PATH": REASON; check the path given to FLAG`. */
struct gofer_failure {
    int32_t tree;     /* or -1 if no tree is to blame, and `reason` says it all */
    char reason[508]; /* NUL-terminated */
};
