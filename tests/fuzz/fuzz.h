/* What each fuzz target defines. libFuzzer calls it, or else replay.c does. */
#pragma once

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
/* Optional; called once, before all else. */
int LLVMFuzzerInitialize(int *argc, char ***argv) __attribute__((weak));
