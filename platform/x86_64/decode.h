/* The lengths of x86-64 instructions, and as much of their shape as moving one needs. */
#pragma once

#include "base/macros.h"

#define INSN_MAX_BYTES 15

enum decode_result {
    DECODE_OK,
    DECODE_INVALID,   /* no processor runs this */
    DECODE_UNKNOWN,   /* an encoding that the decoder does not know */
    DECODE_TRUNCATED, /* it is longer than the bytes given */
};

struct insn {
    uint8_t length;
    uint8_t map, opcode; /* map 0 has the one-byte opcodes, and map 1 those after 0x0f */
    uint8_t modrm;
    uint8_t rip_offset; /* where its rip-relative displacement is, or 0 */
    bool plain;         /* it has no prefix but REX */
};

/* May take an undefined opcode for a defined one, but never gets a defined one's length wrong. */
enum decode_result insn_decode(const uint8_t *code, size_t available, struct insn *insn);
