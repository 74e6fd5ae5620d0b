/* Output that this process relays from pipes to its own descriptors, and the limit on it. */
#pragma once

#include "base/macros.h"

enum output_kind {
    OUTPUT_GUEST, /* counts against the limit */
    OUTPUT_LOG,
};

/* Returns the writing end of a new pipe that leads to `to`. */
int output_open(int to, enum output_kind kind);
/* What goes beyond `bytes` is dropped, and `exceeded` is called once. */
void output_limit(uint64_t bytes, void (*exceeded)(void));
/* Shows what is in the pipes now. */
void output_drain(void);
