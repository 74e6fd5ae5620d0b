/* `stockade-oci`, the container runtime: reads the global options and picks the command. */
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/limits/kernel_files.h"
#include "cli/oci/arguments.h"
#include "cli/oci/config.h"
#include "cli/oci/messages.h"
#include "cli/oci/runtime.h"

static const struct {
    const char *name;
    int (*run)(const char *const *words);
    const char *usage, *purpose;
} commands[] = {
    {"create", oci_create,
     "[-b BUNDLE] [--pid-file F] [--console-socket S] [--preserve-fds N] [--no-pivot] ID",
     "set a container up, and load its program"},
    {"start", oci_start, "ID", "let the program run"},
    {"run", oci_run, "[the flags of create] [-d] [--keep] ID", "create, start, wait and delete"},
    {"exec", oci_exec,
     "[-d] [-t] [-e NAME=VALUE] [--cwd DIR] [-u UID[:GID]] [-g GID] [-c CAP] [--no-new-privs]\n"
     "       [--pid-file F] [--console-socket S] [--preserve-fds N] (-p FILE ID | ID COMMAND...)",
     "run a further process in it"},
    {"state", oci_state, "ID", "print its state as JSON"},
    {"kill", oci_kill, "[--all] ID [SIGNAL]", "send a signal, by default TERM"},
    {"delete", oci_delete, "[--force] ID", "remove a container that has stopped"},
    {"pause", oci_pause, "ID", "freeze it"},
    {"resume", oci_resume, "ID", "thaw it"},
    {"update", oci_update,
     "[-r FILE|-] [--memory N] [--memory-swap N] [--memory-reservation N] [--pids-limit N]\n"
     "       [--cpu-quota N] [--cpu-period N] [--cpu-share N] [--cpuset-cpus L] [--cpuset-mems L]\n"
     "       [--blkio-weight N] ID",
     "change its limits"},
    {"ps", oci_ps, "[-f table|json] ID", "list its processes on the host"},
    {"events", oci_events, "[--stats] [--interval T] ID", "print statistics and OOM kills"},
    {"list", oci_list, "[-f table|json] [-q]", "list containers"},
    {"spec", oci_spec, "[-b BUNDLE] [--rootless]", "write a first config.json"},
    {"features", oci_features, "", "print what is supported, as JSON"},
};

void oci_help(void)
{
    puts("Runs OCI containers in Stockade sandboxes, with runc's command line.\n\n"
         "usage: stockade-oci [--root DIR] [--log FILE] [--log-format text|json] "
         "[--systemd-cgroup]\n"
         "                    [--audit-dir DIR] [--platform seccomp|ptrace] COMMAND\n");
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        printf("  %s %s\n      %s\n", commands[i].name, commands[i].usage, commands[i].purpose);
    exit(0);
}

/* Rootless podman calls us as uid 0 of its own user namespace. */
static bool is_host_root(void)
{
    struct kernel_text map;
    if (kernel_file_read("/proc/self", "uid_map", &map) < 0)
        return geteuid() == 0;
    return geteuid() == 0 && strstr(map.bytes, " 4294967295\n");
}

static const char *from_here(const char *path)
{
    const char *here = path[0] == '/' ? "/" : getcwd(NULL, 0);
    if (!here)
        FAIL("cannot find the current directory: %s", error_text(errno));
    return path_absolute(here, path);
}

static void settle_options(const char *rootless, const char *platform)
{
    if (strcmp(rootless, "auto") != 0 && strcmp(rootless, "true") != 0 &&
        strcmp(rootless, "false") != 0)
        FAIL("--rootless takes true, false or auto, not \"%s\"", rootless);
    bool is_root = is_host_root();
    runtime.is_rootless = rootless[0] == 'a' ? !is_root : rootless[0] == 't';

    const char *own = is_root ? NULL : getenv("XDG_RUNTIME_DIR");
    if (!runtime.root)
        runtime.root = text_format("%s/stockade-oci", own && own[0] == '/' ? own : "/run");
    runtime.root = from_here(runtime.root);
    if (runtime.audit_directory)
        runtime.audit_directory = from_here(runtime.audit_directory);

    if (platform && strcmp(platform, "seccomp") != 0 && strcmp(platform, "ptrace") != 0)
        FAIL("--platform takes seccomp or ptrace, not \"%s\"", platform);
    if (platform)
        runtime.platform = platform[0] == 's' ? PLATFORM_CHOICE_SECCOMP : PLATFORM_CHOICE_PTRACE;
}

static int dispatch(const char *const *words)
{
    if (!words[0])
        FAIL("no command given; see `stockade-oci --help`");
    if (strcmp(words[0], "help") == 0)
        oci_help();
    if (strcmp(words[0], "checkpoint") == 0 || strcmp(words[0], "restore") == 0)
        FAIL("`%s` is not supported", words[0]);
    size_t i = 0;
    while (strcmp(words[0], commands[i].name) != 0) {
        if (++i == ARRAY_SIZE(commands))
            FAIL("unknown command \"%s\"; see `stockade-oci --help`", words[0]);
    }
    return commands[i].run(words + 1);
}

int main(UNUSED int argc, char **argv)
{
    fill_standard_descriptors();
    messages_start();
    if (getauxval(AT_SECURE))
        FAIL("refusing to run setuid, setgid or with file capabilities");
    const char *log = NULL, *log_format = NULL, *rootless = "auto", *platform = NULL, *criu = NULL;
    bool wants_version = false;
    const char *const *words = arguments_take_leading(
        (const char *const *)argv + 1,
        FLAGS({"root", .value = &runtime.root}, {"log", .value = &log},
              {"log-format", .value = &log_format},
              {"systemd-cgroup", .is_on = &runtime.uses_systemd}, {"rootless", .value = &rootless},
              {"audit-dir", .value = &runtime.audit_directory}, {"platform", .value = &platform},
              {"version", 'v', .is_on = &wants_version}, {.name = "debug"},
              {"criu", .value = &criu}));
    messages_open_log(log, log_format);
    settle_options(rootless, platform);
    int status = 0;
    if (wants_version)
        puts("stockade-oci version " STOCKADE_VERSION BUILD_REMARK "\nspec: " OCI_VERSION);
    else
        status = dispatch(words);
    if (fflush(stdout) != 0 || ferror(stdout))
        FAIL("cannot write the output: %s", error_text(errno));
    return status;
}
