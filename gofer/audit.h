/* Puts each change to a host tree on the gofer's trail, before it is made. */
#pragma once

#include "gofer/serve.h"

/* Returns what `serve` does, unless the change cannot be recorded: then it is not made. */
int64_t audit_serve(struct call *call, int64_t (*serve)(struct call *call));
