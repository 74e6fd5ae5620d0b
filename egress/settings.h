/* What the supervisor has asked for. */
#pragma once

#include "egress/rules.h"

struct settings {
    struct rules rules;
    bool in_namespaces;
    const char *ca_certificate; /* NULL without secrets */
};

/* Reads up to EGRESS_START, and hands each part its share. Does not return if one is wrong. */
void settings_receive(struct settings *settings);
