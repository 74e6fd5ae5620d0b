/* The fuzzed egress has no network. Its sockets are socket pairs whose other ends stay here,
 * nothing is ever connected, and the input answers its lookups. */
#pragma once

#include "egress/rules.h"
#include "tests/fuzz/support.h"

#define PROXY_ADDRESS "192.0.2.250"
#define ENDS_MAX 8

/* Descriptors. The oldest is closed to make room. */
struct ends {
    int fds[ENDS_MAX];
    unsigned count;
};

void ends_add(struct ends *ends, int fd);
/* The place of one, counted back from the newest; NULL if it has been closed. */
int *ends_pick(struct ends *ends, struct input *input);
void ends_close(struct ends *ends);

extern struct network {
    struct input *input;
    const struct rules *rules; /* Each connect and each lookup is held against these. */
    struct ends servers;
    int64_t now_ns;
    /* Called whenever the loop would wait. */
    void (*idle)(void);
} network;

struct ip_address network_pick_address(void);
/* Answers the oldest lookup. False if there is none. */
bool network_answer_lookup(void);
