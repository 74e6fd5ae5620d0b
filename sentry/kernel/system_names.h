/* What uname(2) reports. */
#pragma once

/* Each string has room for 64 bytes and a NUL. */
struct system_names {
    char sysname[65], nodename[65], release[65], version[65], machine[65], domainname[65];
};
struct system_names *system_names(void);
