/* The sentry's side of a mailbox, whose guest scribbles on it at each turn and between any two
 * calls. The handoff itself is replaced, so no thread or process is started. */
#include "base/alloc.h"
#include "base/runner.h"
#include "platform/loan.h"
#include "platform/seccomp/seccomp.h"
#include "tests/fuzz/platform/parts.h"

#define STEPS_MAX 64
#define SCRIBBLES_MAX 8
#define HEADERS 16       /* the first places at which a gathered write can be described */
#define NO_PID INT32_MAX /* above the highest that Linux gives out */
#define FIELD(name)                                                                                \
    {                                                                                              \
        offsetof(struct mailbox, name), sizeof(((struct mailbox *)0)->name)                        \
    }

static struct input *script;
static struct mailbox *mailbox;

static void scribble(void)
{
    static const struct {
        size_t offset, size;
    } fields[] = {
        FIELD(event),         FIELD(prefetch_count),
        FIELD(prefetched[0]), FIELD(prefetched[1]),
        FIELD(prefetched[2]), FIELD(prefetched[3]),
        FIELD(prefetched[4]), FIELD(answered_trap_count),
        FIELD(has_usage),     FIELD(result),
        FIELD(fault.signal),  FIELD(regs.rip),
        FIELD(regs.eflags),   FIELD(regs.cs),
        FIELD(loan.state),    FIELD(stage_count),
        FIELD(stage_offset),  FIELD(staged[0]),
        FIELD(op_count),      FIELD(ops[0].first),
    };
    for (uint64_t count = input_take(script, 1) % SCRIBBLES_MAX; count; count--) {
        size_t choice = input_take(script, 1);
        if (choice < ARRAY_SIZE(fields) * 8)
            input_fill(script, (char *)mailbox + fields[choice % ARRAY_SIZE(fields)].offset,
                       fields[choice % ARRAY_SIZE(fields)].size);
        else if (choice > UINT8_MAX - HEADERS)
            input_fill(script, mailbox_gathered(mailbox, choice % HEADERS * GATHERED_UNIT),
                       sizeof(struct gathered_write));
        else
            input_fill(script,
                       (char *)mailbox + input_take(script, 2) % offsetof(struct mailbox, data), 1);
    }
}

void __wrap_workers_send(struct platform_thread *thread) /* NOLINT: the linker's name */
{
    scribble();
    thread_parked(thread);
}

static void check_in_data(const void *start, size_t length)
{
    size_t offset = (uintptr_t)start - (uintptr_t)mailbox->data;
    CHECK(!start || (offset <= MAILBOX_DATA_BYTES && length <= MAILBOX_DATA_BYTES - offset));
}

static void run(struct platform_thread *thread)
{
    struct platform_event event;
    platform_run(thread, &event);
    CHECK(event.answered_trap_count <= PLATFORM_ANSWERED_TRAPS_MAX);
    CHECK(event.kind != PLATFORM_FAULT || is_fault_signal(event.signal));
    CHECK(event.kind == PLATFORM_SYSCALL || thread->regs.orig_rax == UINT64_MAX);
}

static void read_prefetched(struct platform_thread *thread)
{
    size_t length = 0;
    const void *bytes = platform_prefetched(thread, input_take(script, 8), &length);
    check_in_data(bytes, length);
}

static void stage(struct platform_thread *thread)
{
    uint64_t addr = input_take(script, 1);
    size_t length = input_take(script, 3);
    void *room = platform_stage(thread, addr, length);
    check_in_data(room, length);
    size_t filled = input_take(script, 3);
    if (room)
        platform_stage_commit(thread, MIN(filled, length));
}

static void flush(struct platform_thread *thread)
{
    size_t staged = 0;
    for (size_t i = 0; i < thread->stage_count; i++)
        staged += thread->staged[i].length;
    check_in_data(mailbox->data + thread->stage_offset, staged);
    platform_flush_range(thread, input_take(script, 1), PAGE_BYTES);
}

static void lend(struct platform_thread *thread)
{
    void *room = platform_loan_room(thread, LOAN_BYTES);
    check_in_data(room, LOAN_BYTES);
    if (!thread->has_loan) {
        if (room)
            platform_lend(thread, LOAN_FILE, 0, 0, NS_PER_MS);
        return;
    }
    uint32_t progress = platform_end_loan(thread).progress, done = 0;
    struct gathered_write write;
    for (const void *bytes; (bytes = platform_gathered(thread, progress, &done, &write));) {
        CHECK(write.target < WRITE_TARGETS);
        check_in_data(bytes, write.length);
    }
}

static void apply(struct platform_thread *thread)
{
    uint8_t vector[4];
    struct platform_op ops[] = {
        {.kind = PLATFORM_COMPARE_SWAP},
        {.kind = PLATFORM_RESIDENT, .length = sizeof(vector) * PAGE_BYTES, .vector = vector}};
    int err = platform_apply(thread, ops, ARRAY_SIZE(ops));
    CHECK(err <= 0 && err >= -EHWPOISON);
}

static void move_fpu(struct platform_thread *thread)
{
    static uint8_t image[MAILBOX_FPU_BYTES];
    size_t at = input_take(script, 2) % platform.info.fpu_bytes;
    mailbox->fpu[at] = (uint8_t)input_take(script, 1);
    if (platform_get_fpu(thread, image) == 0)
        IGNORE(platform_set_fpu(thread, image));
    mailbox->fpu[at] = 0;
}

static void take_steps(UNUSED void *owner)
{
    static void (*const steps[])(struct platform_thread *) = {run,  read_prefetched, stage,   flush,
                                                              lend, apply,           move_fpu};
    struct space space = {.channel = -1};
    struct platform_thread thread = {
        .mailbox = mailbox, .space = &space, .pid = NO_PID, .shortcuts.may_answer = true};
    memset(mailbox, 0, offsetof(struct mailbox, data));
    for (size_t i = 0; i < HEADERS; i++)
        *mailbox_gathered(mailbox, i * GATHERED_UNIT) = (struct gathered_write){0};
    for (int i = 0; i < STEPS_MAX && script->left; i++) {
        INPUT_PICK(script, steps)(&thread);
        scribble();
    }
    script = NULL;
}

void fuzz_mailbox(struct input *input)
{
    if (!mailbox) {
        mailbox =
            memset(aligned_alloc(_Alignof(struct mailbox), sizeof(*mailbox)), 0, sizeof(*mailbox));
        platform.backend = &seccomp_backend;
        fpu_probe(&platform.info, &(struct stub_settings){0});
    }
    script = input;
    runner_lock();
    fiber_wake(fiber_new(take_steps, NULL));
    runner_run_fibers();
    runner_unlock();
    CHECK(!script);
}
