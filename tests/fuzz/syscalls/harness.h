/* The system call fuzzer: the whole sentry in the fuzzer's process, on a fake platform.
 *
 * The sentry and these files, but for main.c, are one shared library. Each input boots a kernel,
 * makes calls from its threads, and kills them all. main.c then checks for leaks, frees the heap
 * and puts the library's data back, so every input starts from the same state. */
#pragma once

#include "platform/loan.h"
#include "platform/platform.h"
#include "tests/fuzz/input.h"

#define SCRATCH_ADDR UINT64_C(0x400000) /* the program's data, where arguments are put */
#define SCRATCH_BYTES (256 * KIB)
#define PROGRAM_PATH "/program"

/* The paths of the tree as it boots. They are gathered once, and outlive each kernel. */
struct known_paths {
    char paths[1024][64];
    size_t count;
};

/* session.c: one input, from boot to the end of the last task. */
void session_run(struct input *input, struct known_paths *known);

/* main.c: makes the allocation fail that comes after `count` more. */
void heap_fail_after(unsigned count);

/* boot.c */
void boot_kernel(struct known_paths *known);
void boot_command(bool as_root);
/* Kills every task, and aborts unless all fibers then end. */
void boot_shut_down(void);

/* fake_host.c */
/* Moves the clocks on, and fires the timers that are due. */
void clock_skip(int64_t ns);
void clock_skip_to_next_timer(void);
/* Returns `fd`, which may be an error, and has it closed by descriptors_close if it is still open.
 */
int keep_descriptor(int fd);
void descriptors_close(void);
unsigned fibers_alive(void);
/* Runs fibers until all wait. */
void fibers_settle(void);

/* fake_platform.c: a thread runs no code, but waits to be given its next event. */
/* One of those that wait so, or NULL. */
struct platform_thread *thread_waiting(unsigned choice);
void thread_raise(struct platform_thread *thread, const struct platform_event *event);
/* Does nothing unless the thread has been let gather, and a real platform would pass the write on.
 */
void thread_gather(struct platform_thread *thread, struct gathered_write write);
/* What its stub says of its loan, if it has one. A guest can make that anything. */
void thread_claim(struct platform_thread *thread, struct loan_outcome outcome);

/* fake_space.c */
struct fake_space;
/* Empty, or a copy of `parent`. */
struct fake_space *space_create(const struct fake_space *parent);
struct fake_space *space_share(struct fake_space *space);
void space_drop(struct fake_space *space);
int space_apply(struct fake_space *space, struct platform_op *op);
size_t space_copy(struct fake_space *space, void *bytes, uint64_t addr, size_t length, bool writes);

/* calls.c */
struct caller {
    struct input *input;
    const struct known_paths *known;
    struct platform_thread *thread;
    uint64_t next_addr;
    int64_t results[16]; /* the latest that were more than 0 */
    unsigned result_count;
};
/* Puts bytes in the thread's memory, and returns their address. */
uint64_t caller_place(struct caller *caller, const void *bytes, size_t length);
uint64_t caller_value(struct caller *caller);
/* Starts a call. */
void caller_start(struct caller *caller, int number, const uint64_t args[6]);
/* Makes a call, and returns its result. If the thread blocks or dies, another goes on; once there
 * is none, calls do nothing and give 0. */
uint64_t caller_call(struct caller *caller, int number, const uint64_t args[6]);
/* These two use the `caller` that is in scope. */
#define CALL(name, ...) caller_call(caller, SYS_##name, (const uint64_t[6]){__VA_ARGS__})
#define TEXT(literal) caller_place(caller, "" literal, sizeof(literal))
/* Starts one that the input chooses, with arguments of the kinds that the table gives. */
void caller_start_any(struct caller *caller);

/* recipes.c: a short sequence that makes something which chance would seldom make. */
void recipe_run(struct caller *caller);
