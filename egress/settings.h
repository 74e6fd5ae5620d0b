/* What the supervisor has asked for. */
#pragma once

#include "egress/rules.h"

struct settings {
    struct rules rules;
    bool in_namespaces, is_updatable, binds_low_ports;
    char *resolver_file;        /* NULL but in a container */
    const char *ca_certificate; /* NULL without secrets */
};

/* Reads up to EGRESS_START, and hands each part its share. Does not return if one is wrong. */
void settings_receive(struct settings *settings);
/* Takes a later message, and owns `fd`. False if it is no part of an update. */
MUST_CHECK bool settings_update(struct settings *settings, int kind, char *text, int fd);
