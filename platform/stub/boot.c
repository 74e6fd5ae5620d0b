/* Turns a freshly executed stub into the zygote: an empty address space, under the guest's filter.
 * The sentry has put the settings and the filter in the first mailbox. */
#include <elf.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>

#include "platform/stub/filter.h"
#include "platform/stub/stub.h"

#define SA_RESTORER_BIT 0x04000000
/* Covers the first stack, which exec made a few dozen pages long. */
#define FIRST_STACK_BYTES (4 * MIB)

struct stub_state stub;

static int64_t must(int64_t result)
{
    if (result < 0)
        stub_exit();
    return result;
}

static bool is_foreign_page(uint64_t addr)
{
    bool ours = addr >= (uint64_t)stub_image_start && addr < (uint64_t)stub_image_end;
    return !ours && host_call(SYS_msync, addr, PAGE_BYTES, MS_ASYNC) == 0;
}

/* The vDSO's data pages lie right below it, and nothing says how many there are. */
static void find_vdso(struct stub_layout *layout)
{
    layout->vvar_start = layout->vdso_end = layout->vdso_start;
    if (!layout->vdso_start)
        return;
    while (is_foreign_page(layout->vvar_start - PAGE_BYTES))
        layout->vvar_start -= PAGE_BYTES;
    while (is_foreign_page(layout->vdso_end))
        layout->vdso_end += PAGE_BYTES;
}

/* Returns the top of the first stack. */
static uint64_t read_auxv(const uint64_t *stack, struct stub_layout *layout)
{
    const uint64_t *entry = stack + stack[0] + 2;
    while (*entry++)
        ;
    uint64_t stack_end = 0;
    for (; entry[0] != AT_NULL; entry += 2) {
        if (entry[0] == AT_SYSINFO_EHDR)
            layout->vdso_start = entry[1];
        else if (entry[0] == AT_HWCAP)
            layout->hwcap = entry[1];
        else if (entry[0] == AT_HWCAP2)
            layout->hwcap2 = entry[1];
        else if (entry[0] == AT_MINSIGSTKSZ)
            layout->minsigstksz = entry[1];
        else if (entry[0] == AT_EXECFN)
            stack_end = ALIGN_UP(entry[1], PAGE_BYTES);
    }
    return stack_end;
}

uint64_t stub_arena_bytes;

/* Puts the doorbell and then the arena below everything else. */
static void map_shared_memory(struct stub_layout *layout)
{
    uint64_t lowest = layout->image_start;
    if (layout->vdso_start)
        lowest = MIN(lowest, layout->vvar_start);
    layout->doorbell = lowest - 2 * PAGE_BYTES;
    int flags = MAP_SHARED | MAP_FIXED_NOREPLACE;
    stub.doorbell = (struct doorbell *)must(host_call(
        SYS_mmap, layout->doorbell, PAGE_BYTES, PROT_READ | PROT_WRITE, flags, STUB_FD_DOORBELL));
    stub_arena_bytes = stub.doorbell->arena_bytes;
    layout->arena = ALIGN_DOWN(layout->doorbell - stub_arena_bytes, SLOT_BYTES);
    stub.arena = (char *)must(host_call(SYS_mmap, layout->arena, stub_arena_bytes,
                                        PROT_READ | PROT_WRITE, flags, STUB_FD_ARENA));
    host_close(STUB_FD_DOORBELL);
    host_close(STUB_FD_ARENA);
    must(host_call(SYS_madvise, stub.arena, stub_arena_bytes, MADV_DONTFORK));
}

/* Handlers block nothing, so the signal mask stays empty although they do not return. */
static void install_handlers(void)
{
    static const uint8_t signals[] = {
        SIGSYS, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, STUB_INTERRUPT_SIGNAL};
    /* From constants, clang would make a template that needs relocating. */
    uint64_t handler = (uint64_t)stub_on_signal;
    uint64_t action[] = {handler,
                         SA_SIGINFO | SA_ONSTACK | SA_NODEFER | SA_RESTART | SA_RESTORER_BIT,
                         (uint64_t)stub_sigreturn, 0};
    for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
        must(host_call(SYS_rt_sigaction, signals[i], action, NULL, sizeof(uint64_t)));
    must(host_call(SYS_rt_sigprocmask, SIG_SETMASK, &action[3], NULL, sizeof(uint64_t)));
}

static struct stub_layout boot_layout;
static uint64_t first_stack_end;

static void finish_boot(struct mailbox *mailbox)
{
    host_call(SYS_munmap, first_stack_end - FIRST_STACK_BYTES, FIRST_STACK_BYTES);
    struct stub_boot *boot = (struct stub_boot *)mailbox->data;
    /* For an assignment, clang would call memcpy. */
    IGNORE(stub_copy(&stub.settings, &boot->settings, sizeof(stub.settings)));
    stub.has_fsgsbase = boot_layout.hwcap2 & HWCAP2_FSGSBASE_BIT;
    install_handlers();
    stub_thread_init(mailbox);

    guest_filter_prologue(boot->filter, (uint64_t)stub_image_start, (uint64_t)stub_text_end);
    struct sock_fprog program = {.len = boot->filter_length, .filter = boot->filter};
    must(host_call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program));

    stub_copy(mailbox->data, &boot_layout, sizeof(boot_layout));
    mailbox->event = EVENT_DONE;
    stub_report(mailbox);
}

void stub_boot(uint64_t *initial_stack)
{
    extern char stub_ptrace_entry[];
    boot_layout.image_start = (uint64_t)stub_image_start;
    boot_layout.image_end = ALIGN_UP((uint64_t)stub_image_end, PAGE_BYTES);
    boot_layout.ptrace_entry = (uint64_t)stub_ptrace_entry;
    boot_layout.birth_token = (uint64_t)&stub.birth_token;
    first_stack_end = read_auxv(initial_stack, &boot_layout);
    find_vdso(&boot_layout);
    map_shared_memory(&boot_layout);
    stub.channel = STUB_FD_CHANNEL;
    stub_restart((struct mailbox *)stub.arena, finish_boot);
}
