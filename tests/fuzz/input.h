/* Takes a fuzzer's input apart. */
#pragma once

#include <string.h>

#include "base/macros.h"

/* Reads as zeroes past its end. */
struct input {
    const uint8_t *bytes;
    size_t left;
};

/* Fills `into`, and returns how much of it came from the input. */
static inline size_t input_fill(struct input *input, void *into, size_t length)
{
    size_t taken = MIN(length, input->left);
    memcpy(into, input->bytes, taken);
    memset((char *)into + taken, 0, length - taken);
    input->bytes += taken;
    input->left -= taken;
    return taken;
}

/* A number of up to 8 bytes. */
static inline uint64_t input_take(struct input *input, size_t length)
{
    uint64_t value = 0;
    input_fill(input, &value, length);
    return value;
}

/* One of the elements of an array. */
#define INPUT_PICK(input, array) ((array)[input_take(input, 1) % ARRAY_SIZE(array)])

/* Takes the bytes up to the next line that is only "%%". Unlike a length in front, this survives a
 * mutation that inserts or removes bytes. */
static inline struct input input_part(struct input *input)
{
    static const char mark[] = "\n%%\n";
    const uint8_t *end = memmem(input->bytes, input->left, mark, strlen(mark));
    struct input part = {input->bytes, end ? (size_t)(end - input->bytes) : input->left};
    size_t taken = part.left + (end ? strlen(mark) : 0);
    input->bytes += taken;
    input->left -= taken;
    return part;
}
