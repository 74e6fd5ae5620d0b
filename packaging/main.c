/* usage: make-manuals SHARE. Writes the manual pages and the shell completion beneath SHARE. */
#include <stdio.h>

#include "packaging/writers.h"

static void flush_output(void)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        FAIL("cannot write a manual: %s", error_text(errno));
}

static void print_to(const char *share, const char *name)
{
    flush_output();
    if (!freopen(text_format("%s/%s", share, name), "w", stdout))
        FAIL("cannot write \"%s/%s\": %s", share, name, error_text(errno));
}

int main(int argc, char **argv)
{
    if (argc != 2)
        FAIL("usage: make-manuals SHARE");
    print_to(argv[1], "man/man1/stockade.1");
    write_manual(&overview_page);
    for (size_t i = 0; i < page_count; i++) {
        print_to(argv[1], text_format("man/man1/stockade-%s.1", pages[i].name));
        write_manual(&pages[i]);
    }
    print_to(argv[1], "man/man1/stockade-oci.1");
    write_manual(&oci_page);
    print_to(argv[1], "bash-completion/completions/stockade");
    write_bash_completion();
    /* Debian's zsh looks in the first under /usr, and in the second under /usr/local. */
    print_to(argv[1], "zsh/vendor-completions/_stockade");
    write_zsh_completion();
    print_to(argv[1], "zsh/site-functions/_stockade");
    write_zsh_completion();
    print_to(argv[1], "fish/vendor_completions.d/stockade.fish");
    write_fish_completion();
    flush_output();
    return 0;
}
