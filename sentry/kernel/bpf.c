/* The checker and the interpreter of seccomp's classic BPF. A checked program has only known
 * instructions, loads only what exists, jumps only forward and within itself, and ends in a return.
 */
#include "sentry/kernel/bpf.h"

#include <string.h>

#include "base/alloc.h"

#define WORD_BITS 32

static bool valid_arithmetic(const struct linux_bpf_insn *insn)
{
    bool is_constant = !(insn->code & LINUX_BPF_X);
    switch (insn->code & LINUX_BPF_OP_MASK) {
    case LINUX_BPF_ADD:
    case LINUX_BPF_SUB:
    case LINUX_BPF_MUL:
    case LINUX_BPF_OR:
    case LINUX_BPF_AND:
    case LINUX_BPF_XOR:
        return true;
    case LINUX_BPF_DIV:
        return !is_constant || insn->k != 0;
    case LINUX_BPF_LSH:
    case LINUX_BPF_RSH:
        return !is_constant || insn->k < WORD_BITS;
    case LINUX_BPF_NEG:
        return is_constant;
    default:
        return false;
    }
}

/* `after` instructions follow this one. */
static bool valid_insn(const struct linux_bpf_insn *insn, size_t after)
{
    int operation = insn->code & LINUX_BPF_OP_MASK;
    if (insn->code > UINT8_MAX)
        return false;
    if ((insn->code & LINUX_BPF_CLASS_MASK) == LINUX_BPF_ALU)
        return valid_arithmetic(insn);
    if ((insn->code & LINUX_BPF_CLASS_MASK) == LINUX_BPF_JMP && operation != LINUX_BPF_JA)
        return operation <= LINUX_BPF_JSET && insn->if_true < after && insn->if_false < after;

    switch (insn->code) {
    case LINUX_BPF_JMP | LINUX_BPF_JA:
        return insn->k < after;
    case LINUX_BPF_LD | LINUX_BPF_ABS:
        return insn->k < sizeof(struct linux_seccomp_data) && insn->k % sizeof(uint32_t) == 0;
    case LINUX_BPF_LD | LINUX_BPF_MEM:
    case LINUX_BPF_LDX | LINUX_BPF_MEM:
    case LINUX_BPF_ST:
    case LINUX_BPF_STX:
        return insn->k < LINUX_BPF_MEMWORDS;
    case LINUX_BPF_LD:
    case LINUX_BPF_LDX:
    case LINUX_BPF_LD | LINUX_BPF_LEN:
    case LINUX_BPF_LDX | LINUX_BPF_LEN:
    case LINUX_BPF_MISC | LINUX_BPF_TAX:
    case LINUX_BPF_MISC | LINUX_BPF_TXA:
    case LINUX_BPF_RET:
    case LINUX_BPF_RET | LINUX_BPF_A:
        return true;
    default:
        return false;
    }
}

/* Refuses a program in which some path loads a scratch word that it has not stored. */
static int check_scratch(const struct linux_bpf_insn *program, size_t length)
{
    /* For each instruction, the words that some jump to it leaves unset. */
    AUTO(mem) uint16_t *unset_by_jumps = mem_array(length, sizeof(uint16_t));
    if (!unset_by_jumps)
        return -ENOMEM;
    uint16_t unset = UINT16_MAX;
    for (size_t i = 0; i < length; i++) {
        const struct linux_bpf_insn *insn = &program[i];
        int class = insn->code & LINUX_BPF_CLASS_MASK;
        unset |= unset_by_jumps[i];
        if (class == LINUX_BPF_ST || class == LINUX_BPF_STX) {
            unset &= (uint16_t) ~(1U << insn->k);
        } else if (class == LINUX_BPF_JMP) {
            bool always = insn->code == (LINUX_BPF_JMP | LINUX_BPF_JA);
            unset_by_jumps[i + 1 + (always ? insn->k : insn->if_true)] |= unset;
            unset_by_jumps[i + 1 + (always ? insn->k : insn->if_false)] |= unset;
            unset = 0;
        } else if ((insn->code & ~LINUX_BPF_LDX) == LINUX_BPF_MEM && (unset >> insn->k & 1)) {
            return -EINVAL;
        }
    }
    return 0;
}

int bpf_check(const struct linux_bpf_insn *program, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        if (!valid_insn(&program[i], length - i - 1))
            return -EINVAL;
    }
    if ((program[length - 1].code & LINUX_BPF_CLASS_MASK) != LINUX_BPF_RET)
        return -EINVAL;
    return check_scratch(program, length);
}

static uint32_t load(const struct linux_bpf_insn *insn, const struct linux_seccomp_data *data,
                     const uint32_t *scratch)
{
    uint32_t word;
    switch (insn->code & LINUX_BPF_OP_MASK) {
    case LINUX_BPF_IMM:
        return insn->k;
    case LINUX_BPF_MEM:
        return scratch[insn->k];
    case LINUX_BPF_LEN:
        return sizeof(*data);
    default:
        memcpy(&word, (const char *)data + insn->k, sizeof(word));
        return word;
    }
}

/* Division is left to the caller, as it can end the program. */
static uint32_t compute(int operation, uint32_t a, uint32_t operand)
{
    switch (operation) {
    case LINUX_BPF_ADD:
        return a + operand;
    case LINUX_BPF_SUB:
        return a - operand;
    case LINUX_BPF_MUL:
        return a * operand;
    case LINUX_BPF_OR:
        return a | operand;
    case LINUX_BPF_AND:
        return a & operand;
    case LINUX_BPF_LSH:
        return a << operand % WORD_BITS;
    case LINUX_BPF_RSH:
        return a >> operand % WORD_BITS;
    case LINUX_BPF_XOR:
        return a ^ operand;
    default:
        return -a;
    }
}

/* How many instructions a jump skips. */
static uint32_t distance(const struct linux_bpf_insn *insn, uint32_t a, uint32_t operand)
{
    switch (insn->code & LINUX_BPF_OP_MASK) {
    case LINUX_BPF_JEQ:
        return a == operand ? insn->if_true : insn->if_false;
    case LINUX_BPF_JGT:
        return a > operand ? insn->if_true : insn->if_false;
    case LINUX_BPF_JGE:
        return a >= operand ? insn->if_true : insn->if_false;
    case LINUX_BPF_JSET:
        return a & operand ? insn->if_true : insn->if_false;
    default:
        return insn->k;
    }
}

/* A load from `known_bytes` on ends it with the verdict 0. */
static uint32_t run(const struct linux_bpf_insn *program, const struct linux_seccomp_data *data,
                    size_t known_bytes)
{
    uint32_t a = 0, x = 0, scratch[LINUX_BPF_MEMWORDS] = {0};
    for (const struct linux_bpf_insn *insn = program;; insn++) {
        int operation = insn->code & LINUX_BPF_OP_MASK;
        uint32_t operand = insn->code & LINUX_BPF_X ? x : insn->k;
        switch (insn->code & LINUX_BPF_CLASS_MASK) {
        case LINUX_BPF_LD:
            if (operation == LINUX_BPF_ABS && insn->k >= known_bytes)
                return 0;
            a = load(insn, data, scratch);
            break;
        case LINUX_BPF_LDX:
            x = load(insn, data, scratch);
            break;
        case LINUX_BPF_ST:
            scratch[insn->k] = a;
            break;
        case LINUX_BPF_STX:
            scratch[insn->k] = x;
            break;
        case LINUX_BPF_ALU:
            if (operation == LINUX_BPF_DIV && operand == 0)
                return 0;
            a = operation == LINUX_BPF_DIV ? a / operand : compute(operation, a, operand);
            break;
        case LINUX_BPF_JMP:
            insn += distance(insn, a, operand);
            break;
        case LINUX_BPF_MISC:
            if (operation == LINUX_BPF_TXA)
                a = x;
            else
                x = a;
            break;
        default:
            return operation == LINUX_BPF_A ? a : insn->k;
        }
    }
}

uint32_t bpf_run(const struct linux_bpf_insn *program, const struct linux_seccomp_data *data)
{
    return run(program, data, sizeof(*data));
}

bool bpf_always_allows(const struct linux_bpf_insn *program, const struct linux_seccomp_data *data)
{
    return run(program, data, offsetof(struct linux_seccomp_data, instruction_pointer)) ==
           LINUX_SECCOMP_RET_ALLOW;
}
