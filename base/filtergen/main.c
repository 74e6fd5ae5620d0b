/* The filter compiler. The build links it with one table, RULES, and it writes a C file that
 * defines FILTERS: a BPF program for each combination of `when` bits. A call that no rule allows
 * meets REFUSAL, and so does every call through the 32-bit and x32 entries. */
#include <err.h>
#include <seccomp.h>
#include <stdio.h>
#include <string.h>

#include "base/confine.h"

#define TEXT_OF(name) #name
#define NAME_OF(macro) TEXT_OF(macro)
#define OPTIMIZE_AS_BINARY_TREE 2

extern const struct host_rule RULES[];

static void check(int result, const char *what)
{
    if (result < 0)
        errx(1, "cannot compile %s: %s: %s", NAME_OF(RULES), what, strerror(-result));
}

static void add_rule(scmp_filter_ctx filter, const struct host_rule *rule)
{
    static const uint32_t actions[] = {
        [HOST_RULE_ALLOW] = SCMP_ACT_ALLOW,
        [HOST_RULE_ENOSYS] = SCMP_ACT_ERRNO(ENOSYS),
    };
    if (!rule->why)
        errx(1, "the rule for %s in %s gives no reason", rule->name, NAME_OF(RULES));

    struct scmp_arg_cmp tests[ARRAY_SIZE(rule->args)];
    unsigned count = 0;
    for (size_t i = 0; i < ARRAY_SIZE(rule->args); i++) {
        const struct host_rule_arg *arg = &rule->args[i];
        if (arg->mask == UINT64_MAX)
            tests[count++] = SCMP_CMP64(arg->index, SCMP_CMP_EQ, arg->value, 0);
        else if (arg->mask)
            tests[count++] = SCMP_CMP64(arg->index, SCMP_CMP_MASKED_EQ, arg->mask, arg->value);
    }
    check(seccomp_rule_add_exact_array(filter, actions[rule->action], rule->number, count, tests),
          rule->name);
}

/* Prints the array `code_WHEN`. A tree of call numbers keeps every call cheap, and shortens the
 * host's dry run of all numbers when the filter is installed. */
static void print_variant(unsigned when)
{
    scmp_filter_ctx filter = seccomp_init(REFUSAL);
    FILE *bpf = tmpfile();
    if (!filter || !bpf)
        err(1, "cannot start a filter");
    check(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, REFUSAL), "foreign entries");
    check(seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, OPTIMIZE_AS_BINARY_TREE), "the tree");
    for (const struct host_rule *rule = RULES; rule->name; rule++) {
        if ((rule->when & ~when) == 0)
            add_rule(filter, rule);
    }
    check(seccomp_export_bpf(filter, fileno(bpf)), "export");
    seccomp_release(filter);

    printf("static const struct sock_filter code_%u[] = {\n", when);
    rewind(bpf);
    for (struct sock_filter step; fread(&step, sizeof(step), 1, bpf) == 1;)
        printf("    {%#x, %u, %u, %#x},\n", step.code, step.jt, step.jf, step.k);
    printf("};\n");
    IGNORE(fclose(bpf));
}

static bool is_possible(unsigned when)
{
    const unsigned platforms = WHEN_SECCOMP | WHEN_PTRACE;
    const unsigned scopes = WHEN_SIGNALS_SCOPED | WHEN_SIGNALS_UNSCOPED;
    return (when & platforms) != platforms && (when & scopes) != scopes;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(1, "usage: %s OUTPUT.c", argv[0]);
    if (!freopen(argv[1], "w", stdout))
        err(1, "cannot write %s", argv[1]);
    /* The program is for the kernel that runs Stockade, not for the one that builds it. */
    check(seccomp_api_set(6), "the feature level");

    unsigned tested = 0; /* variants that differ only in other bits share their code */
    for (const struct host_rule *rule = RULES; rule->name; rule++)
        tested |= rule->when;

    printf("/* Generated from %s. */\n#include \"base/confine.h\"\n", NAME_OF(RULES));
    for (unsigned when = 0; when < FILTER_VARIANTS; when++) {
        if (is_possible(when) && (when & ~tested) == 0)
            print_variant(when);
    }
    printf("const struct filter_program %s[FILTER_VARIANTS] = {\n", NAME_OF(FILTERS));
    for (unsigned when = 0; when < FILTER_VARIANTS; when++) {
        if (is_possible(when))
            printf("    [%u] = {code_%u, ARRAY_SIZE(code_%u)},\n", when, when & tested,
                   when & tested);
    }
    printf("};\n");
    return fclose(stdout) == 0 ? 0 : 1;
}
