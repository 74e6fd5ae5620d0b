/* The `stockade` command: picks the subcommand. */
#include <fcntl.h>
#include <json-c/json.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/sandbox.h"

static bool is_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
}

int parse_format(const char *const *words, const char *const *formats, size_t count)
{
    if (!words[0])
        return -1;
    if (is_help(words[0])) {
        print_help();
        exit(0);
    }
    for (size_t i = 0; i < count && !words[1]; i++) {
        if (strcmp(words[0], formats[i]) == 0)
            return (int)i;
    }
    FAIL("unexpected argument \"%s\"; see `stockade --help`", words[words[1] != NULL]);
}

void json_add_text(struct json_object *object, const char *key, const char *text)
{
    if (text && *text)
        json_object_object_add(object, key, json_object_new_string(text));
}

void print_json(struct json_object *value)
{
    int style = JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;
    const char *text = value ? json_object_to_json_string_ext(value, style) : NULL;
    if (!text)
        FAIL("cannot make the report: %s", error_text(ENOMEM));
    puts(text);
    json_object_put(value);
}

int command_run(const char *const *words)
{
    static struct options options;
    options_parse(words, &options);
    if (options.help) {
        print_help();
        return 0;
    }
    if (!options.command[0])
        FAIL("no command to run; try `stockade run python3 job.py`, or see `stockade run --help`");
    log_set_quiet(options.quiet);
    uint32_t facts = 0;
    int status = sandbox_run(&options, &facts);
    if (facts & FACT_PROJECT_CHANGED)
        log_notice("the command's changes to the project were dropped; use --write PATH to let "
                   "them through (--name, to keep them aside, is not built yet)");
    return status;
}

static int dispatch(const char *name, const char *const *words)
{
    static const char *const planned[] = {
        "start", "exec",  "wait",     "kill",     "update", "ls", "inspect",
        "ps",    "logs",  "pause",    "resume",   "stop",   "rm", "cp",
        "diff",  "apply", "snapshot", "rollback", "clone",
    };
    if (strcmp(name, "run") == 0)
        return command_run(words);
    if (strcmp(name, "policy") == 0)
        return command_policy(words);
    if (strcmp(name, "doctor") == 0)
        return command_doctor(words);
    if (strcmp(name, "syscalls") == 0)
        return command_syscalls(words);
    if (is_help(name)) {
        print_help();
        return 0;
    }
    if (strcmp(name, "--version") == 0) {
        puts("stockade " STOCKADE_VERSION);
        return 0;
    }
    for (size_t i = 0; i < ARRAY_SIZE(planned); i++) {
        if (strcmp(name, planned[i]) == 0)
            FAIL("`stockade %s` is not built yet; see `stockade --help`", name);
    }
    FAIL("unknown command \"%s\"; to run a program, use `stockade run %s`", name, name);
}

/* Otherwise a descriptor that we open later would be taken for one of them. */
static void fill_standard_descriptors(void)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            FAIL("cannot open /dev/null for closed descriptor %d: %s", fd, error_text(errno));
    }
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
