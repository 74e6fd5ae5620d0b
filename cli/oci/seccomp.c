/* Turns a profile into BPF with libseccomp, and reads it as runc does. */
#include "cli/oci/seccomp.h"

#include <linux/filter.h>
#include <seccomp.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "abi/syscall_table.h"
#include "base/host.h"

#define OPTIMIZE_AS_BINARY_TREE 2
#define API_WITH_ALL_ACTIONS 6
#define RULES_MAX 4096
#define TESTS_PER_MEASURE 256
#define ERRNO_MAX 4095
#define PROLOGUE_STEPS 3

static const char *const action_names[] = {
    "SCMP_ACT_ALLOW", "SCMP_ACT_LOG",  "SCMP_ACT_ERRNO",       "SCMP_ACT_TRACE",
    "SCMP_ACT_TRAP",  "SCMP_ACT_KILL", "SCMP_ACT_KILL_THREAD", "SCMP_ACT_KILL_PROCESS",
};
static const uint32_t actions[] = {
    SCMP_ACT_ALLOW, SCMP_ACT_LOG,  SCMP_ACT_ERRNO(0),    SCMP_ACT_TRACE(0),
    SCMP_ACT_TRAP,  SCMP_ACT_KILL, SCMP_ACT_KILL_THREAD, SCMP_ACT_KILL_PROCESS,
};
/* In the order of enum scmp_compare. */
static const char *const operator_names[] = {
    "SCMP_CMP_NE", "SCMP_CMP_LT", "SCMP_CMP_LE",        "SCMP_CMP_EQ",
    "SCMP_CMP_GE", "SCMP_CMP_GT", "SCMP_CMP_MASKED_EQ",
};
/* A new process has one thread, and the other two concern the host's log and speculation. */
static const char *const flag_names[] = {"SECCOMP_FILTER_FLAG_TSYNC", "SECCOMP_FILTER_FLAG_LOG",
                                         "SECCOMP_FILTER_FLAG_SPEC_ALLOW"};

struct compiler {
    scmp_filter_ctx filter;
    uint32_t default_action;
    int highest_call;
    size_t rule_count, unmeasured_tests;
};

static size_t choose(const struct field *object, const char *key, const char *const *names,
                     size_t count)
{
    const char *word = field_needed_text(object, key);
    int index = name_index(names, count, word);
    if (index < 0)
        field_fail(object, "\"%s\" is not supported", word);
    return (size_t)MAX(index, 0);
}

static uint32_t parse_action(const struct field *object, const char *key, const char *errno_key)
{
    uint32_t action = actions[choose(object, key, action_names, ARRAY_SIZE(actions))];
    if (action != SCMP_ACT_ERRNO(0) && action != SCMP_ACT_TRACE(0))
        return action;
    return action |
           (field_has(object, errno_key) ? (uint32_t)field_unsigned(object, errno_key, ERRNO_MAX)
                                         : EPERM);
}

/* -1 for a call of another architecture, or of a later Linux. */
static int call_number(const char *name)
{
    for (int number = 0; number < LINUX_SYSCALL_LIMIT; number++) {
        if (syscall_table[number].name && strcmp(syscall_table[number].name, name) == 0)
            return number;
    }
    return -1;
}

static struct seccomp_program export_program(const struct compiler *compiler,
                                             const struct field *profile)
{
    /* A call that is newer than the profile must seem missing, or libc would not fall back. */
    const struct sock_filter prologue[PROLOGUE_STEPS] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, (uint32_t)compiler->highest_call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SCMP_ACT_ERRNO(ENOSYS)),
    };
    uint32_t otherwise = compiler->default_action;
    bool is_permissive = otherwise == SCMP_ACT_ALLOW || otherwise == SCMP_ACT_LOG ||
                         (otherwise & ~(uint32_t)ERRNO_MAX) == SCMP_ACT_TRACE(0);
    size_t skipped = is_permissive || compiler->highest_call < 0 ? 0 : sizeof(prologue);

    static struct sock_filter steps[BPF_MAXINSNS + 1];
    memcpy(steps, prologue, skipped);
    AUTO(fd) int memfd = (int)host_call(SYS_memfd_create, "stockade-seccomp", MFD_CLOEXEC);
    int64_t length = memfd < 0 ? memfd : seccomp_export_bpf(compiler->filter, memfd);
    if (length == 0)
        length = host_call(SYS_pread64, memfd, (char *)steps + skipped, sizeof(steps) - skipped, 0);
    size_t count = (skipped + (size_t)MAX(length, 0)) / sizeof(*steps);
    if (length <= 0)
        field_fail(profile, "cannot compile it: %s", error_text(length < 0 ? length : E2BIG));
    else if (count > BPF_MAXINSNS)
        field_fail(profile, "the profile takes more than %d instructions; test fewer arguments",
                   BPF_MAXINSNS);
    return (struct seccomp_program){(const struct linux_bpf_insn *)steps, count};
}

static void add_rule(struct compiler *compiler, const struct field *item, uint32_t action, int call,
                     const struct scmp_arg_cmp *tests, size_t count)
{
    int err =
        ++compiler->rule_count > RULES_MAX
            ? -E2BIG
            : seccomp_rule_add_exact_array(compiler->filter, action, call, (unsigned)count, tests);
    if (err < 0)
        field_fail(item, "cannot add its rule for %s: %s", syscall_table[call].name,
                   err == -EEXIST ? "it contradicts another" : error_text(err));
    /* libseccomp's time grows with the cube of the tests, so stop once they cannot fit. */
    compiler->unmeasured_tests += count;
    if (err == 0 && compiler->unmeasured_tests >= TESTS_PER_MEASURE) {
        compiler->unmeasured_tests = 0;
        export_program(compiler, item);
    }
}

static void add_item(struct compiler *compiler, const struct field *item)
{
    uint32_t action = parse_action(item, "action", "errnoRet");
    struct field args = field_get(item, "args");
    struct scmp_arg_cmp *tests = NULL;
    size_t count = 0;
    unsigned tested = 0;
    bool are_alternatives = false; /* as they are if two of them test one argument */
    for (size_t i = 0; i < field_count(&args); i++) {
        struct field arg = field_item(&args, i);
        size_t comparison = choose(&arg, "op", operator_names, ARRAY_SIZE(operator_names));
        unsigned index = (unsigned)field_unsigned(&arg, "index", LINUX_SYSCALL_ARGS - 1);
        APPEND(tests, count,
               (struct scmp_arg_cmp){index, (enum scmp_compare)(SCMP_CMP_NE + comparison),
                                     field_unsigned(&arg, "value", UINT64_MAX),
                                     field_unsigned(&arg, "valueTwo", UINT64_MAX)});
        are_alternatives |= tested >> index & 1;
        tested |= 1U << index;
    }
    struct strings names = field_texts(item, "names");
    for (size_t i = 0; i < names.count && !*item->fault; i++) {
        int call = call_number(names.items[i]);
        compiler->highest_call = MAX(compiler->highest_call, call);
        if (call < 0 || action == compiler->default_action)
            continue;
        for (size_t test = 0; test < (are_alternatives ? count : 1) && !*item->fault; test++)
            add_rule(compiler, item, action, call, test ? &tests[test] : tests,
                     are_alternatives ? 1 : count);
    }
    free(tests);
}

struct seccomp_program seccomp_compile(const struct field *profile)
{
    if (!profile->json)
        return (struct seccomp_program){0};
    field_refuse(profile, "listenerPath", "no call can be handed to an agent on the host");
    struct field flags = field_get(profile, "flags");
    for (size_t i = 0; i < field_count(&flags); i++) {
        struct field flag = field_item(&flags, i);
        choose(&flag, NULL, flag_names, ARRAY_SIZE(flag_names));
    }

    /* The sentry runs it, so what the host's kernel offers is beside the point. */
    IGNORE(seccomp_api_set(API_WITH_ALL_ACTIONS));
    struct compiler compiler = {.default_action =
                                    parse_action(profile, "defaultAction", "defaultErrnoRet"),
                                .highest_call = -1};
    compiler.filter = seccomp_init(compiler.default_action);
    if (!compiler.filter) {
        field_fail(profile, "cannot compile it: %s", error_text(ENOMEM));
        return (struct seccomp_program){0};
    }
    struct field items = field_get(profile, "syscalls");
    for (size_t i = 0; i < field_count(&items) && !*profile->fault; i++) {
        struct field item = field_item(&items, i);
        add_item(&compiler, &item);
    }
    if (compiler.rule_count)
        IGNORE(
            seccomp_attr_set(compiler.filter, SCMP_FLTATR_CTL_OPTIMIZE, OPTIMIZE_AS_BINARY_TREE));
    struct seccomp_program program = export_program(&compiler, profile);
    seccomp_release(compiler.filter);
    return program;
}
