/* The parts of the platform's target. */
#pragma once

#include "tests/fuzz/support.h"

void fuzz_decoder(struct input *input);
void fuzz_site(struct input *input);
void fuzz_mailbox(struct input *input);
