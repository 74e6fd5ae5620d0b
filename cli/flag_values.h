/* The functions that the table of flags names, for values with a form of their own. */
#pragma once

#include "cli/flags.h"

/* The message for a value that does not have the `expected` form. */
const char *bad_value(const char *flag, const char *value, const char *expected);

/* flag_values.c */
flag_taker take_read, take_write, take_cow, take_volume, take_tmpfs, take_cache, take_variable,
    take_user, take_hostname, take_ulimit, take_preserved_fds, take_timeout, take_name, take_from,
    take_platform;
flag_giver give_read, give_write, give_cow, give_volume, give_tmpfs, give_cache, give_variable,
    give_user, give_ulimit, give_preserved_fds, give_from, give_platform;

/* policy/layers.c */
flag_taker take_profile, take_unset;

/* network_options.c */
flag_taker take_network, take_allow, take_deny, take_publish, take_socket, take_secret;
flag_giver give_network, give_publish, give_secret;
