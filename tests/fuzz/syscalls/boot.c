/* Starts and ends the fuzzed kernel. Its one host tree is a tmpfs with a few files in it. */
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "sentry/control.h"
#include "sentry/fs/mounts.h"
#include "sentry/fs/tmp/tmpfs.h"
#include "sentry/kernel/exec.h"
#include "sentry/kernel/lifecycle.h"
#include "sentry/vfs/vfs.h"
#include "tests/fuzz/syscalls/harness.h"

#define USER_ID 1000
#define SHUTDOWN_ROUNDS 200
#define REQUIRE(condition) ((condition) ? (void)0 : abort())

static const struct mount_config mounts[] = {
    {.kind = MOUNT_TMPFS, .path = "/", .mode = 0777},
    {.kind = MOUNT_TMPFS, .path = "/tmp", .mode = 01777, .size = 64 * KIB},
    {.kind = MOUNT_HOST_COW, .path = "/cow", .is_project = true},
    {.kind = MOUNT_PROC, .path = "/proc"},
    {.kind = MOUNT_SYS, .path = "/sys"},
    {.kind = MOUNT_DEV, .path = "/dev"},
    {.kind = MOUNT_MAKE_FILE, .path = "/script", .mode = 0755, .content = "#!" PROGRAM_PATH " x\n"},
};

static struct sandbox_config config = {.hostname = "fuzz",
                                       .umask = 022,
                                       .mounts = mounts,
                                       .mount_count = ARRAY_SIZE(mounts),
                                       .memory_bytes = 160 * MIB,
                                       .disk_bytes = 5 * MIB,
                                       .pids_limit = 32};
static struct fs_context *tree;
static struct fiber *init;
static bool is_over;
static struct known_paths *known_paths;

const struct sandbox_config *sandbox_config(void)
{
    return &config;
}

void command_exited(UNUSED const struct process *process)
{
}

void command_stopped(UNUSED const struct process *process)
{
}

static bool is_settled(UNUSED const struct inode *inode)
{
    return true;
}

/* More than a loan holds. */
static int list_attrs(struct inode *dir, UNUSED size_t most, struct attr_sink *sink)
{
    struct inode_attr attr = dir->attr;
    attr.mode = LINUX_S_IFREG;
    attr.nlink = 1;
    for (int i = 0; i <= LENT_ENTRIES_MAX; i++) {
        char name[LINUX_NAME_MAX + 1];
        IGNORE(snprintf(name, sizeof(name), "%0*d", i % (int)sizeof(name), i));
        sink->emit(sink, name, &attr);
    }
    return 0;
}

/* As in a read-only host tree, so that it can be lent. */
static void settle(struct inode *inode)
{
    static struct inode_ops ops;
    ops = *inode->ops;
    ops.is_settled = is_settled;
    ops.list_attrs = list_attrs;
    inode->ops = &ops;
}

static struct inode *make(struct task *task, struct inode *dir, const char *name, uint32_t mode)
{
    struct inode *made = NULL;
    struct new_inode spec = {.mode = mode, .uid = USER_ID, .target = "d/a", .open_flags = -1};
    spec.target = (mode & LINUX_S_IFMT) == LINUX_S_IFLNK ? spec.target : NULL;
    REQUIRE(dir->ops->create(task, dir, name, &spec, &made) == 0);
    if (inode_is_regular(made))
        REQUIRE(made->ops->setattr(task, made, NULL, ATTR_SIZE,
                                   &(struct inode_attr){.size = 5000}) == 0);
    settle(made);
    inode_put(made); /* Its directory holds it. */
    return made;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
int __wrap_hostfs_new(struct task *task, UNUSED uint32_t index, UNUSED bool writable,
                      struct inode **root)
{
    REQUIRE(tmpfs_new(0777, USER_ID, USER_ID, 0, root) == 0);
    settle(*root);
    struct inode *dir = make(task, *root, "d", LINUX_S_IFDIR | 0777);
    make(task, dir, "d", LINUX_S_IFDIR | 0777);
    make(task, *root, "a", LINUX_S_IFREG | 0666);
    make(task, *root, "l", LINUX_S_IFLNK | 0777);
    return (*root)->ops->link(task, *root, "b", make(task, dir, "a", LINUX_S_IFREG | 0644));
}

int __wrap_hostfs_may_change(UNUSED struct inode *inode, UNUSED const char *name)
{
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void write_program(struct task *task)
{
    struct {
        Elf64_Ehdr header;
        Elf64_Phdr segment;
    } program = {
        {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
         .e_type = ET_EXEC,
         .e_machine = EM_X86_64,
         .e_version = EV_CURRENT,
         .e_entry = SCRATCH_ADDR,
         .e_phoff = sizeof(Elf64_Ehdr),
         .e_phentsize = sizeof(Elf64_Phdr),
         .e_phnum = 1},
        {.p_type = PT_LOAD,
         .p_flags = PF_R | PF_W | PF_X,
         .p_vaddr = SCRATCH_ADDR,
         .p_filesz = sizeof(program),
         .p_memsz = SCRATCH_BYTES}};
    AUTO(file) struct file *file = NULL;
    struct guest_io bytes = guest_io_buffer(&program, sizeof(program));
    REQUIRE(vfs_open(task, LINUX_AT_FDCWD, PROGRAM_PATH, LINUX_O_CREAT | LINUX_O_WRONLY, 0755,
                     &file) == 0);
    REQUIRE(vfs_write(task, file, &bytes) == sizeof(program));
}

struct gatherer {
    struct dir_sink sink;
    const char *directory;
};

static bool gather_entry(struct dir_sink *sink, const char *name, UNUSED uint64_t ino,
                         UNUSED uint32_t type, UNUSED int64_t next_position)
{
    const char *directory = container_of(sink, struct gatherer, sink)->directory;
    bool is_repeat = name[0] == '.' || (strstr(directory, "/proc") == directory &&
                                        atoi(name) > 0); /* NOLINT(cert-err34-c) */
    if (!is_repeat && known_paths->count < ARRAY_SIZE(known_paths->paths))
        IGNORE(snprintf(known_paths->paths[known_paths->count++], sizeof(known_paths->paths[0]),
                        "%.30s/%.30s", directory, name));
    return true;
}

static void gather_paths(struct task *task)
{
    static const char *const tops[] = {"/proc", "/proc/self", "/sys", "/dev", "/cow"};
    for (size_t i = 0; i < ARRAY_SIZE(tops); i++)
        strcpy(known_paths->paths[known_paths->count++], tops[i]); /* NOLINT: they fit */
    for (size_t i = 0; i < known_paths->count; i++) {
        struct gatherer gatherer = {{gather_entry}, known_paths->paths[i]};
        uint32_t flags = LINUX_O_DIRECTORY | (i < ARRAY_SIZE(tops) ? 0 : LINUX_O_NOFOLLOW);
        AUTO(file) struct file *dir = NULL;
        if (vfs_open(task, LINUX_AT_FDCWD, gatherer.directory, flags, 0, &dir) == 0) {
            MUTEX_GUARD(&dir->position_lock);
            IGNORE(vfs_readdir(task, dir, &gatherer.sink));
        }
    }
}

static void run_init(void *owner)
{
    struct task *task = owner;
    init = fiber_current();
    REQUIRE(mounts_build(task) == 0);
    write_program(task);
    tree = TAKE(task->fs);
    while (!is_over)
        fiber_park();
}

static void run_command(void *owner)
{
    struct task *task = owner;
    struct exec_strings strings = {.argc = 1};
    buffer_append(&strings.text, PROGRAM_PATH, sizeof(PROGRAM_PATH));
    task->fs = fs_context_copy(tree);
    if (!task->fs || strings.text.failed ||
        exec_program(task, LINUX_AT_FDCWD, PROGRAM_PATH, 0, &strings) < 0)
        process_kill(task->process, LINUX_SIGKILL);
    else if (!known_paths->count)
        gather_paths(task);
    buffer_cleanup(&strings.text);
    task_run(task);
}

void boot_command(bool as_root)
{
    static uint32_t next_id = 1;
    struct command_config command = {
        .uid = as_root ? 0 : USER_ID, .gid = USER_ID, .is_main = next_id == 1};
    memcpy(command.rlimits, config.rlimits, sizeof(command.rlimits));
    AUTO(process) struct process *process = NULL;
    IGNORE(task_start_command(&command, next_id++, run_command, &process));
    fibers_settle();
}

void boot_kernel(struct known_paths *known)
{
    known_paths = known;
    for (size_t i = 0; i < ARRAY_SIZE(config.rlimits); i++)
        config.rlimits[i] = (struct linux_rlimit){LINUX_RLIM_INFINITY, LINUX_RLIM_INFINITY};
    config.rlimits[LINUX_RLIMIT_STACK].soft = 8 * MIB;
    config.rlimits[LINUX_RLIMIT_NOFILE] = (struct linux_rlimit){64, 4096};
    config.rlimits[LINUX_RLIMIT_CORE].soft = 0;
    mem_set_limit(config.memory_bytes);
    REQUIRE(task_start_builtin(run_init) == 0);
    fibers_settle();
}

void boot_shut_down(void)
{
    for (int round = 0; fibers_alive() > 1 || round == 0; round++) {
        if (round == SHUTDOWN_ROUNDS) {
            IGNORE(fputs("some task or fiber cannot be killed\n", stderr));
            abort();
        }
        for (struct process *p = process_after(0); p; p = process_after(p->pid)) {
            if (!p->is_builtin)
                signal_kernel_process(p, LINUX_SIGKILL);
        }
        fibers_settle();
        clock_skip_to_next_timer();
        fibers_settle();
    }
    is_over = true;
    fiber_wake(init);
    fibers_settle();
}
