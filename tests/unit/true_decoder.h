/* Zydis, which our own decoder is held against. */
#pragma once

#include <Zydis/Zydis.h>
#include <stdbool.h>

static inline bool true_decode(const uint8_t *code, size_t available, ZydisDecodedInstruction *insn)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
#if __has_include(<Zydis/Encoder.h>) /* version 4 */
    return ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, code, available, insn));
#else
    return ZYAN_SUCCESS(ZydisDecoderDecodeBuffer(&decoder, code, available, insn));
#endif
}
