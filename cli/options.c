/* Parses a command line. Options end at "--" or at the guest's command. */
#include "cli/options.h"

#include <string.h>

#include "cli/flag_values.h"
#include "cli/help.h"
#include "cli/policy/file.h"

struct parser {
    enum options_use use;
    struct options *options;
};

static _Noreturn void refuse(const struct parser *parser, const char *problem)
{
    FAIL("%s; see `stockade %s --help`", problem, use_name(parser->use));
}

/* Finds "--name" or "-n". */
static const struct flag *find_flag(const struct parser *parser, const char *typed)
{
    const struct flag *flag = typed[1] == '-' ? flag_named(typed + 2) : flag_of_letter(typed[1]);
    const char *nearest = flag || typed[1] != '-' ? NULL : flag_nearest(typed + 2, parser->use, 2);
    if (nearest)
        refuse(parser, text_format("unknown option %s (the nearest is --%s)", typed, nearest));
    if (!flag)
        refuse(parser, text_format("unknown option %s", typed));
    if (!(flag->uses & parser->use))
        refuse(parser, text_format("`stockade %s` does not take %s", use_name(parser->use), typed));
    return flag;
}

/* Applies a flag whose value is `attached`, or else the next word. Returns the words it used up. */
static size_t apply(const struct parser *parser, const char *typed, const char *attached,
                    const char *next)
{
    const struct flag *flag = find_flag(parser, typed);
    const char *value = attached ? attached : next;
    if (!flag->value && attached)
        refuse(parser, text_format("%s takes no value", typed));
    if (flag->value && (!value || !*value))
        refuse(parser, text_format("%s needs a value", typed));
    const char *problem = flag_take(flag, parser->options, value);
    if (problem)
        FAIL("%s", problem);
    return flag->value && !attached;
}

static size_t parse_long(const struct parser *parser, const char *word, const char *next)
{
    int length = (int)strcspn(word, "=");
    const char *attached = word[length] ? word + length + 1 : NULL;
    return apply(parser, text_format("%.*s", length, word), attached, next);
}

/* Letters can share a word, and the last may have its value attached: -itu0. */
static size_t parse_letters(const struct parser *parser, const char *word, const char *next)
{
    for (const char *letter = word + 1; *letter; letter++) {
        const char typed[] = {'-', *letter, '\0'};
        const char *rest = letter + 1 + (letter[1] == '=');
        if (find_flag(parser, typed)->value)
            return apply(parser, typed, letter[1] ? rest : NULL, next);
        apply(parser, typed, NULL, NULL);
    }
    return 0;
}

/* Returns the words that follow the options. */
static const char *const *parse_flags(const struct parser *parser, const char *const *words)
{
    while (*words && words[0][0] == '-' && words[0][1]) {
        const char *word = *words++;
        if (strcmp(word, "--") == 0)
            break;
        words += (word[1] == '-' ? parse_long : parse_letters)(parser, word, *words);
    }
    if (parser->options->help) {
        print_command_help(use_name(parser->use));
        exit(0);
    }
    return words;
}

static void resolve_project(struct options *options)
{
    const char *given = options->project;
    if (given && !(options->project = realpath(text_format("%s/", given), NULL)))
        FAIL("cannot use \"%s\": %s; check the path given to --project", given, error_text(errno));
}

void options_parse_for(enum options_use use, const char *const *words, struct options *options)
{
    const struct parser parser = {use, options};
    words = parse_flags(&parser, words);
    if (use & (FOR_START | FOR_EXEC | FOR_UPDATE)) {
        if (!*words)
            refuse(&parser, "no sandbox is named");
        const char *problem = take_name(options, *words);
        if (problem)
            FAIL("%s", problem);
        words = parse_flags(&parser, words + 1);
    }
    if (*words && (use & (FOR_START | FOR_UPDATE)))
        refuse(&parser, text_format("unexpected argument \"%s\"", *words));
    for (size_t i = 0; i < options->unset.count; i++)
        find_flag(&parser, text_format("--%s", options->unset.items[i]));
    options->command = words;
    options_add_layers(options, use);
    resolve_project(options);
}
