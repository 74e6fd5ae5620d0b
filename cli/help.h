/* --help, and the description of each subcommand from which it is made. */
#pragma once

#include "cli/flags.h"

/* Prints the help of one subcommand. */
void print_command_help(const char *name);
