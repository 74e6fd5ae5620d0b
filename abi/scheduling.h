/* Scheduling policies and I/O priorities. */
#pragma once

#include <stdint.h>

#define LINUX_SCHED_NORMAL 0
#define LINUX_SCHED_FIFO 1
#define LINUX_SCHED_RR 2
#define LINUX_SCHED_BATCH 3
#define LINUX_SCHED_IDLE 5
#define LINUX_SCHED_DEADLINE 6
#define LINUX_SCHED_RESET_ON_FORK 0x40000000
#define LINUX_RT_PRIORITY_MAX 99

#define LINUX_SCHED_FLAG_RESET_ON_FORK 0x01U
#define LINUX_SCHED_FLAG_KEEP_POLICY 0x08U
#define LINUX_SCHED_FLAG_KEEP_PARAMS 0x10U
#define LINUX_SCHED_FLAG_UTIL_CLAMP 0x60U
#define LINUX_SCHED_FLAG_ALL 0x7fU
#define LINUX_SCHED_ATTR_SIZE_VER0 48

struct linux_sched_attr {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime, deadline, period;
    uint32_t util_min, util_max;
};

#define LINUX_IOPRIO_CLASS_SHIFT 13
#define LINUX_IOPRIO_CLASS_MASK 7
#define LINUX_IOPRIO_LEVEL_MASK 7
#define LINUX_IOPRIO_CLASS_NONE 0
#define LINUX_IOPRIO_CLASS_RT 1
#define LINUX_IOPRIO_CLASS_BE 2
#define LINUX_IOPRIO_CLASS_IDLE 3
/* The process, group and user targets follow in the order of PRIO_PROCESS and its kin. */
#define LINUX_IOPRIO_WHO_PROCESS 1
