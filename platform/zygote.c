/* Starts the platform, and hands out fresh address spaces.
 *
 * The zygote is a stub that never runs guest code. Each new space is a fork of it, made ahead of
 * need, so that exec does not wait for one. */
#include <fcntl.h>
#include <linux/close_range.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/confine.h"
#include "base/host.h"
#include "base/log.h"
#include "base/sealed.h"
#include "platform/internal.h"
#include "platform/stub/filter.h"

#define LAUNCH_STACK_BYTES (16 * KIB)
/* The host lays memory out from the top only under a finite stack limit. */
#define STUB_STACK_LIMIT (8 * MIB)
#define STUB_FILE_LIMIT (PLATFORM_OPS_MAX + 16)
#define ARENAS_MIN 128
/* The host may kill a new stub before it is used, and may do so every time. */
#define WARMING_TRIES 8

extern const struct filter_program guest_host_filters[FILTER_VARIANTS];

struct platform_state platform;

static struct platform_thread *zygote, *warm;
static struct mutex zygote_lock;
static bool zygote_ready, warming;

struct launch {
    int fds[STUB_FD_COUNT + 1]; /* the stub's, then the executable */
    int error;
    const char *step;
};

static void set_limit(int resource, uint64_t soft)
{
    struct rlimit limit = {0};
    host_call(SYS_prlimit64, 0, resource, NULL, &limit);
    limit.rlim_cur = MIN(soft, limit.rlim_max);
    host_call(SYS_prlimit64, 0, resource, &limit, NULL);
}

/* Leaves the caller with these descriptors, in order from 0, and no others. */
static int arrange_fds(int *fds, int count)
{
    int err = (int)host_call(SYS_unshare, CLONE_FILES);
    if (err < 0) /* Container filters refuse unshare. */
        err = (int)host_call(SYS_close_range, INT32_MAX, INT32_MAX, CLOSE_RANGE_UNSHARE);
    for (int i = 0; i < count && err >= 0; i++)
        err = fds[i] = (int)host_call(SYS_fcntl, fds[i], F_DUPFD, count);
    for (int i = 0; i < count && err >= 0; i++)
        err = (int)host_call(SYS_dup3, fds[i], i, i < STUB_FD_COUNT ? 0 : O_CLOEXEC);
    return err < 0 ? err : (int)host_call(SYS_close_range, count, UINT32_MAX, 0);
}

/* Runs in the sentry's memory, while the sentry waits. */
static int launch_main(void *argument)
{
    struct launch *launch = argument;
    launch->step = "take control of guest processes";
    launch->error = platform.backend->prepare_zygote();
    if (launch->error < 0)
        return 1;
    launch->step = "start the stub";
    launch->error = arrange_fds(launch->fds, ARRAY_SIZE(launch->fds));
    if (launch->error < 0)
        return 1;
    set_limit(RLIMIT_STACK, STUB_STACK_LIMIT);
    set_limit(RLIMIT_NOFILE, STUB_FILE_LIMIT);
    set_limit(RLIMIT_CORE, 1); /* 0 would not stop a piped core handler. */
    const char *argv[] = {"stockade-guest", NULL};
    launch->error = (int)host_call(SYS_execveat, STUB_FD_COUNT, "", argv, &argv[1], AT_EMPTY_PATH);
    return 1;
}

static int map_doorbell(void)
{
    AUTO(fd) int fd = sealed_memory_new("stockade", PAGE_BYTES);
    int64_t page =
        fd < 0 ? fd : host_call(SYS_mmap, 0, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (page < 0)
        return (int)page;
    platform.doorbell = (struct doorbell *)page;
    return fd_take(&fd);
}

static void write_boot_orders(enum platform_kind kind)
{
    struct stub_boot *boot = (struct stub_boot *)zygote->mailbox->data;
    boot->settings.traced = kind == PLATFORM_PTRACE;
    fpu_probe(&platform.info, &boot->settings);
    memcpy(boot->settings.cpus, platform.info.cpus, sizeof(platform.info.cpus));

    const struct filter_program *program =
        &guest_host_filters[kind == PLATFORM_PTRACE ? WHEN_PTRACE : WHEN_SECCOMP];
    boot->filter_length = GUEST_PROLOGUE_LENGTH + program->length;
    assert(boot->filter_length <= GUEST_FILTER_MAX);
    memcpy(boot->filter + GUEST_PROLOGUE_LENGTH, program->code,
           program->length * sizeof(*program->code));
    platform.doorbell->arena_bytes = platform.arena_bytes;
    zygote->mailbox->turn = TURN_STUB;
}

static void count_cpus(struct platform_info *info)
{
    if (host_call(SYS_sched_getaffinity, 0, sizeof(info->cpus), info->cpus) < 0)
        info->cpus[0] = 1;
    info->cpu_count = 0;
    for (size_t i = 0; i < ARRAY_SIZE(info->cpus); i++)
        info->cpu_count += (unsigned)__builtin_popcountll(info->cpus[i]);
}

/* An arena is a sparse file, and the sentry maps that of every space. Under a limit on file size
 * or address space it is smaller, and a space has fewer threads. */
static uint64_t choose_arena_bytes(void)
{
    struct rlimit file = {0}, addresses = {0};
    host_call(SYS_prlimit64, 0, RLIMIT_FSIZE, NULL, &file);
    host_call(SYS_prlimit64, 0, RLIMIT_AS, NULL, &addresses);
    uint64_t slots = MIN(file.rlim_cur, addresses.rlim_cur / ARENAS_MIN) / SLOT_BYTES;
    return MAX(MIN(slots, SLOTS_PER_SPACE), 1) * SLOT_BYTES;
}

static void add_reserved(uint64_t start, uint64_t end, const char *name, uint32_t prot)
{
    if (start < end)
        platform.info.reserved[platform.info.reserved_count++] =
            (struct platform_range){start, end, name, prot};
}

/* No guest exists yet, so the zygote's word is good. */
static void await_zygote(void)
{
    platform.backend->await_zygote(zygote);
    if (zygote->dead)
        log_fatal(
            "the stub ended while starting; run `stockade doctor` to see what the host lacks");
    const struct stub_layout *layout = &platform.layout;
    memcpy(&platform.layout, zygote->mailbox->data, sizeof(*layout));
    uint64_t token;
    if (platform_read(zygote, &token, layout->birth_token, sizeof(token)) != sizeof(token))
        log_fatal("cannot reach guest memory: the host refuses process_vm_readv; allow it in the "
                  "container's seccomp profile, or set kernel.yama.ptrace_scope to 1 or less");

    add_reserved(layout->arena, layout->doorbell + PAGE_BYTES, NULL, PROT_NONE);
    add_reserved(layout->image_start, layout->image_end, NULL, PROT_NONE);
    add_reserved(layout->vvar_start, layout->vdso_start, "[vvar]", PROT_READ);
    add_reserved(layout->vdso_start, layout->vdso_end, "[vdso]", PROT_READ | PROT_EXEC);
    platform.info.vdso = layout->vdso_start;
    platform.info.hwcap = layout->hwcap;
    /* So that a guest that wants GS asks for it, and rewritten sites can give it up first. */
    platform.info.hwcap2 = layout->hwcap2 & ~HWCAP2_FSGSBASE_BIT;
    platform.info.minsigstksz = layout->minsigstksz;
    zygote_ready = true;
}

static int ensure_warm(void)
{
    if (!zygote_ready)
        await_zygote();
    int err = 0;
    for (int tries = 0; err == 0 && (!warm || warm->dead || !space_is_private(warm->space));
         tries++) {
        if (warm)
            platform_destroy(TAKE(warm), NULL);
        err = tries < WARMING_TRIES ? platform_clone(zygote, false, &warm) : -EAGAIN;
    }
    if (zygote->dead)
        log_fatal("the host killed the process that starts guest programs; is it out of memory?");
    return err;
}

static void warm_up(UNUSED void *owner)
{
    MUTEX_GUARD(&zygote_lock);
    IGNORE(ensure_warm());
    warming = false;
}

void platform_await_start(void)
{
    MUTEX_GUARD(&zygote_lock);
    if (!zygote_ready)
        await_zygote();
}

void platform_expect_spawn(void)
{
    if (!warm && !warming)
        warming = fiber_new(warm_up, NULL);
}

int platform_spawn(struct platform_thread **out)
{
    MUTEX_GUARD(&zygote_lock);
    int err = ensure_warm();
    if (err == 0)
        *out = TAKE(warm);
    return err;
}

int platform_start(enum platform_kind kind, int stub_fd, const struct platform_services *services,
                   const char **step)
{
    platform.backend = kind == PLATFORM_PTRACE ? &ptrace_backend : &seccomp_backend;
    platform.services = *services;
    count_cpus(&platform.info);
    platform.arena_bytes = choose_arena_bytes();
    *step = "set up shared memory";
    AUTO(fd) int doorbell_fd = map_doorbell();
    struct space *space = NULL;
    int err = doorbell_fd < 0 ? doorbell_fd : space_new_for_zygote(&space);
    if (err == 0)
        err = thread_new(space, &zygote);
    if (err == 0)
        err = threads_init();
    if (err < 0)
        return err;
    write_boot_orders(kind);

    const int *fds = zygote->space->stub_fds;
    struct launch launch = {.fds = {fds[1], fds[0], doorbell_fd, stub_fd}};
    _Alignas(16) char stack[LAUNCH_STACK_BYTES];
    int pid = clone(launch_main, stack + sizeof(stack),
                    CLONE_VM | CLONE_VFORK | CLONE_FILES | LINUX_SIGCHLD, &launch);
    err = pid < 0 ? -errno : MIN(launch.error, 0);
    *step = pid < 0 ? "start a process" : launch.step;
    space_spoil(zygote->space);
    if (err < 0) {
        platform_destroy(TAKE(zygote), NULL);
        return err;
    }
    thread_adopt(zygote, pid, true);
    platform_expect_spawn();
    return 0;
}

void platform_save_cpu(bool saves)
{
    platform.saves_cpu = saves;
}

void platform_lend_cpu(bool lends)
{
    if (platform.doorbell)
        platform.doorbell->lent[(unsigned)sched_getcpu() % WORKERS_MAX] = lends;
}

const struct platform_info *platform_info(void)
{
    return &platform.info;
}
