/* Clocks and the structs that carry time. */
#pragma once

#include <stdint.h>

#define LINUX_ITIMER_REAL 0
#define LINUX_ITIMER_VIRTUAL 1
#define LINUX_ITIMER_PROF 2
#define LINUX_CLOCK_REALTIME 0
#define LINUX_CLOCK_MONOTONIC 1
#define LINUX_CLOCK_PROCESS_CPUTIME_ID 2
#define LINUX_CLOCK_THREAD_CPUTIME_ID 3
#define LINUX_CLOCK_MONOTONIC_RAW 4
#define LINUX_CLOCK_REALTIME_COARSE 5
#define LINUX_CLOCK_MONOTONIC_COARSE 6
#define LINUX_CLOCK_BOOTTIME 7
#define LINUX_CLOCK_REALTIME_ALARM 8
#define LINUX_CLOCK_BOOTTIME_ALARM 9
#define LINUX_CLOCK_TAI 11
#define LINUX_TIMER_ABSTIME 1

/* A negative clock id is the complement of a pid or tid, shifted over these bits. */
#define LINUX_CPUCLOCK_VIRT 1  /* user time */
#define LINUX_CPUCLOCK_SCHED 2 /* time on a CPU */
#define LINUX_CPUCLOCK_KIND_MASK 3
#define LINUX_CPUCLOCK_PERTHREAD 4
#define LINUX_CPUCLOCK_ID_SHIFT 3

#define LINUX_TFD_TIMER_ABSTIME 1
#define LINUX_TFD_TIMER_CANCEL_ON_SET 2

#define LINUX_ADJ_OFFSET_SS_READ 0xa001
#define LINUX_ADJ_ADJTIME 0x8000
#define LINUX_ADJ_OFFSET 0x1
#define LINUX_STA_UNSYNC 0x40
#define LINUX_TIME_ERROR 5
#define LINUX_NTP_PHASE_LIMIT_US 16000000
#define LINUX_NTP_TOLERANCE (500 << 16)

/* Clock ticks in a second, as times(2) and /proc count them. */
#define LINUX_USER_HZ 100

struct linux_timespec {
    int64_t sec, nsec;
};

struct linux_timeval {
    int64_t sec, usec;
};

struct linux_itimerspec {
    struct linux_timespec interval, value;
};

struct linux_itimerval {
    struct linux_timeval interval, value;
};

struct linux_sigevent {
    uint64_t value;
    int32_t signo, notify, thread_id;
    uint8_t padding[44];
};

struct linux_timex {
    uint32_t modes;
    int64_t offset, freq, maxerror, esterror;
    int32_t status;
    int64_t constant, precision, tolerance;
    struct linux_timeval time;
    int64_t tick, ppsfreq, jitter;
    int32_t shift;
    int64_t stabil, jitcnt, calcnt, errcnt, stbcnt;
    int32_t tai, padding[11];
};
