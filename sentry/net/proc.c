/* The files of /proc/net. */
#include "sentry/net/net.h"

const struct net_proc_file net_proc_files[] = {{0}};
