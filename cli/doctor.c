/* `stockade doctor`: finds out what this host offers by running real sandboxes on it. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/confine.h"
#include "base/host.h"
#include "cli/commands.h"
#include "cli/json_values.h"
#include "cli/limits/tightness.h"
#include "cli/sandbox.h"

#define KERNEL_MAJOR_MIN 5
#define KERNEL_MINOR_MIN 15
#define TRIAL_SECONDS 10

struct check {
    const char *name;
    bool ok;
    const char *detail;
    const char *advice; /* shown unless it is ok */
};

struct trial {
    bool ran;
    uint32_t facts;
    const char *complaint;
};

static _Noreturn void run_trial(enum platform_choice platform, bool has_network, int log,
                                uint32_t *facts)
{
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (dup2(log, STDERR_FILENO) < 0 || dup2(null, STDIN_FILENO) < 0 ||
        dup2(null, STDOUT_FILENO) < 0 || unsetenv("PATH") < 0)
        FAIL("cannot prepare a trial run: %s", error_text(errno));
    struct options options = {
        .command = (const char *[]){"true", NULL},
        .platform = platform,
        .no_project = true,
        .timeout = text_format("%ds", TRIAL_SECONDS),
        .timeout_ns = TRIAL_SECONDS * NS_PER_SEC,
    };
    if (has_network)
        strings_add(&options.network.allow, "doctor.invalid"); /* which nothing looks up */
    exit(sandbox_run(&options, facts));
}

static struct trial try_platform(enum platform_choice platform, bool has_network)
{
    AUTO(fd) int log = memfd_create("stockade-doctor", MFD_CLOEXEC);
    uint32_t *facts =
        mmap(NULL, sizeof(*facts), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = log < 0 || facts == MAP_FAILED ? -1 : fork();
    if (child == 0)
        run_trial(platform, has_network, log, facts);
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0)
        FAIL("cannot make a trial run: %s", error_text(errno));

    char said[512] = "";
    IGNORE(pread(log, said, sizeof(said) - 1, 0));
    said[strcspn(said, ";\n")] = '\0'; /* The rest would send the user to the doctor. */
    const char *complaint = text_after(said, "stockade: ");
    return (struct trial){.ran = status == 0,
                          .facts = *facts,
                          .complaint = text_format("%s", complaint ? complaint : "a trial failed")};
}

static bool setting_is(const char *name, const char *value)
{
    const char *text = text_read_file(path_absolute("/proc/sys", name));
    return text && strcmp(text, text_format("%s\n", value)) == 0;
}

static struct check check_kernel(void)
{
    struct utsname host = {0};
    uname(&host);
    char *rest = NULL;
    long major = strtol(host.release, &rest, 10);
    long minor = *rest ? strtol(rest + 1, NULL, 10) : 0;
    bool recent =
        major > KERNEL_MAJOR_MIN || (major == KERNEL_MAJOR_MIN && minor >= KERNEL_MINOR_MIN);
    return (struct check){
        "kernel", recent, text_format("Linux %s on %s", host.release, host.machine),
        text_format("use Linux %d.%d or later", KERNEL_MAJOR_MIN, KERNEL_MINOR_MIN)};
}

static struct check check_platform(const char *name, const struct trial *trial, const char *advice)
{
    if (setting_is("kernel/yama/ptrace_scope", "2") || setting_is("kernel/yama/ptrace_scope", "3"))
        advice = "the sentry must reach its guests' memory: set kernel.yama.ptrace_scope to 1";
    return (struct check){name, trial->ran, trial->ran ? "runs a program" : trial->complaint,
                          advice};
}

static struct check check_namespaces(uint32_t facts)
{
    const char *advice = "allow unprivileged user namespaces; a container's seccomp profile may be "
                         "refusing them";
    if (setting_is("user/max_user_namespaces", "0"))
        advice = "raise the sysctl user.max_user_namespaces";
    else if (setting_is("kernel/unprivileged_userns_clone", "0"))
        advice = "set the sysctl kernel.unprivileged_userns_clone to 1";
    else if (setting_is("kernel/apparmor_restrict_unprivileged_userns", "1"))
        advice = "give stockade an AppArmor profile that allows `userns`";
    bool ok = facts & FACT_NAMESPACES;
    return (struct check){"namespaces", ok, ok ? "user, mount, pid, net and IPC" : "not in use",
                          advice};
}

static struct check check_landlock(uint32_t facts)
{
    int abi = confine_landlock_abi();
    if (abi == 0)
        return (struct check){"landlock", false, "not offered",
                              "add landlock to the kernel's lsm= boot parameter"};
    bool ok = facts & FACT_LANDLOCK;
    return (struct check){"landlock", ok, text_format("ABI %d%s", abi, ok ? "" : ", not in use"),
                          NULL};
}

static const char *summarise(bool can_run, uint32_t facts)
{
    if (!can_run)
        return "Stockade cannot run here.";
    if (!(facts & FACT_NAMESPACES))
        return "Stockade runs here, confined by seccomp and Landlock. Namespaces would add a wall.";
    if (!(facts & FACT_LANDLOCK))
        return "Stockade runs here, confined by seccomp and namespaces. Landlock would add a wall.";
    return "Stockade runs here, confined by seccomp, namespaces and Landlock.";
}

static void report_as_text(const struct check *checks, size_t count, const char *summary)
{
    struct tightness limits[TIGHTNESS_COUNT];
    tightness_find(limits);
    for (const struct check *check = checks; check < checks + count; check++) {
        printf("%-3s %-17s %s\n", check->ok ? "ok" : "NO", check->name, check->detail);
        if (!check->ok && check->advice)
            printf("%21s to change it, %s\n", "", check->advice);
    }
    puts("\nHow tightly limits hold:");
    for (size_t i = 0; i < ARRAY_SIZE(limits); i++)
        printf("    --%-15s %s\n", limits[i].flag, limits[i].detail);
    printf("\n%s\n", summary);
}

static json_object *describe_limits(void)
{
    struct tightness limits[TIGHTNESS_COUNT];
    tightness_find(limits);
    json_object *entries = json_new_object();
    for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
        json_object *entry = json_new_object();
        json_put_unless_empty(entry, "held_by", limits[i].holder);
        json_put_unless_empty(entry, "detail", limits[i].detail);
        json_put(entries, limits[i].flag, entry);
    }
    return entries;
}

static void report_as_json(const struct check *checks, size_t count, const char *summary,
                           bool can_run)
{
    json_object *entries = json_new_object();
    for (const struct check *check = checks; check < checks + count; check++) {
        json_object *entry = json_new_object();
        json_put_flag(entry, "ok", check->ok);
        json_put_unless_empty(entry, "detail", check->detail);
        json_put_unless_empty(entry, "advice", check->ok ? NULL : check->advice);
        json_put(entries, check->name, entry);
    }
    json_object *report = json_new_object();
    json_put_flag(report, "can_run", can_run);
    json_put_unless_empty(report, "summary", summary);
    json_put(report, "checks", entries);
    json_put(report, "limits", describe_limits());
    print_json(report);
}

int command_doctor(const char *const *words)
{
    bool as_json = parse_format(words, (const char *[]){"--json"}, 1) == 0;
    struct trial seccomp = try_platform(PLATFORM_CHOICE_SECCOMP, false);
    struct trial ptrace = try_platform(PLATFORM_CHOICE_PTRACE, false);
    struct trial network = try_platform(PLATFORM_CHOICE_BEST, true);
    uint32_t facts = seccomp.facts | ptrace.facts;
    const struct check checks[] = {
#if HAS_ADDRESS_SANITIZER
        {"build", false, STOCKADE_VERSION BUILD_REMARK, "configure without STOCKADE_SANITIZE"},
#endif
        check_kernel(),
        check_namespaces(facts),
        check_landlock(facts),
        check_platform("seccomp platform", &seccomp,
                       ptrace.ran ? "run outside whatever holds a seccomp listener, as WSL2 can"
                                  : NULL),
        check_platform("ptrace platform", &ptrace,
                       seccomp.ran ? "allow ptrace, and run Stockade under no debugger" : NULL),
        {"network", network.ran, network.ran ? "egress starts" : network.complaint, NULL},
    };
    bool can_run = seccomp.ran || ptrace.ran;
    if (as_json)
        report_as_json(checks, ARRAY_SIZE(checks), summarise(can_run, facts), can_run);
    else
        report_as_text(checks, ARRAY_SIZE(checks), summarise(can_run, facts));
    return can_run ? 0 : EXIT_STOCKADE_FAILED;
}
