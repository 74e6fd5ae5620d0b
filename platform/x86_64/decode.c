/* An instruction is prefixes, an opcode, perhaps a ModRM operand, and perhaps an immediate. */
#include "platform/x86_64/decode.h"

#include <string.h>

/* What follows each opcode, in rows of 16.
 *   .  nothing         m  ModRM           p  it is a prefix    x  invalid    ?  unknown
 *   1, 2, 3, 4  that many bytes           z  2 or 4 bytes      v  2, 4 or 8  a  an address
 *   B  ModRM, 1 byte   Z  ModRM, z        t, T  as B, Z if ModRM selects TEST, else as m
 *   r  ModRM that always names registers  j  4 bytes, where vendors differ on a 0x66 prefix
 *   e  escape to another map              V  a VEX or EVEX prefix   R  REX2
 *   D  ModRM, 4 bytes */
static const char one_byte_forms[] = "mmmm1zxxmmmm1zxe"
                                     "mmmm1zxxmmmm1zxx"
                                     "mmmm1zpxmmmm1zpx"
                                     "mmmm1zpxmmmm1zpx"
                                     "pppppppppppppppp"
                                     "................"
                                     "xxVmppppzZ1B...."
                                     "1111111111111111"
                                     "BZxBmmmmmmmmmmmm"
                                     "..........x....."
                                     "aaaa....1z......"
                                     "11111111vvvvvvvv"
                                     "BB2.VVBZ3.2..1x."
                                     "mmmmxRx.mmmmmmmm"
                                     "11111111jjx1...."
                                     "p.pp..tT......mm";
static const char two_byte_forms[] = "mmmmx.....x.xm.B"
                                     "mmmmmmmmmmmmmmmm"
                                     "rrrrxxxxmmmmmmmm"
                                     "......x.exexxxxx"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "BBBBmmm.?mxxmmmm"
                                     "jjjjjjjjjjjjjjjj"
                                     "mmmmmmmmmmmmmmmm"
                                     "...mBmmm...mBmmm"
                                     "mmmmmmmmmmBmmmmm"
                                     "mmBmBBBm........"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm";

struct decoder {
    const uint8_t *code;
    size_t at;
    bool short_operand, short_address, wide;
};

static void read_prefixes(struct decoder *decoder, struct insn *insn)
{
    insn->plain = true;
    for (; decoder->at < INSN_MAX_BYTES; decoder->at++) {
        uint8_t byte = decoder->code[decoder->at];
        if (one_byte_forms[byte] != 'p')
            return;
        bool is_rex = byte >> 4 == 4;
        insn->plain &= is_rex;
        decoder->wide = is_rex && byte & 8; /* REX counts only right before the opcode. */
        decoder->short_operand |= byte == 0x66;
        decoder->short_address |= byte == 0x67;
    }
}

static char vector_form(const struct insn *insn)
{
    if (insn->map == 1 && insn->opcode == 0x77)
        return '.';
    if (insn->map <= 1 && insn->opcode >> 1 == (insn->map ? 0x42 : 0x3a))
        return '?'; /* the Xeon Phi's branches */
    if (insn->map == 3 || (insn->map == 1 && two_byte_forms[insn->opcode] == 'B'))
        return 'B';
    if (insn->map == 0 || insn->map > 7)
        return 'x';
    return insn->map == 4 || insn->map == 7 ? '?' : 'm';
}

static char read_opcode(struct decoder *decoder, struct insn *insn)
{
    const uint8_t *bytes = decoder->code + decoder->at++;
    char form = one_byte_forms[insn->opcode = bytes[0]];
    if (form == 'V') {
        size_t payload = bytes[0] == 0xc5 ? 1 : bytes[0] == 0xc4 ? 2 : 3;
        insn->map = payload == 1 ? 1 : bytes[1] & (payload == 2 ? 0x1f : 0x7);
        insn->opcode = bytes[1 + payload];
        insn->plain = false;
        decoder->at += payload + 1;
        return vector_form(insn);
    }
    if (bytes[0] == 0x8f && bytes[1] & 0x38) { /* XOP */
        insn->map = bytes[1] & 0x1f;
        insn->plain = false;
        decoder->at += 3;
        return insn->map == 8 ? 'B' : insn->map == 9 ? 'm' : insn->map == 10 ? 'D' : 'x';
    }
    if (form == 'R') {
        insn->plain = false;
        decoder->wide = bytes[1] & 8;
        decoder->at += 2;
        form = (bytes[1] & 0x80 ? two_byte_forms : one_byte_forms)[bytes[2]];
        return strchr("peVR", form) ? 'x' : form;
    }
    if (form != 'e')
        return form;
    insn->map = 1;
    form = two_byte_forms[insn->opcode = decoder->code[decoder->at++]];
    if (form != 'e')
        return form;
    insn->map = insn->opcode == 0x38 ? 2 : 3;
    insn->opcode = decoder->code[decoder->at++];
    return insn->map == 2 ? 'm' : 'B';
}

static void read_modrm(struct decoder *decoder, struct insn *insn, bool registers_only)
{
    insn->modrm = decoder->code[decoder->at++];
    unsigned mod = insn->modrm >> 6, base = insn->modrm & 7;
    if (mod == 3 || registers_only)
        return;
    if (base == 4)
        base = decoder->code[decoder->at++] & 7;
    else if (base == 5 && mod == 0)
        insn->rip_offset = (uint8_t)decoder->at;
    decoder->at += mod == 1 ? 1 : mod == 2 || base == 5 ? 4 : 0;
}

static size_t immediate_bytes(const struct decoder *decoder, const struct insn *insn, char form)
{
    size_t operand = decoder->short_operand && !decoder->wide ? 2 : 4;
    bool is_test = (insn->modrm & 0x30) == 0;
    switch (form) {
    case '1':
    case '2':
    case '3':
        return (size_t)(form - '0');
    case 'B':
        return 1;
    case 'D':
    case 'j':
        return 4;
    case 'z':
    case 'Z':
        return operand;
    case 'v':
        return decoder->wide ? 8 : operand;
    case 'a':
        return decoder->short_address ? 4 : 8;
    case 't':
        return is_test;
    case 'T':
        return is_test ? operand : 0;
    default:
        return 0;
    }
}

enum decode_result insn_decode(const uint8_t *code, size_t available, struct insn *insn)
{
    uint8_t padded[2 * INSN_MAX_BYTES] = {0};
    memcpy(padded, code, MIN(available, INSN_MAX_BYTES));
    struct decoder decoder = {.code = padded};
    *insn = (struct insn){0};
    read_prefixes(&decoder, insn);
    char form = read_opcode(&decoder, insn);
    if (strchr("mBDZtTr", form))
        read_modrm(&decoder, insn, form == 'r');
    decoder.at += immediate_bytes(&decoder, insn, form);
    insn->length = (uint8_t)decoder.at;

    if (decoder.at > INSN_MAX_BYTES)
        return DECODE_INVALID;
    if (decoder.at > available)
        return DECODE_TRUNCATED;
    if (form == '?' || (form == 'j' && decoder.short_operand && !decoder.wide))
        return DECODE_UNKNOWN;
    return form == 'x' ? DECODE_INVALID : DECODE_OK;
}
