/* Core dumps. The tests that read one need kernel.core_pattern to be "core". */
#include <elf.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/procfs.h>
#include <sys/resource.h>

#include "children.h"
#include "files.h"
#include "pages.h"

#define RESERVE_BYTES (2048 * MIB)

static bool setting_is(const char *path, const char *value)
{
    char line[64] = "";
    FILE *file = fopen(path, "re");
    if (!file)
        return true; /* It has its default. */
    bool same = fgets(line, sizeof(line), file) && strcmp(line, value) == 0;
    (void)fclose(file);
    return same;
}

/* Forks a child that may dump `limit` bytes, runs `prepare` in it, and has it abort. */
static pid_t crash(rlim_t limit, void (*prepare)(void))
{
    struct rlimit now;
    assert_ok(getrlimit(RLIMIT_CORE, &now));
    if (now.rlim_max < limit || !setting_is("/proc/sys/kernel/core_pattern", "core\n") ||
        !setting_is("/proc/sys/kernel/core_uses_pid", "0\n"))
        skip();
    pid_t pid = fork_clean();
    if (pid == 0) {
        CHECK(setrlimit(RLIMIT_CORE, &(struct rlimit){limit, limit}) == 0);
        CHECK(prctl(PR_SET_DUMPABLE, 1) == 0);
        if (prepare)
            prepare();
        abort();
    }
    return pid;
}

static void read_core(void *bytes, size_t length, uint64_t offset)
{
    int fd = open("core", O_RDONLY | O_CLOEXEC);
    assert_int_equal(pread(fd, bytes, length, (off_t)offset), length);
    assert_ok(close(fd));
}

/* The segment that holds `address`; the notes for NULL. */
static Elf64_Phdr find_segment(const void *address)
{
    Elf64_Ehdr header;
    Elf64_Phdr segment = {0};
    read_core(&header, sizeof(header), 0);
    assert_int_equal(header.e_type, ET_CORE);
    for (size_t i = 0; i < header.e_phnum; i++) {
        read_core(&segment, sizeof(segment), header.e_phoff + i * sizeof(segment));
        if (address ? (uintptr_t)address - segment.p_vaddr < segment.p_memsz
                    : segment.p_type == PT_NOTE)
            return segment;
    }
    fail();
    return segment;
}

static char dumped_byte(const char *address)
{
    Elf64_Phdr segment = find_segment(address);
    char byte = 0;
    assert_int_equal(segment.p_filesz, segment.p_memsz);
    read_core(&byte, 1, segment.p_offset + (uintptr_t)address - segment.p_vaddr);
    return byte;
}

static char *map(size_t length, int flags)
{
    return map_pages(length / PAGE, READ_WRITE, MAP_ANONYMOUS | flags, -1);
}

TEST(the_parent_learns_of_a_dump)
{
    siginfo_t info;
    struct stat status;
    pid_t pid = crash(64 * MIB, NULL);
    assert_ok(waitid(P_PID, (id_t)pid, &info, WEXITED | WNOWAIT));
    assert_int_equal(info.si_code, CLD_DUMPED);
    assert_int_equal(info.si_status, SIGABRT);
    assert_int_equal(wait_status(pid), SIGABRT | WCOREFLAG);
    assert_ok(stat("core", &status));
    assert_int_equal(status.st_mode, S_IFREG | 0600);
}

static void forbid_dumps(void)
{
    CHECK(prctl(PR_SET_DUMPABLE, 0) == 0);
}

static void terminate(void)
{
    CHECK(raise(SIGTERM) == 0);
}

TEST(no_dump_is_claimed_unless_one_is_written)
{
    assert_int_equal(wait_status(crash(0, NULL)), SIGABRT);
    assert_int_equal(wait_status(crash(PAGE - 1, NULL)), SIGABRT);
    assert_int_equal(wait_status(crash(MIB, forbid_dumps)), SIGABRT);
    assert_int_equal(wait_status(crash(MIB, terminate)), SIGTERM);
    become_unprivileged();
    assert_ok(chmod(".", 0500));
    assert_int_equal(wait_status(crash(MIB, NULL)), SIGABRT);
    assert_ok(chmod(".", 0700));
    assert_fails(access("core", F_OK), ENOENT);
}

TEST(a_link_in_the_way_is_replaced_and_not_followed)
{
    assert_ok(symlink("elsewhere", "core"));
    assert_int_equal(wait_status(crash(MIB, NULL)), SIGABRT | WCOREFLAG);
    assert_fails(access("elsewhere", F_OK), ENOENT);
    assert_int_not_equal(find_segment(NULL).p_filesz, 0);
}

TEST(the_limit_bounds_what_is_written)
{
    struct stat status;
    char *memory = memset(map(8 * MIB, MAP_PRIVATE), 1, 8 * MIB);
    assert_int_equal(wait_status(crash(MIB, NULL)), SIGABRT | WCOREFLAG);
    assert_ok(stat("core", &status));
    assert_in_range(status.st_blocks * 512, PAGE, MIB + 16 * PAGE);
    assert_ok(munmap(memory, 8 * MIB));
}

TEST(touched_memory_is_dumped_and_the_rest_takes_no_room)
{
    struct stat status;
    char *reserve = map(RESERVE_BYTES, MAP_PRIVATE | MAP_NORESERVE);
    char *shared = map(PAGE, MAP_SHARED), *secret = map(PAGE, MAP_PRIVATE);
    reserve[RESERVE_BYTES / 2] = 'r';
    *shared = 's';
    *secret = 'x';
    assert_ok(madvise(secret, PAGE, MADV_DONTDUMP));
    assert_int_equal(wait_status(crash(64 * MIB, NULL)), SIGABRT | WCOREFLAG);

    assert_int_equal(dumped_byte(reserve + RESERVE_BYTES / 2), 'r');
    assert_int_equal(dumped_byte(reserve + RESERVE_BYTES / 4), 0);
    assert_int_equal(dumped_byte(shared), 's');
    assert_int_equal(find_segment(secret).p_filesz, 0);
    assert_ok(stat("core", &status));
    assert_in_range(status.st_blocks * 512, PAGE, 32 * MIB);
    assert_ok(munmap(reserve, RESERVE_BYTES));
}

static _Noreturn void *spin(__attribute__((unused)) void *unused)
{
    for (;;)
        __asm__ volatile("");
}

static void start_threads(void)
{
    start_thread(idle_thread, NULL);
    start_thread(spin, NULL);
}

TEST(every_thread_is_described_and_the_one_that_crashed_comes_first)
{
    pid_t pid = crash(64 * MIB, start_threads);
    assert_int_equal(wait_status(pid), SIGABRT | WCOREFLAG);
    Elf64_Phdr notes = find_segment(NULL);
    int threads = 0;
    for (uint64_t at = notes.p_offset; at < notes.p_offset + notes.p_filesz;) {
        Elf64_Nhdr note;
        read_core(&note, sizeof(note), at);
        at += sizeof(note) + ((note.n_namesz + 3) & ~3U);
        if (note.n_type == NT_PRSTATUS) {
            struct elf_prstatus thread;
            read_core(&thread, sizeof(thread), at);
            assert_int_equal(thread.pr_cursig, SIGABRT);
            assert_int_equal(thread.pr_pid == pid, threads == 0);
            threads++;
        }
        at += (note.n_descsz + 3) & ~3U;
    }
    assert_int_equal(threads, 3);
}

static void *trap(__attribute__((unused)) void *unused)
{
    __builtin_trap();
}

static void trap_in_many_threads(void)
{
    for (int i = 0; i < 8; i++)
        start_thread(trap, NULL);
    trap(NULL);
}

TEST(threads_that_crash_together_leave_one_whole_dump)
{
    char on_stack[] = "s";
    for (int round = 0; round < 10; round++) {
        assert_int_equal(wait_status(crash(64 * MIB, trap_in_many_threads)), SIGILL | WCOREFLAG);
        assert_int_equal(dumped_byte(on_stack), 's');
    }
}

/* The dump's own first write sends the signal, so it never comes too late. */
static void reserve_terabytes_and_arm_a_kill(void)
{
    *map(MIB << 24, MAP_PRIVATE | MAP_NORESERVE) = 1;
    start_threads();
    int directory = open(".", O_RDONLY | O_CLOEXEC);
    CHECK(fcntl(directory, F_SETSIG, SIGKILL) == 0 && fcntl(directory, F_NOTIFY, DN_MODIFY) == 0);
}

TEST(sigkill_cuts_a_dump_short)
{
    assert_int_equal(wait_status(crash(64 * MIB, reserve_terabytes_and_arm_a_kill)), SIGKILL);
    assert_ok(access("core", F_OK));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(the_parent_learns_of_a_dump),
        SCRATCH_TEST(no_dump_is_claimed_unless_one_is_written),
        SCRATCH_TEST(a_link_in_the_way_is_replaced_and_not_followed),
        SCRATCH_TEST(the_limit_bounds_what_is_written),
        SCRATCH_TEST(touched_memory_is_dumped_and_the_rest_takes_no_room),
        SCRATCH_TEST(every_thread_is_described_and_the_one_that_crashed_comes_first),
        SCRATCH_TEST(threads_that_crash_together_leave_one_whole_dump),
        SCRATCH_TEST(sigkill_cuts_a_dump_short),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
