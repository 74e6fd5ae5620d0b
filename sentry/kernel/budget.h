/* The limits of the sandbox as a whole that the sentry keeps: disk space and the rate of file I/O.
 * Those on time and memory are the supervisor's, and the sentry only shows them. */
#pragma once

#include "sentry/config.h"

struct task;

/* Call at the start, and whenever the limits in sandbox_config have changed. */
void budget_apply(void);
/* Trims a set of CPUs to as many as the sandbox has time for. */
void budget_trim_cpus(const uint64_t *allowed, uint64_t *shown);
/* The sentry has freed memory that the supervisor counts. */
void budget_freed(size_t bytes);

/* One budget covers tmpfs, overlays and stored files. */
uint64_t disk_room(void);
/* Charges, even past the limit, or refunds. */
void disk_charge(int64_t bytes);
/* Returns -ENOSPC, and notes it if the budget has less room than `needed`. */
int disk_refuse(uint64_t needed);

/* It covers what writable host trees gain too, if the limit was asked for. A file counts by its
 * size, holes included, and a page for being there. The first charges as much of `bytes` as fits,
 * and returns that; the second all or nothing. */
uint64_t disk_take_on_host(uint64_t bytes);
MUST_CHECK int disk_charge_on_host(uint64_t bytes);
void disk_refund_on_host(uint64_t bytes);

/* Call after moving `result` bytes, if that is not an error, from or to a host file. Blocks until
 * the rate allows them, or the task is killed. Returns `result`. */
int64_t budget_pace_io(struct task *task, int64_t result);
/* Call before a write: a task that was killed has left its wait to the others. */
void budget_await_io(struct task *task);
