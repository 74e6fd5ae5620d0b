/* Why a connection was allowed, kept so that new rules can be applied to it. */
#pragma once

#include "egress/rules.h"

enum grounds_kind {
    GROUNDS_LASTING,    /* no update takes it away: a granted socket, say */
    GROUNDS_ADDRESS,    /* `address` and `port` */
    GROUNDS_NAME,       /* `name` and `port`, which led to `address` */
    GROUNDS_NAME_ALONE, /* the same, with no address known */
    GROUNDS_PUBLISHED,  /* the host's `address` and `port` lead to `guest_port` */
};

struct grounds {
    enum grounds_kind kind;
    struct ip_address address;
    uint16_t port, guest_port;
    char name[NAME_BYTES];
};

bool grounds_hold(const struct grounds *grounds, const struct rules *rules);
