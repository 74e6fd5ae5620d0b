/* Proves where instructions start before a system call, and moves them into a trampoline.
 *
 * Code cannot be decoded backward. But the true instruction stream has a start among any 15
 * consecutive bytes, and it reaches the call. So decode forward from each of the window's first 15
 * bytes: a boundary on every path that reaches the call is on the true one. */
#include "platform/site.h"

#include <string.h>

#include "platform/stub/layout.h"
#include "platform/x86_64/decode.h"

#define CALL_AT (SITE_WINDOW_BYTES - 2)
#define OPCODE_JUMP 0xe9

struct emitter {
    uint8_t *code;
    size_t length;
    uint64_t addr;
    bool failed;
};

/* Marks the boundaries that are certain. False if there is no telling. */
static bool prove_boundaries(const uint8_t *window, bool certain[CALL_AT])
{
    bool any = false;
    for (size_t start = 0; start < INSN_MAX_BYTES; start++) {
        bool on_path[CALL_AT] = {0};
        enum decode_result result = DECODE_OK;
        struct insn insn;
        for (size_t at = start; at < CALL_AT && result == DECODE_OK; at += insn.length) {
            on_path[at] = true;
            result = insn_decode(window + at, CALL_AT - at, &insn);
        }
        if (result == DECODE_UNKNOWN)
            return false;
        for (size_t at = 0; at < CALL_AT && result == DECODE_OK; at++)
            certain[at] = on_path[at] && (certain[at] || !any);
        any |= result == DECODE_OK;
    }
    return any;
}

static bool is_branch(const struct insn *insn)
{
    return insn->plain && insn->map <= 1 && insn->opcode >> 4 == (insn->map ? 8 : 7);
}

/* Moves, LEA, and the arithmetic and tests of the one-byte map: all fall through, and none cares
 * where it runs but for a rip-relative operand. */
static bool is_movable(const struct insn *insn)
{
    uint8_t opcode = insn->opcode;
    if (!insn->plain || insn->map != 0)
        return false;
    return opcode < 0x40 || opcode == 0x63 || (opcode >= 0x80 && opcode <= 0x85) ||
           (opcode >= 0x88 && opcode <= 0x8b) || opcode == 0x8d || opcode == 0x90 ||
           (opcode >= 0xb0 && opcode <= 0xbf) ||
           ((opcode == 0xc6 || opcode == 0xc7) && (insn->modrm & 0x38) == 0);
}

/* The offset of the last instruction that can hold the jump, or 0. */
static size_t choose_instruction(const uint8_t *window, const bool certain[CALL_AT])
{
    size_t end = CALL_AT, steps = 1;
    for (size_t at = CALL_AT - 1; at > 0; at--) {
        struct insn insn;
        if (!certain[at])
            continue;
        if (insn_decode(window + at, end - at, &insn) != DECODE_OK || at + insn.length != end ||
            !(is_movable(&insn) || is_branch(&insn)) || ++steps > SITE_STEPS_MAX)
            return 0;
        if (insn.length >= SITE_JUMP_BYTES)
            return at;
        end = at;
    }
    return 0;
}

static void emit(struct emitter *out, const void *bytes, size_t length)
{
    out->failed |= length > SITE_TRAMPOLINE_BYTES - out->length;
    if (!out->failed) {
        memcpy(out->code + out->length, bytes, length);
        out->length += length;
    }
}

/* Points the displacement that starts `back` bytes before the last instruction's end at `target`.
 */
static void aim(struct emitter *out, size_t back, uint64_t target)
{
    int64_t distance = (int64_t)(target - (out->addr + out->length));
    int32_t displacement = (int32_t)distance;
    out->failed |= displacement != distance;
    if (!out->failed)
        memcpy(out->code + out->length - back, &displacement, sizeof(displacement));
}

static int64_t displacement_at(const uint8_t *bytes, size_t size)
{
    int32_t value = bytes[0] < 0x80 ? bytes[0] : bytes[0] - 0x100;
    if (size == sizeof(value))
        memcpy(&value, bytes, size);
    return value;
}

static void emit_moved(struct emitter *out, const uint8_t *bytes, const struct insn *insn,
                       uint64_t addr)
{
    uint64_t next = addr + insn->length;
    if (is_branch(insn)) {
        size_t size = insn->map ? 4 : 1;
        emit(out, (uint8_t[]){0x0f, 0x80 | (insn->opcode & 0xf), 0, 0, 0, 0}, 6);
        aim(out, 4, next + (uint64_t)displacement_at(bytes + insn->length - size, size));
        return;
    }
    emit(out, bytes, insn->length);
    if (insn->rip_offset)
        aim(out, insn->length - insn->rip_offset,
            next + (uint64_t)displacement_at(bytes + insn->rip_offset, 4));
}

static void add_step(struct site *site, const struct emitter *out, size_t site_offset)
{
    site->trampoline_offsets[site->step_count] = (uint8_t)out->length;
    site->site_offsets[site->step_count++] = (uint8_t)site_offset;
}

bool site_plan(const uint8_t window[SITE_WINDOW_BYTES], uint64_t return_addr, uint64_t trampoline,
               struct site *site, uint8_t code[SITE_TRAMPOLINE_BYTES])
{
    bool certain[CALL_AT] = {0};
    if (window[CALL_AT] != 0x0f || window[CALL_AT + 1] != 0x05 ||
        !prove_boundaries(window, certain))
        return false;
    size_t first = choose_instruction(window, certain);
    if (!first)
        return false;

    uint64_t window_addr = return_addr - SITE_WINDOW_BYTES;
    *site = (struct site){.addr = window_addr + first, .trampoline = trampoline};
    memcpy(site->original, window + first, SITE_JUMP_BYTES);
    struct emitter jump = {.code = site->jump, .addr = site->addr};
    emit(&jump, (uint8_t[SITE_JUMP_BYTES]){OPCODE_JUMP}, SITE_JUMP_BYTES);
    aim(&jump, 4, trampoline);

    memset(code, 0xcc, SITE_TRAMPOLINE_BYTES);
    struct emitter out = {.code = code, .addr = trampoline};
    struct insn insn;
    for (size_t at = first; at < CALL_AT; at += insn.length) {
        insn_decode(window + at, CALL_AT - at, &insn);
        add_step(site, &out, at - first);
        emit_moved(&out, window + at, &insn, window_addr + at);
    }
    /* lea return_addr(%rip), %rcx; jmp *%gs:MAILBOX_ENTRY */
    add_step(site, &out, CALL_AT - first);
    emit(&out, (uint8_t[]){0x48, 0x8d, 0x0d, 0, 0, 0, 0}, 7);
    aim(&out, 4, return_addr);
    emit(&out, (uint8_t[]){0x65, 0xff, 0x24, 0x25, MAILBOX_ENTRY & 0xff, MAILBOX_ENTRY >> 8, 0, 0},
         8);
    return !jump.failed && !out.failed;
}

uint64_t site_untranslate(const struct site *site, uint64_t addr)
{
    size_t step = site->step_count - 1U;
    while (step && site->trampoline + site->trampoline_offsets[step] > addr)
        step--;
    return site->addr + site->site_offsets[step];
}
