/* How the supervisor starts egress, and what they tell each other.
 *
 * It executes EGRESS_PROGRAM with an empty environment and the two descriptors below, in the host's
 * network namespace, with the user's own credentials. It sends settings, then EGRESS_START, and
 * gets EGRESS_READY or EGRESS_FAILED. Egress confines itself, and exits when the supervisor's end
 * closes, or after EGRESS_FINISH. Short of a crash, it never exits for another reason.
 *
 * A message, either way, is one byte of its kind and then text, with no NUL. */
#pragma once

#define EGRESS_PROGRAM "stockade-egress"

/* One end each of two SOCK_SEQPACKET pairs. The sentry has the channel's other end. */
#define EGRESS_CONTROL_FD 3
#define EGRESS_CHANNEL_FD 4
#define EGRESS_TRAIL_FD 5 /* or closed; see base/trail.h */

#define EGRESS_CONTROL_BYTES_MAX 16384 /* in one message */
#define EGRESS_FINISH_MS 2000
#define EGRESS_RULES_MAX 4096 /* to allow, and again to deny */
#define EGRESS_PUBLISHED_MAX 256
#define EGRESS_NOTICES_MAX 100 /* different ones; the last says that no more will come */

enum egress_setting {
    EGRESS_SET_MODE = 1,      /* "none" (the default), "public" or "host" */
    EGRESS_SET_ALLOW,         /* one rule, as given to --allow; presets are already expanded */
    EGRESS_SET_DENY,          /* one rule */
    EGRESS_SET_PUBLISH,       /* "ADDRESS HOSTPORT GUESTPORT"; a numeric address without brackets */
    EGRESS_SET_SOCKET,        /* an absolute path, the same for the host and the guest */
    EGRESS_SET_SECRET,        /* "NAME\nHOST[,HOST]\nPLACEHOLDER\nVALUE" */
    EGRESS_SET_PROXY,         /* the upstream proxy's URL */
    EGRESS_SET_NO_PROXY,      /* the host's NO_PROXY */
    EGRESS_SET_CA_FILE,       /* a file of roots to verify servers with, in place of the system's */
    EGRESS_SET_IN_NAMESPACES, /* no text: user namespaces are known to work */
    /* No text; after EGRESS_START, once the sentry is dead. Egress sends on what the guest wrote
     * last, and exits with 0, within EGRESS_FINISH_MS. Read its notices until its end closes. */
    EGRESS_FINISH,
    EGRESS_START,         /* no text */
    EGRESS_SET_UPDATABLE, /* no text: EGRESS_UPDATE may follow */
    /* No text; after EGRESS_START. The mode, rules and ports sent since take the place of the old
     * ones, and what they do not allow is cut. A new port comes with its listening socket. The
     * answer is EGRESS_READY, or EGRESS_FAILED if nothing has changed. */
    EGRESS_UPDATE,
    /* The network namespace is a container's, where the guest may bind and listen. The text is the
     * path of its resolv.conf, with which egress resolves names if there are rules. */
    EGRESS_SET_CONTAINER,
    EGRESS_SET_LOW_PORTS, /* no text: it keeps CAP_NET_BIND_SERVICE */
};

enum egress_report {
    EGRESS_READY = 1, /* the sandbox's CA certificate in PEM, or nothing if there is no secret */
    EGRESS_FAILED,    /* why it cannot start, as a line for the user; it then waits to be killed */
    /* A line for the user, such as what was refused and which flag would allow it. Egress sends
     * each only once. It may hold the guest's text, so print it with log_notice. */
    EGRESS_NOTICE,
    EGRESS_WOKEN, /* from the process that is about to become a container's egress; no text */
};
