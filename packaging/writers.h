/* Each prints one file, made from the descriptions of the subcommands and the table of flags. */
#pragma once

#include "cli/help.h"

void write_manual(const struct page *page);
void write_bash_completion(void);
void write_zsh_completion(void);
void write_fish_completion(void);

extern const struct page oci_page;
