/* Manual pages, in the man macros. */
#include <stdio.h>

#include "packaging/writers.h"

const struct page oci_page = {
    "oci",
    "[GLOBAL OPTIONS] COMMAND [OPTIONS] CONTAINER",
    "Run OCI containers in Stockade",
    "podman --runtime \"$(command -v stockade-oci)\" run --rm debian echo hello\n",
    .details =
        "It takes runc's command line, for podman, Docker and containerd. `stockade-oci "
        "--help` lists its commands, and docs/containers.md tells how to set each engine up.",
};

/* One line of text, which troff takes as it is. */
static void print_text(const char *text)
{
    printf("\\&");
    for (; *text; text++) {
        switch (*text) {
        case '\\':
            printf("\\e");
            break;
        case '-':
            printf("\\-");
            break;
        case '\'':
            printf("\\(aq");
            break;
        case '`':
            printf("\\(ga");
            break;
        default:
            putchar(*text);
        }
    }
    putchar('\n');
}

static void print_entry(const char *term, const char *text)
{
    printf(".TP\n.B ");
    print_text(term);
    print_text(text);
}

static void print_lines(const char *before_each, const char *text)
{
    struct strings lines = text_lines(text);
    for (size_t i = 0; i < lines.count; i++) {
        printf("%s", before_each);
        print_text(lines.items[i]);
    }
}

void write_manual(const struct page *page)
{
    const char *name = text_format("stockade%s%s", *page->name ? "-" : "", page->name);
    printf(".TH %s 1 \"\" \"Stockade " STOCKADE_VERSION "\"\n.nh\n.ad l\n.SH NAME\n%s \\- %s\n",
           name, name, page->summary);
    puts(".SH SYNOPSIS");
    print_text(page == &oci_page ? text_format("%s %s", name, page->operands)
                                 : page_synopsis(page));
    puts(".SH DESCRIPTION");
    print_lines(".PP\n", text_format("%s.\n%s", page->summary, page->details ? page->details : ""));
    if (page == &overview_page) {
        puts(".SH COMMANDS");
        for (size_t i = 0; i < page_count; i++)
            print_entry(text_format("stockade-%s(1)", pages[i].name), pages[i].summary);
    }
    const struct flag *flag = page_flags(page);
    if (flag->name)
        puts(".SH OPTIONS");
    for (; flag->name; flag++) {
        if (flag->heading && page->use)
            printf(".SS %s\n", flag->heading);
        print_entry(flag_synopsis(flag), flag->help);
    }
    puts(".SH EXAMPLES\n.EX");
    print_lines("", page->examples);
    printf(".EE\n.SH SEE ALSO\n.BR %s (1),\n",
           page == &overview_page ? "stockade-oci" : "stockade");
    print_text("and the full manual in share/doc/stockade/docs where Stockade is installed.");
}
