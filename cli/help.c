/* Prints --help. */
#include "cli/help.h"

#include <stdio.h>
#include <string.h>

#define HELP_COLUMNS 90
#define FLAG_COLUMNS 30
#define COMMAND_COLUMNS 13

const struct flag *page_flags(const struct page *page)
{
    struct flag *taken = NULL;
    size_t count = 0;
    const char *heading = "Options";
    for (const struct flag *flag = flags; flag < flags + flag_count; flag++) {
        if (flag->heading)
            heading = flag->heading;
        if (flag->uses & page->use) {
            APPEND(taken, count, *flag);
            taken[count - 1].heading = TAKE(heading);
        }
    }
    for (size_t i = 0; i < PAGE_SWITCHES_MAX && page->switches[i].name; i++) {
        const struct page_switch *own = &page->switches[i];
        APPEND(taken, count,
               (struct flag){.name = own->name,
                             .value = own->value,
                             .help = own->help,
                             .letter = own->letter,
                             .heading = i ? NULL : "Options"});
    }
    APPEND(taken, count, (struct flag){0});
    return taken;
}

const char *flag_synopsis(const struct flag *flag)
{
    return text_format("%s--%s%s%s", flag->letter ? text_format("-%c, ", flag->letter) : "",
                       flag->name, flag->value ? " " : "", flag->value ? flag->value : "");
}

const char *page_synopsis(const struct page *page)
{
    return text_format("stockade %s%s%s", page->name, *page->name && *page->operands ? " " : "",
                       page->operands);
}

/* The cursor is at `indent` already. */
static void print_wrapped(const char *text, int indent)
{
    struct strings words = text_split(text, ' ');
    int column = indent;
    for (size_t i = 0; i < words.count; i++) {
        if (i && column + 1 + (int)strlen(words.items[i]) > HELP_COLUMNS)
            column = printf("\n%*s", indent, "") - 1;
        column += printf("%s%s", column > indent ? " " : "", words.items[i]);
    }
    putchar('\n');
}

static void print_entry(const char *term, const char *text, int indent)
{
    if (printf("  %-*s", indent - 2, term) > indent || (int)strlen(term) > indent - 4)
        printf("\n%*s", indent, "");
    print_wrapped(text, indent);
}

static void print_page(const struct page *page)
{
    printf("Usage: %s\n\n%s.\n\nExamples:\n", page_synopsis(page), page->summary);
    struct strings examples = text_lines(page->examples);
    for (size_t i = 0; i < examples.count; i++)
        printf("  %s\n", examples.items[i]);
    if (page == &overview_page) {
        puts("\nCommands:");
        for (size_t i = 0; i < page_count; i++)
            print_entry(pages[i].name, pages[i].summary, COMMAND_COLUMNS);
    }
    struct strings paragraphs = text_lines(page->details ? page->details : "");
    for (size_t i = 0; i < paragraphs.count; i++) {
        putchar('\n');
        print_wrapped(paragraphs.items[i], 0);
    }
    for (const struct flag *flag = page_flags(page); flag->name; flag++) {
        if (flag->heading)
            printf("\n%s:\n", flag->heading);
        print_entry(flag_synopsis(flag), flag->help, FLAG_COLUMNS);
    }
}

const struct page *page_named(const char *name)
{
    for (size_t i = 0; name && i < page_count; i++) {
        if (strcmp(pages[i].name, name) == 0)
            return &pages[i];
    }
    return &overview_page;
}

void print_command_help(const char *name)
{
    print_page(page_named(name));
}

static bool is_help_flag(const char *word)
{
    return word && (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0);
}

bool print_help_if_asked(const char *name, const char *const *words)
{
    if (is_help_flag(name) || strcmp(name, "help") == 0)
        print_command_help(words[0]);
    else if (is_help_flag(words[0]) && page_named(name) != &overview_page)
        print_command_help(name);
    else
        return false;
    return true;
}
