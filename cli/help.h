/* --help, and the description of each subcommand from which it, the manual and completion are made.
 */
#pragma once

#include "cli/flags.h"

#define PAGE_SWITCHES_MAX 3

/* Examples and paragraphs are separated by line ends. */
struct page {
    const char *name, *operands, *summary;
    const char *examples;
    const char *details;  /* paragraphs, or NULL */
    enum options_use use; /* if its flags are in the table of flags */
    struct page_switch {
        const char *name, *help;
        char letter;
        const char *value;         /* its form, if it takes one */
    } switches[PAGE_SWITCHES_MAX]; /* if they are not */
};

/* pages.c */
extern const struct page overview_page, pages[];
extern const size_t page_count;

/* The overview if there is no such subcommand. */
const struct page *page_named(const char *name);
/* The flags of the page's command. One with a NULL name ends them. */
const struct flag *page_flags(const struct page *page);
/* As in "-v, --volume HOST:GUEST". */
const char *flag_synopsis(const struct flag *flag);
/* As in "stockade stop NAME". */
const char *page_synopsis(const struct page *page);

/* Prints the help of one subcommand, or the overview if `name` is none. */
void print_command_help(const char *name);
/* Prints the help that `stockade NAME WORDS...` asks for, if it does. */
bool print_help_if_asked(const char *name, const char *const *words);
