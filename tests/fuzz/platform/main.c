/* What the platform reads of a guest: its code and its mailbox. The first byte chooses. */
#include "tests/fuzz/platform/parts.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static void (*const parts[])(struct input *) = {fuzz_decoder, fuzz_site, fuzz_mailbox,
                                                    fuzz_site};
    struct input input = {bytes, size};
    INPUT_PICK(&input, parts)(&input);
    return 0;
}
