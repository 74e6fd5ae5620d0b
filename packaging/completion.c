/* Completion for bash, zsh and fish. */
#include <stdio.h>
#include <string.h>

#include "packaging/writers.h"

#define LIST_SANDBOXES "stockade ls 2>/dev/null | awk 'NR > 1 { print $1 }'"

/* Whether the first operand is a sandbox's name. */
static bool takes_sandbox(const struct page *page)
{
    const char *operands = page->operands;
    return text_after(operands[0] == '[' ? strchr(operands, ']') + 1 : operands, " NAME") ||
           text_after(operands, "NAME");
}

static bool takes_command(const struct page *page)
{
    return strstr(page->operands, "COMMAND") != NULL;
}

static bool takes_files(const struct page *page)
{
    return strstr(page->operands, "PATH") || strstr(page->operands, "SRC");
}

static bool takes_path(const struct flag *flag)
{
    return (flag->traits & HOST_PATH) || strcmp(flag->value, "FILE") == 0 ||
           strcmp(flag->value, "PATTERN") == 0;
}

static const char *choices_of(const struct flag *flag)
{
    struct strings choices = flag_choices(flag);
    return text_join(&choices, " ");
}

/* The first clause of `text`, with a backslash before each of `marks`, for use in single quotes. */
static const char *brief(const char *text, const char *marks)
{
    struct buffer kept = {0};
    for (; *text && *text != ';' && !text_after(text, ": "); text++) {
        if (*text == '\'')
            buffer_puts(&kept, "'\\''");
        else
            buffer_printf(&kept, "%s%c", strchr(marks, *text) ? "\\" : "", *text);
    }
    return text_of(&kept);
}

static const char *spellings(const struct flag *flag, const char *separator)
{
    return flag->letter ? text_format("--%s%s-%c", flag->name, separator, flag->letter)
                        : text_format("--%s", flag->name);
}

static const char bash_function[] =
    "_stockade() {\n"
    "    local cur words cword flags valued sandbox='' command='' files='' i=2 operands=0\n"
    "    _init_completion -n =:@ || return\n"
    "    _stockade_describe \"${words[1]}\" \"$cword\"\n"
    "    for (( ; i < cword; i++)); do\n"
    "        if [[ ${words[i]} != -* ]]; then\n"
    "            [[ $command && (! $sandbox || $operands == 1) ]] && break\n"
    "            ((++operands))\n"
    "        elif [[ \" $valued \" == *\" ${words[i]} \"* ]] && ((++i == cword)); then\n"
    "            _stockade_value \"${words[i - 1]}\"\n"
    "            return\n"
    "        fi\n"
    "    done\n"
    "    if ((i < cword)); then\n"
    "        _filedir\n"
    "    elif [[ $cur == -* || $cword == 1 ]]; then\n"
    "        _stockade_offer \"$flags\"\n"
    "    elif [[ $sandbox && $operands == 0 ]]; then\n"
    "        _stockade_offer \"$(" LIST_SANDBOXES ")\"\n"
    "    elif [[ $command ]]; then\n"
    "        mapfile -t COMPREPLY < <(compgen -c -- \"$cur\")\n"
    "    elif [[ $files ]]; then\n"
    "        _filedir\n"
    "    fi\n"
    "}\n"
    "_stockade_offer() { mapfile -t COMPREPLY < <(compgen -W \"$1\" -- \"$cur\"); }\n"
    "complete -F _stockade stockade\n";

static void describe_for_bash(const struct page *page)
{
    struct strings all = {0};
    struct strings valued = {0};
    for (const struct flag *flag = page_flags(page); flag->name; flag++) {
        strings_add(&all, text_format("--%s", flag->name));
        if (flag->value)
            strings_add(&valued, spellings(flag, " "));
    }
    printf("    %s) flags='%s' valued='%s'%s%s%s ;;\n", page->name, text_join(&all, " "),
           text_join(&valued, " "), takes_sandbox(page) ? " sandbox=1" : "",
           takes_command(page) ? " command=1" : "", takes_files(page) ? " files=1" : "");
}

void write_bash_completion(void)
{
    printf("_stockade_describe() {\n    (($2 == 1)) && flags='--help --version");
    for (size_t i = 0; i < page_count; i++)
        printf(" %s", pages[i].name);
    puts("' && return\n    case $1 in");
    for (size_t i = 0; i < page_count; i++)
        describe_for_bash(&pages[i]);
    puts("    esac\n}\n_stockade_value() {\n    case $1 in");
    for (const struct flag *flag = flags; flag < flags + flag_count; flag++) {
        if (*choices_of(flag))
            printf("    %s) _stockade_offer '%s' ;;\n", spellings(flag, "|"), choices_of(flag));
        else if (flag->value && takes_path(flag))
            printf("    %s) _filedir ;;\n", spellings(flag, "|"));
    }
    printf("    esac\n}\n%s", bash_function);
}

static void describe_for_zsh(const struct page *page)
{
    printf("%s)\n    _arguments -s -S%s : \\\n", page->name, takes_command(page) ? " -A '-*'" : "");
    for (const struct flag *flag = page_flags(page); flag->name; flag++) {
        const char *equals = flag->value ? "=" : "";
        printf("        '%s'", flag->traits & REPEATS ? "*" : "");
        if (flag->letter)
            printf("{-%c%s,--%s%s}", flag->letter, flag->value ? "+" : "", flag->name, equals);
        else
            printf("--%s%s", flag->name, equals);
        printf("'[%s]", brief(flag->help, "[]"));
        if (*choices_of(flag))
            printf(":%s:(%s)", flag->name, choices_of(flag));
        else if (flag->value)
            printf(":%s:%s", brief(flag->value, ":"), takes_path(flag) ? "_files" : " ");
        puts("' \\");
    }
    printf("        %s%s%s\n    ;;\n",
           takes_sandbox(page) ? "'1:sandbox:_stockade_sandboxes' " : "",
           takes_command(page) ? "'*:::command:_normal'" : "",
           takes_files(page) ? "'*:file:_files'" : "");
}

void write_zsh_completion(void)
{
    puts("#compdef stockade\n"
         "_stockade_sandboxes() { compadd -- $(" LIST_SANDBOXES ") }\n"
         "if ((CURRENT == 2)); then\n    local -a subcommands=(");
    for (size_t i = 0; i < page_count; i++)
        printf("        '%s:%s'\n", pages[i].name, brief(pages[i].summary, ""));
    puts("    )\n    _describe command subcommands\n    return\nfi\n"
         "shift words\n((CURRENT--))\ncase $words[1] in");
    for (size_t i = 0; i < page_count; i++)
        describe_for_zsh(&pages[i]);
    puts("esac");
}

static void describe_for_fish(const struct page *page)
{
    printf("complete -c stockade -n __fish_use_subcommand -a %s -d '%s'\n", page->name,
           brief(page->summary, ""));
    const char *start = text_format("complete -c stockade -n '__stockade_is %s'", page->name);
    if (takes_sandbox(page))
        printf("%s -a '(__stockade_sandboxes)' -d sandbox\n", start);
    if (takes_command(page) || takes_files(page))
        printf("%s -F\n", start);
    for (const struct flag *flag = page_flags(page); flag->name; flag++) {
        printf("%s -l %s -d '%s'", start, flag->name, brief(flag->help, ""));
        if (flag->letter)
            printf(" -s %c", flag->letter);
        if (flag->value)
            printf(takes_path(flag) ? " -rF" : " -x");
        if (*choices_of(flag))
            printf(" -a '%s'", choices_of(flag));
        putchar('\n');
    }
}

void write_fish_completion(void)
{
    puts("function __stockade_is\n    set -l words (commandline -opc)\n"
         "    test \"$words[2]\" = $argv[1]\nend\n"
         "function __stockade_sandboxes\n    " LIST_SANDBOXES "\nend\n"
         "complete -c stockade -f");
    for (size_t i = 0; i < page_count; i++)
        describe_for_fish(&pages[i]);
}
