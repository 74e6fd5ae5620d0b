/* Resource limits and usage. */
#pragma once

#include "abi/time.h"

#define LINUX_RLIMIT_CPU 0
#define LINUX_RLIMIT_FSIZE 1
#define LINUX_RLIMIT_DATA 2
#define LINUX_RLIMIT_STACK 3
#define LINUX_RLIMIT_CORE 4
#define LINUX_RLIMIT_RSS 5
#define LINUX_RLIMIT_NPROC 6
#define LINUX_RLIMIT_NOFILE 7
#define LINUX_RLIMIT_MEMLOCK 8
#define LINUX_RLIMIT_AS 9
#define LINUX_RLIMIT_SIGPENDING 11
#define LINUX_RLIMIT_MSGQUEUE 12
#define LINUX_RLIMIT_NICE 13
#define LINUX_RLIMIT_RTPRIO 14
#define LINUX_RLIM_NLIMITS 16

#define LINUX_RUSAGE_SELF 0
#define LINUX_RUSAGE_CHILDREN -1
#define LINUX_RUSAGE_THREAD 1
#define LINUX_PRIO_MIN -20
#define LINUX_PRIO_MAX 20
#define LINUX_PRIO_PROCESS 0
#define LINUX_PRIO_PGRP 1
#define LINUX_PRIO_USER 2

#define LINUX_RLIM_INFINITY UINT64_MAX

struct linux_rlimit {
    uint64_t soft, hard;
};

struct linux_rusage {
    struct linux_timeval utime, stime;
    uint64_t maxrss, ixrss, idrss, isrss, minflt, majflt, nswap, inblock, oublock;
    uint64_t msgsnd, msgrcv, nsignals, nvcsw, nivcsw;
};

struct linux_tms {
    int64_t utime, stime, cutime, cstime;
};

struct linux_sysinfo {
    int64_t uptime;
    uint64_t loads[3], totalram, freeram, sharedram, bufferram, totalswap, freeswap;
    uint16_t procs;
    uint64_t totalhigh, freehigh;
    uint32_t mem_unit;
};
