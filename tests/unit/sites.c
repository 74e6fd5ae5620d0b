/* The instruction decoder and the choice of what to rewrite, against Zydis. */
#include <link.h>
#include <string.h>

#include "platform/site.h"
#include "platform/x86_64/decode.h"
#include "syscall-tests/chance.h"
#include "syscall-tests/testing.h"
#include "tests/unit/true_decoder.h"

/* Zydis's length of the instruction, or 0 if it has none. */
static size_t true_length(const uint8_t *code, size_t available)
{
    ZydisDecodedInstruction insn;
    return true_decode(code, available, &insn) ? insn.length : 0;
}

TEST(no_valid_instruction_gets_a_wrong_length)
{
    static const uint8_t leads[] = {0x0f, 0x0f, 0x66, 0x67, 0xf2, 0xf3, 0x48, 0xc4, 0xc5, 0x62};
    size_t compared = 0;
    for (int round = 0; round < 1000000; round++) {
        uint8_t code[INSN_MAX_BYTES];
        for (size_t i = 0; i < sizeof(code); i++)
            code[i] = i < (size_t)round % 4 ? leads[pick(sizeof(leads))] : pick(UINT8_MAX + 1);
        struct insn insn;
        size_t length = true_length(code, sizeof(code));
        enum decode_result result = insn_decode(code, sizeof(code), &insn);
        if (!length || result == DECODE_UNKNOWN)
            continue;
        if (result != DECODE_OK || insn.length != length)
            fail_msg("%02x %02x %02x %02x %02x: %d, not %zu bytes", code[0], code[1], code[2],
                     code[3], code[4], insn.length, length);
        compared++;
    }
    assert_true(compared > 400000);
}

struct text {
    const uint8_t *start;
    size_t length;
};

static int find_libc_text(struct dl_phdr_info *object, UNUSED size_t size, void *out)
{
    for (int i = 0; strstr(object->dlpi_name, "/libc.so") && i < object->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X)
            *(struct text *)out = (struct text){
                (const uint8_t *)(object->dlpi_addr + segment->p_vaddr), segment->p_filesz};
    }
    return 0;
}

TEST(most_of_libcs_sites_are_rewritten_and_only_at_true_boundaries)
{
    struct text text = {0};
    dl_iterate_phdr(find_libc_text, &text);
    size_t starts[SITE_STEPS_MAX] = {0}, calls = 0, planned = 0;
    for (size_t at = 0, length, count = 0; at < text.length; at += length ? length : 1) {
        starts[count++ % SITE_STEPS_MAX] = at;
        length = true_length(text.start + at, text.length - at);
        if (at < SITE_WINDOW_BYTES || length != 2 || memcmp(text.start + at, "\x0f\x05", 2) != 0)
            continue;
        calls++;
        const uint8_t *end = text.start + at + 2;
        struct site site;
        uint8_t code[SITE_TRAMPOLINE_BYTES];
        if (!site_plan(end - SITE_WINDOW_BYTES, (uint64_t)end, (uint64_t)end + MIB, &site, code))
            continue;
        planned++;
        for (size_t step = 0; step < site.step_count; step++)
            assert_int_equal(
                site_untranslate(&site, site.trampoline + site.trampoline_offsets[step]),
                text.start + starts[(count - site.step_count + step) % SITE_STEPS_MAX]);
    }
    print_message("%zu of %zu sites\n", planned, calls);
    assert_true(calls > 100 && planned > calls * 3 / 4);
}

static bool plans(const char *tail, size_t length, uint64_t trampoline)
{
    uint8_t window[SITE_WINDOW_BYTES], code[SITE_TRAMPOLINE_BYTES];
    struct site site;
    memset(window, 0x90, sizeof(window));
    memcpy(window + sizeof(window) - length, tail, length);
    return site_plan(window, 8 * GIB, trampoline, &site, code);
}

TEST(what_cannot_be_proved_or_moved_is_refused)
{
    assert_true(plans("\xb8\x27\0\0\0\x0f\x05", 7, 9 * GIB));
    assert_false(plans("\xb8\x27\0\0\0\x0f\x05", 7, 11 * GIB));    /* out of reach */
    assert_false(plans("\xb8\x27\0\0\0\xcd\x80", 7, 9 * GIB));     /* another instruction */
    assert_false(plans("\xe8\x27\0\0\0\x0f\x05", 7, 9 * GIB));     /* a call */
    assert_false(plans("\xb8\x27\0\0\0\x5f\x0f\x05", 8, 9 * GIB)); /* a pop */
    assert_false(plans("\x31\xc0\x0f\x05", 4, 9 * GIB));           /* no room for a jump */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_valid_instruction_gets_a_wrong_length),
        cmocka_unit_test(most_of_libcs_sites_are_rewritten_and_only_at_true_boundaries),
        cmocka_unit_test(what_cannot_be_proved_or_moved_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
