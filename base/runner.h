/* For the host threads that run fibers or work beside them. */
#pragma once

#include "base/fiber.h"

/* Take and drop the kernel lock outside any fiber. */
void runner_lock(void);
void runner_unlock(void);

/* With the lock held: runs fibers until none is runnable. Returns whether some have only yielded;
 * the caller must then look for events and call again. */
bool runner_run_fibers(void);

/* Starts a detached thread with a stack for crash reports. It does not hold the lock. */
MUST_CHECK int runner_start_thread(void (*entry)(void *argument), void *argument);

/* Ends the main thread's sleep, so that it runs the fibers. Needs no lock. */
void loop_wake(void);
