/* Hands `diff` and `apply` to the program that has them. */
#include "cli/review/review.h"

#include <unistd.h>

#include "cli/spawn.h"
#include "cli/text.h"

#define REVIEW_PROGRAM "stockade-review"

static _Noreturn void execute(const char *command, const char *const *words)
{
    struct strings argv = {0};
    strings_add(&argv, spawn_find_program(REVIEW_PROGRAM));
    strings_add(&argv, command);
    for (; *words; words++)
        strings_add(&argv, *words);
    execv(argv.items[0], (char *const *)argv.items);
    FAIL("cannot start \"%s\": %s", argv.items[0], error_text(errno));
}

int command_diff(const char *const *words)
{
    execute("diff", words);
}

int command_apply(const char *const *words)
{
    execute("apply", words);
}
