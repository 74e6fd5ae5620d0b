/* The `stockade` command: picks the subcommand. */
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>

#include "cli/audit/audit.h"
#include "cli/commands.h"
#include "cli/help.h"
#include "cli/named/named.h"
#include "cli/review/review.h"
#include "cli/sandbox.h"
#include "cli/store/store.h"

int command_run(const char *const *words)
{
    static struct options options;
    report_expect(&options);
    options_parse_for(FOR_RUN, words, &options);
    report_open();
    if (!options.command[0])
        FAIL("no command to run; try `stockade run python3 job.py`, or see `stockade run --help`");
    log_set_quiet(options.quiet);
    if (options.name)
        named_keep_new(&options);
    uint32_t facts = 0;
    int status = sandbox_run(&options, &facts);
    if ((facts & FACT_PROJECT_CHANGED) && !options.name)
        log_notice("the command's changes to the project were dropped; use --write PATH to let "
                   "them through, or --name NAME to keep them aside");
    return status;
}

static const struct {
    const char *name;
    int (*run)(const char *const *words);
} subcommands[] = {
    {"run", command_run},

    /* Named sandboxes */
    {"start", command_start},
    {"exec", command_exec},
    {"wait", command_wait},
    {"kill", command_kill_detached},
    {"update", command_update},
    {"ls", command_ls},
    {"inspect", command_inspect},
    {"ps", command_ps},
    {"logs", command_logs},
    {"pause", command_pause},
    {"resume", command_resume},
    {"stop", command_stop},
    {"rm", command_rm},

    /* Review */
    {"diff", command_diff},
    {"apply", command_apply},
    {"cp", command_cp},

    /* Snapshots */
    {"snapshot", command_snapshot},
    {"snapshots", command_snapshots},
    {"rollback", command_rollback},
    {"clone", command_clone},
    {"caches", command_caches},

    /* The rest */
    {"policy", command_policy},
    {"doctor", command_doctor},
    {"syscalls", command_syscalls},
};

static int dispatch(const char *name, const char *const *words)
{
    if (print_help_if_asked(name, words))
        return 0;
    for (size_t i = 0; i < ARRAY_SIZE(subcommands); i++) {
        if (strcmp(name, subcommands[i].name) == 0)
            return subcommands[i].run(words);
    }
    if (strcmp(name, "--version") != 0)
        FAIL("unknown command \"%s\"; to run a program, use `stockade run %s`", name, name);
    puts("stockade " STOCKADE_VERSION BUILD_REMARK);
    return 0;
}

int main(int argc, char **argv)
{
    fill_standard_descriptors();
    if (getauxval(AT_SECURE))
        FAIL("refusing to run setuid, setgid or with file capabilities; none is needed");
    if (argc < 2)
        FAIL("no command given; try `stockade run python3 job.py`, or see `stockade --help`");
    int status = dispatch(argv[1], (const char *const *)argv + 2);
    if (fflush(stdout) != 0 || ferror(stdout))
        FAIL("cannot write the output: %s", error_text(errno));
    return status;
}
