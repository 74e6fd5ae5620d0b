/* What the tables of /proc and /sys take from other files of this folder. */
#pragma once

#include "sentry/fs/proc/node.h"

struct mm_region;

#define CPU_MASK_WORDS ARRAY_SIZE(platform_info()->cpus)

static inline uint64_t proc_ticks(int64_t ns)
{
    return (uint64_t)ns / (NS_PER_SEC / LINUX_USER_HZ);
}

/* process.c: the directories /proc/PID. */
bool proc_next_process(const struct proc_request *request, uint64_t from, struct proc_child *child);
bool proc_find_process(const struct proc_request *request, const char *name,
                       struct proc_child *child);

/* status.c */
int proc_show_stat(const struct proc_request *request);
int proc_show_statm(const struct proc_request *request);
int proc_show_status(const struct proc_request *request);
int proc_show_limits(const struct proc_request *request);

/* memory.c. The first appends nothing for a mapping without a name. */
void proc_region_name(struct task *viewer, const struct mm_region *region, struct buffer *out);
int proc_show_cmdline(const struct proc_request *request);
int proc_show_environ(const struct proc_request *request);
int proc_show_auxv(const struct proc_request *request);
int proc_show_maps(const struct proc_request *request);
int proc_show_smaps(const struct proc_request *request);
int proc_show_smaps_rollup(const struct proc_request *request);
int proc_open_mem(const struct proc_request *request, struct inode *inode, uint32_t flags,
                  struct file **out);

/* map_query.c */
int proc_maps_ioctl(const struct proc_request *request, uint32_t command, guest_addr argument);
int proc_open_pagemap(const struct proc_request *request, struct inode *inode, uint32_t flags,
                      struct file **out);

/* descriptors.c: the children of fd and fdinfo. */
bool proc_next_fd(const struct proc_request *request, uint64_t from, struct proc_child *child);
bool proc_next_fdinfo(const struct proc_request *request, uint64_t from, struct proc_child *child);

/* sysctl.c: the table of /proc/sys, or NULL without memory. */
const struct proc_entry *proc_sysctl_entries(void);

/* cpus.c. The lowest CPU in the mask that is at least `from`, or -1. */
int cpu_mask_next(const uint64_t *mask, uint64_t from);
/* As "0-3,6" and as "4f"; both end the line. */
void cpu_mask_print_list(struct buffer *out, const uint64_t *mask);
void cpu_mask_print_hex(struct buffer *out, const uint64_t *mask);

/* kernel_config.c */
void proc_print_kernel_config(struct buffer *out);

/* The architecture's cpuinfo.c */
void proc_print_cpuinfo(struct buffer *out);

/* sys_net.c: the entries of /sys/class and /sys/devices/virtual. */
extern const struct proc_entry sys_class_net[], sys_virtual_net[];
