/* The command lines of the subcommands that take only names and a switch. */
#include <string.h>

#include "cli/help.h"
#include "cli/named/named.h"
#include "cli/units.h"

/* "-f" stands for "--force". */
static bool is_flag(const char *word, const char *flag)
{
    return flag &&
           (strcmp(word, flag) == 0 || (strcmp(flag, "--force") == 0 && strcmp(word, "-f") == 0));
}

struct strings named_operands(const char *command, const char *const *words, size_t least,
                              size_t most, const char *flag, bool *is_set)
{
    struct strings operands = {0};
    for (; *words; words++) {
        if (is_flag(*words, flag))
            *is_set = true;
        else if (**words != '-' && operands.count < most)
            strings_add(&operands, *words);
        else if (strcmp(*words, "--") != 0)
            FAIL("unexpected argument \"%s\"; see `stockade %s --help`", *words, command);
    }
    if (operands.count < least)
        FAIL("an argument is missing; usage: %s", page_synopsis(page_named(command)));
    return operands;
}

uint32_t named_command_id(const char *text)
{
    uint64_t id = 0;
    if (!parse_number(text, UINT32_MAX, &id) || !id)
        FAIL("\"%s\" is not a command's id; give the number that `stockade exec -d` printed", text);
    return (uint32_t)id;
}
