/* The stub: the only code of ours in a guest's address space.
 *
 * It is guest code, and no wall: the filter is. It is freestanding, has no relocations, runs on its
 * thread's slot, and never touches the FPU, so the guest's FPU state stays live in the registers.
 */
#pragma once

#pragma GCC visibility push(hidden)

#include <signal.h>

#include "abi/x86_64/cpu.h"
#include "base/host.h"
#include "platform/stub/mailbox.h"

/* Linux refuses an address beyond this, even where it would not touch it. */
#define LOWER_HALF_END ((UINT64_C(1) << 47) - PAGE_BYTES)

struct stub_state {
    struct stub_settings settings;
    bool has_fsgsbase;
    int channel;
    int kept_fd; /* 1 + the descriptor, or 0; see enum fd_use */
    char *arena;
    struct doorbell *doorbell;
    volatile uint64_t birth_token;
};
extern struct stub_state stub;
extern uint64_t stub_arena_bytes; /* apart, for entry.S */

/* From the linker script. */
extern char stub_image_start[], stub_text_end[], stub_image_end[];

/* entry.S */
/* Calls `function(mailbox)` at the top of the mailbox's stack. */
_Noreturn void stub_restart(struct mailbox *mailbox, void (*function)(struct mailbox *));
/* Loads the guest's registers. Until stub_resume_end, it can be begun again at any point. */
_Noreturn void stub_resume(struct mailbox *mailbox);
extern char stub_resume_end[];
void stub_sigreturn(void);
void stub_site_entry(void);
/* A child with a new space maps `arena_fd` as its arena. It starts in stub_child. */
int64_t stub_clone(uint64_t flags, struct mailbox *child, int arena_fd, int channel, char *arena);
/* Guest accesses. A fault between stub_access_start and stub_access_failed makes them return -1. */
int64_t stub_copy(void *dst, const void *src, size_t length);
int64_t stub_copy_string(char *dst, const char *src, size_t capacity); /* counts the NUL */
int64_t stub_clear(void *dst, size_t length);
int64_t stub_compare_swap(uint32_t *word, uint32_t expected, uint32_t desired);
extern char stub_access_start[], stub_access_failed[];

/* boot.c */
_Noreturn void stub_boot(uint64_t *initial_stack);
/* thread.c */
_Noreturn void stub_exit(void);
void stub_thread_init(struct mailbox *mailbox);
_Noreturn void stub_child(struct mailbox *mailbox, int arena_fd, int channel);
/* Posts the event that the mailbox holds, then obeys commands. */
_Noreturn void stub_report(struct mailbox *mailbox);
_Noreturn void stub_report_interrupt(struct mailbox *mailbox);
_Noreturn void stub_obey_tracer(struct mailbox *mailbox);
/* trap.c */
void stub_on_signal(int signal, siginfo_t *info, void *context);
_Noreturn void stub_on_site(struct mailbox *mailbox);
void stub_load_fpu(const void *image);
void stub_save_fpu(void *image);
void stub_save_segments(struct mailbox *mailbox);
void stub_load_segments(struct mailbox *mailbox);
/* answers.c */
/* Sets rax, if the call needs no sentry. */
bool stub_answer(struct mailbox *mailbox);
void stub_take_offer(struct mailbox *mailbox);
bool stub_term_holds(const struct term *term);
bool stub_same_text(const char *left, const char *right);
/* futexes.c */
bool stub_wakes_nobody(const struct linux_regs *regs);
void stub_count_waiter(struct mailbox *mailbox);
void stub_uncount_waiter(struct mailbox *mailbox);
/* loans.c */
bool stub_answer_from_loan(struct mailbox *mailbox);
/* handoff.c */
void stub_post(struct mailbox *mailbox);
void stub_await_command(struct mailbox *mailbox);
void stub_move(struct mailbox *mailbox);
/* commands.c */
void stub_prefetch(struct mailbox *mailbox);
/* Lands what is staged, then runs any command but COMMAND_RESUME. */
void stub_execute(struct mailbox *mailbox);
