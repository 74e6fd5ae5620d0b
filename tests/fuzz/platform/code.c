/* The instruction decoder and the site planner, against Zydis. */
#include "base/alloc.h"
#include "platform/site.h"
#include "platform/x86_64/decode.h"
#include "tests/fuzz/platform/parts.h"
#include "tests/unit/true_decoder.h"

#define CALL_AT (SITE_WINDOW_BYTES - 2)
#define WINDOW_ADDR (16 * GIB)
#define OPCODE_NOP 0x90

void fuzz_decoder(struct input *input)
{
    AUTO(mem) uint8_t *code = (uint8_t *)input_copy(*input);
    for (size_t at = 0; at < MIN(input->left, SITE_WINDOW_BYTES); at++) {
        struct insn insn;
        ZydisDecodedInstruction truth;
        enum decode_result result = insn_decode(code + at, input->left - at, &insn);
        CHECK(result != DECODE_OK || (insn.length > 0 && insn.length <= input->left - at));
        if (result != DECODE_UNKNOWN && true_decode(code + at, input->left - at, &truth))
            CHECK(result == DECODE_OK && insn.length == truth.length);
    }
}

/* Where its relative operand leads, or 0. */
static uint64_t target_of(const ZydisDecodedInstruction *insn, uint64_t addr)
{
    if (!(insn->attributes & ZYDIS_ATTRIB_IS_RELATIVE))
        return 0;
    int64_t distance =
        insn->raw.imm[0].is_relative ? insn->raw.imm[0].value.s : insn->raw.disp.value;
    return addr + insn->length + (uint64_t)distance;
}

/* Whichever stream of instructions is the true one, the jump replaces the start of one. */
static void check_boundary(const uint8_t *window, size_t site_at)
{
    for (size_t start = 0; start < INSN_MAX_BYTES; start++) {
        ZydisDecodedInstruction insn;
        bool is_on_path = false;
        size_t at = start;
        for (; at < CALL_AT && true_decode(window + at, CALL_AT - at, &insn); at += insn.length)
            is_on_path |= at == site_at;
        CHECK(at != CALL_AT || is_on_path);
    }
}

static void check_step(const struct site *site, size_t step, const uint8_t *window,
                       const uint8_t *code)
{
    size_t from = site->addr - WINDOW_ADDR + site->site_offsets[step];
    size_t to = site->trampoline_offsets[step];
    ZydisDecodedInstruction original;
    ZydisDecodedInstruction moved;
    CHECK(site_untranslate(site, site->trampoline + to) == WINDOW_ADDR + from);
    if (!true_decode(window + from, SITE_WINDOW_BYTES - from, &original))
        return; /* It faults in either place. */
    CHECK(true_decode(code + to, SITE_TRAMPOLINE_BYTES - to, &moved));
    uint64_t target = target_of(&moved, site->trampoline + to);
    if (step + 1 == site->step_count) {
        CHECK(from == CALL_AT && target == WINDOW_ADDR + SITE_WINDOW_BYTES);
        return;
    }
    CHECK(step > 0 || original.length >= SITE_JUMP_BYTES);
    CHECK(moved.mnemonic == original.mnemonic &&
          target == target_of(&original, WINDOW_ADDR + from));
    CHECK(to + moved.length == site->trampoline_offsets[step + 1]);
    CHECK(target || memcmp(code + to, window + from, original.length) == 0);
}

/* Four bytes say where the trampoline is, and the rest is the code before a system call. */
void fuzz_site(struct input *input)
{
    uint64_t trampoline = WINDOW_ADDR + (uint64_t)(int64_t)(int32_t)input_take(input, 4);
    uint8_t window[SITE_WINDOW_BYTES] = {[CALL_AT] = 0x0f, 0x05};
    size_t length = MIN(input->left, CALL_AT);
    memset(window, OPCODE_NOP, CALL_AT);
    input_fill(input, window + CALL_AT - length, length);

    struct site site;
    uint8_t code[SITE_TRAMPOLINE_BYTES];
    if (!site_plan(window, WINDOW_ADDR + SITE_WINDOW_BYTES, trampoline, &site, code))
        return;
    ZydisDecodedInstruction jump;
    CHECK(true_decode(site.jump, sizeof(site.jump), &jump) &&
          target_of(&jump, site.addr) == trampoline);
    check_boundary(window, site.addr - WINDOW_ADDR);
    for (size_t step = 0; step < site.step_count; step++)
        check_step(&site, step, window, code);
}
