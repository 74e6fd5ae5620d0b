/* /proc and /sys: that they agree with the system calls, and who may read what. */
#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <sys/auxv.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>
#include <sys/vfs.h>
#include <time.h>

#include "abi/procfs.h"
#include "children.h"
#include "files.h"
#include "pages.h"

/* Formats into a buffer that lasts to the end of the enclosing block. */
#define TEXT(...) format((char[PATH_MAX]){0}, __VA_ARGS__)

__attribute__((format(printf, 2, 3))) static const char *format(char *text, const char *form, ...)
{
    va_list arguments;
    va_start(arguments, form);
    assert_ok(vsnprintf(text, PATH_MAX, form, arguments));
    va_end(arguments);
    return text;
}

/* In short reads, into a buffer that the next call reuses. */
static const char *contents(const char *name)
{
    static char text[1 << 20];
    int fd = must_open(name, O_RDONLY);
    size_t length = 0;
    for (ssize_t count; (count = read(fd, text + length, 1000)); length += (size_t)count)
        assert_true(count > 0 && length + 2000 < sizeof(text));
    text[length] = '\0';
    assert_ok(close(fd));
    return text;
}

static const char *after(const char *text, const char *label)
{
    const char *found = strstr(text, label);
    if (!found)
        print_error("no \"%s\" in:\n%s\n", label, text);
    assert_non_null(found);
    return found + strlen(label);
}

static long number_after(const char *name, const char *label)
{
    return strtol(after(contents(name), label), NULL, 10);
}

/* A field of /proc/PID/stat from the third on, numbered as proc(5) does. */
static const char *stat_field(pid_t pid, int number)
{
    const char *field = strrchr(contents(TEXT("/proc/%d/stat", pid)), ')');
    for (int i = 2; i < number; i++)
        field = after(field, " ");
    return field;
}

static long stat_number(pid_t pid, int number)
{
    return strtol(stat_field(pid, number), NULL, 10);
}

static void assert_link(const char *name, const char *target)
{
    char found[PATH_MAX] = "";
    assert_ok(readlink(name, found, sizeof(found) - 1));
    assert_string_equal(found, target);
}

/* Also checks that the listing's type is lstat's. */
static int times_listed(const char *directory, const char *name)
{
    DIR *dir = opendir(directory);
    assert_non_null(dir);
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(dir));) {
        if (strcmp(entry->d_name, name) != 0)
            continue;
        assert_int_equal(entry->d_type, IFTODT(status_of(TEXT("%s/%s", directory, name)).st_mode));
        count++;
    }
    assert_ok(closedir(dir));
    return count;
}

TEST(names_are_listed_once_and_spelled_one_way)
{
    struct statfs usage;
    assert_ok(statfs("/proc", &usage));
    assert_int_equal(usage.f_type, 0x9fa0);
    assert_link("/proc/self", TEXT("%d", getpid()));
    assert_link("/proc/thread-self", TEXT("%d/task/%d", getpid(), gettid()));
    assert_int_equal(times_listed("/proc", TEXT("%d", getpid())), 1);
    assert_int_equal(times_listed("/proc", "self"), 1);
    assert_int_equal(times_listed("/proc/sys", "kernel"), 1);
    assert_int_equal(times_listed("/proc/sys/kernel/random", "uuid"), 1);
    assert_int_equal(times_listed("/proc/thread-self", "task"), 0);
    assert_fails(access(TEXT("/proc/0%d", getpid()), F_OK), ENOENT);
    assert_fails(access("/proc/99999999999999999999", F_OK), ENOENT);
    assert_fails(access("/proc/sys/kern", F_OK), ENOENT);
    assert_fails(chmod("/proc/self/status", 0), EPERM);
}

TEST_IN_CHILD(stat_describes_the_process)
{
    pid_t pid = getpid();
    assert_ok(prctl(PR_SET_NAME, "a) b"));
    assert_ok(setpriority(PRIO_PROCESS, 0, 19));
    after(contents("/proc/self/stat"),
          TEXT("%d (a) b) R %d %d %d ", pid, getppid(), getpgrp(), getsid(0)));
    assert_int_equal(stat_number(pid, 19), 19);
    assert_int_equal(stat_number(pid, 20), 1);
    assert_int_equal(stat_number(pid, 38), SIGCHLD);
    assert_int_equal(stat_number(pid, 48), (uintptr_t)program_invocation_name);
    assert_string_equal(stat_field(pid, 52), "0\n");

    struct timespec now;
    assert_ok(clock_gettime(CLOCK_BOOTTIME, &now));
    assert_in_range(stat_number(pid, 22), stat_number(getppid(), 22), (now.tv_sec + 1) * 100);
    assert_true(number_after("/proc/uptime", "") >= now.tv_sec);
}

TEST_IN_CHILD(status_has_the_usual_lines)
{
    umask(027);
    block_signal(SIGUSR1);
    assert_ok(kill(getpid(), SIGUSR1));
    assert_ok(prctl(PR_SET_NAME, "two\nlines"));
    const char *text = contents("/proc/self/status");
    text = after(text, "Name:\ttwo\\nlines\nUmask:\t0027\nState:\tR (running)\n");
    text = after(text, TEXT("\nPid:\t%d\nPPid:\t%d\nTracerPid:\t0\n", getpid(), getppid()));
    text = after(text, TEXT("Uid:\t%d\t%d\t%d\t%d\n", getuid(), getuid(), getuid(), getuid()));
    text = after(text, TEXT("Gid:\t%d\t%d\t%d\t%d\n", getgid(), getgid(), getgid(), getgid()));
    text = after(after(text, "\nGroups:\t"), "\nThreads:\t1\n");
    text = after(text, "\nShdPnd:\t0000000000000200\n");
    after(after(text, "\nvoluntary_ctxt_switches:\t"), "\nnonvoluntary_ctxt_switches:\t");
}

static long busy_ticks(void)
{
    char *rest;
    long user = strtol(after(contents("/proc/stat"), "cpu  "), &rest, 10);
    long nice = strtol(rest, &rest, 10);
    return user + nice + strtol(rest, NULL, 10);
}

static void work(void)
{
    while (clock() < CLOCKS_PER_SEC / 10)
        for (volatile int i = 0; i < 100000;)
            i = i + 1;
}

TEST(counters_advance_with_work_and_outlive_the_worker)
{
    long ticks = busy_ticks(), forks = number_after("/proc/stat", "\nprocesses ");
    long switches = number_after("/proc/self/status", "\nvoluntary_ctxt_switches:");
    assert_exits(start_child(work), 0);
    assert_true(busy_ticks() > ticks);
    assert_true(stat_number(getpid(), 16) + stat_number(getpid(), 17) > 0);
    assert_true(number_after("/proc/stat", "\nprocesses ") > forks);
    assert_true(number_after("/proc/stat", "\nctxt ") > 0);
    assert_true(number_after("/proc/self/status", "\nvoluntary_ctxt_switches:") > switches);
}

TEST(a_process_is_seen_stopped_then_dead_then_not_at_all)
{
    siginfo_t info;
    pid_t child = start_child(wait_forever);
    int fd = must_open(TEXT("/proc/%d/stat", child), O_RDONLY);
    after(contents(TEXT("/proc/self/task/%d/children", gettid())), TEXT("%d ", child));
    assert_ok(kill(child, SIGSTOP));
    assert_ok(waitid(P_PID, child, &info, WSTOPPED));
    assert_int_equal(*stat_field(child, 3), 'T');
    assert_true(number_after(TEXT("/proc/%d/status", child), "VmRSS:") > 0);

    assert_ok(kill(child, SIGKILL));
    assert_ok(waitid(P_PID, child, &info, WEXITED | WNOWAIT));
    assert_int_equal(*stat_field(child, 3), 'Z');
    assert_string_equal(contents(TEXT("/proc/%d/cmdline", child)), "");
    assert_killed(child, SIGKILL);
    assert_fails(read(fd, &(char){0}, 1), ESRCH);
    assert_fails(access(TEXT("/proc/%d", child), F_OK), ENOENT);
    assert_ok(close(fd));
}

static void *look_at_own_thread(void *unused)
{
    const char *tid = TEXT("%d", gettid());
    assert_int_equal(times_listed("/proc/self/task", tid), 1);
    assert_int_equal(times_listed("/proc", tid), 0);
    assert_int_equal(status_of("/proc/self/task").st_nlink, 4);
    assert_int_equal(number_after(TEXT("/proc/%s/status", tid), "\nPid:"), gettid());
    assert_fails(access(TEXT("/proc/%d/task/%s", getppid(), tid), F_OK), ENOENT);
    assert_int_equal(write(must_open("/proc/thread-self/comm", O_WRONLY), name_of_length(20), 20),
                     20);
    assert_string_equal(contents("/proc/thread-self/comm"), "nnnnnnnnnnnnnnn\n");
    assert_string_not_equal(contents("/proc/self/comm"), "nnnnnnnnnnnnnnn\n");
    return unused;
}

TEST_IN_CHILD(threads_have_their_own_directories)
{
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, look_at_own_thread, NULL), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
}

TEST_IN_CHILD(descriptors_lead_to_their_files)
{
    int ends[2], fd = memfd_create("note", MFD_CLOEXEC);
    assert_int_equal(write(fd, "text", 4), 4);
    assert_link(proc_name_of(fd), "/memfd:note (deleted)");
    assert_holds(proc_name_of(fd), "text");
    after(contents(TEXT("/proc/self/fdinfo/%d", fd)), "pos:\t4\nflags:\t02100002\nmnt_id:\t");

    assert_ok(pipe(ends));
    assert_link(proc_name_of(ends[0]), TEXT("pipe:[%lu]", status_of_fd(ends[0]).st_ino));
    assert_int_equal(status_of(proc_name_of(ends[0])).st_mode, S_IFLNK | 0500);
    assert_int_equal(times_listed("/proc/self/fd", TEXT("%d", ends[1])), 1);
    assert_ok(close(ends[1]));
    assert_fails(access(proc_name_of(ends[1]), F_OK), ENOENT);

    assert_ok(chdir("/dev"));
    assert_link("/proc/self/cwd", "/dev");
    assert_link("/proc/self/root", "/");
    assert_ok(access("/proc/self/cwd/null", W_OK));
    assert_memory_equal(contents("/proc/self/exe"), "\177ELF", 4);
}

TEST_IN_CHILD(arguments_come_from_the_live_memory)
{
    program_invocation_name[0] = '#';
    assert_string_equal(contents("/proc/self/cmdline"), program_invocation_name);
    const unsigned long *auxv = (const void *)contents("/proc/self/auxv");
    while (auxv[0] && auxv[0] != AT_ENTRY)
        auxv += 2;
    assert_int_equal(auxv[1], getauxval(AT_ENTRY));
}

TEST_IN_CHILD(maps_show_mappings_and_what_is_resident)
{
    const size_t size = 2048 * PAGE;
    char *guard = mmap(NULL, size + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *start = guard + PAGE;
    assert_ok(mprotect(start, size, PROT_READ | PROT_WRITE));
    const char *line =
        TEXT("%lx-%lx rw-p 00000000 00:00 0 \n", (uintptr_t)start, (uintptr_t)start + size);
    after(after(contents("/proc/self/maps"), line), " [stack]\n");
    assert_int_equal(strtol(after(after(contents("/proc/self/smaps"), line), "Rss:"), NULL, 10), 0);

    long resident_kib = number_after("/proc/self/status", "VmRSS:");
    memset(start, 1, size);
    assert_int_equal(strtol(after(after(contents("/proc/self/smaps"), line), "Rss:"), NULL, 10),
                     size / 1024);
    assert_true(number_after("/proc/self/status", "VmRSS:") > resident_kib + (long)size / 2048);
    assert_true(number_after("/proc/self/statm", " ") > (long)(size / PAGE / 2));
}

TEST_IN_CHILD(smaps_tells_adjacent_mappings_apart)
{
    enum {
        COUNT = 6,
        PAGES = 8
    };
    char *start = mmap(NULL, (size_t)(COUNT + 2) * PAGES * PAGE, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 1; i <= COUNT; i++) {
        char *part = start + i * PAGES * PAGE;
        assert_ok(mprotect(part, PAGES * PAGE, PROT_READ | PROT_WRITE | (i % 2 ? PROT_EXEC : 0)));
        memset(part, 1, i * PAGE);
    }
    for (size_t i = 1; i <= COUNT; i++) {
        const char *line = TEXT("\n%lx-", (uintptr_t)start + i * PAGES * PAGE);
        const char *rss = after(after(contents("/proc/self/smaps"), line), "Rss:");
        assert_int_equal(strtol(rss, NULL, 10), i * PAGE / 1024);
    }
}

TEST_IN_CHILD(pagemap_tells_which_pages_are_present)
{
    uint64_t entries[7];
    char *pages = mmap(NULL, 7 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pages[PAGE] = pages[2 * PAGE] = pages[6 * PAGE] = 1;
    int fd = must_open("/proc/self/pagemap", O_RDONLY);
    assert_int_equal(pread(fd, entries, sizeof(entries), (off_t)pages / PAGE * 8), sizeof(entries));
    for (int i = 0; i < 7; i++)
        assert_int_equal(entries[i] >> 63, i == 1 || i == 2 || i == 6);
    assert_fails(pread(fd, entries, 4, 0), EINVAL);
    assert_int_equal(pread(fd, entries, 8, (off_t)1 << 60), 0);
}

/* Linux has the request from 6.11 on. */
static bool has_map_queries(void)
{
    struct utsname names;
    assert_ok(uname(&names));
    return strverscmp(names.release, "6.11") >= 0;
}

TEST_FORKING(a_mapping_can_be_looked_up_by_address, skip_unless(has_map_queries()), 0)
{
    char name[32];
    int fd = must_open("/proc/self/maps", O_RDONLY);
    struct linux_procmap_query query = {.size = sizeof(query),
                                        .query_addr = (uintptr_t)name,
                                        .vma_name_addr = (uintptr_t)name,
                                        .vma_name_size = sizeof(name)};
    assert_ok(ioctl(fd, LINUX_PROCMAP_QUERY, &query));
    assert_string_equal(name, "[stack]");
    assert_in_range((uintptr_t)name, query.vma_start, query.vma_end);
    assert_int_equal(query.vma_flags, PROT_READ | PROT_WRITE);

    query = (struct linux_procmap_query){.size = sizeof(query)};
    assert_fails(ioctl(fd, LINUX_PROCMAP_QUERY, &query), ENOENT);
    query.query_flags = LINUX_PROCMAP_QUERY_COVERING_OR_NEXT_VMA | PROT_EXEC;
    assert_ok(ioctl(fd, LINUX_PROCMAP_QUERY, &query));
    assert_int_equal(query.vma_flags, PROT_READ | PROT_EXEC);
    query.size = 8;
    assert_fails(ioctl(fd, LINUX_PROCMAP_QUERY, &query), EINVAL);
    assert_fails(ioctl(fd, LINUX_PROCMAP_QUERY, BAD_POINTER), EFAULT);
}

TEST_IN_CHILD(epoll_takes_the_mounts_but_not_the_maps)
{
    int set = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLPRI};
    assert_ok(epoll_ctl(set, EPOLL_CTL_ADD, must_open("/proc/self/mountinfo", O_RDONLY), &event));
    assert_fails(epoll_ctl(set, EPOLL_CTL_ADD, must_open("/proc/self/maps", O_RDONLY), &event),
                 EPERM);
}

TEST_IN_CHILD(mem_reaches_through_protections)
{
    char *page = mmap(NULL, 2 * PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ok(munmap(page + PAGE, PAGE));
    int fd = must_open("/proc/self/mem", O_RDWR);
    assert_int_equal(pwrite(fd, "abcd", 4, (off_t)page + PAGE - 2), 2);
    assert_int_equal(page[PAGE - 1], 'b');
    char found[4];
    assert_int_equal(pread(fd, found, sizeof(found), (off_t)page + PAGE - 2), 2);
    assert_memory_equal(found, "ab", 2);
    assert_fails(pread(fd, found, 1, (off_t)BAD_POINTER), EIO);
}

TEST_IN_CHILD(a_process_that_is_not_dumpable_is_private)
{
    drop_root();
    assert_ok(prctl(PR_SET_DUMPABLE, 0));
    pid_t child = start_child(wait_forever);
    static const char *const names[] = {"environ", "maps", "mem", "fd", "exe", "cwd", "auxv"};
    for (size_t i = 0; i < sizeof(names) / sizeof(names[0]); i++)
        assert_fails(open(TEXT("/proc/%d/%s", child, names[i]), O_RDONLY), EACCES);
    assert_int_equal(stat_number(child, 28), 0);
    assert_int_equal(status_of(TEXT("/proc/%d", child)).st_uid, getuid());
    assert_int_not_equal(status_of(TEXT("/proc/%d/stat", child)).st_uid, getuid());
    assert_int_equal(times_listed("/proc/self/fd", "2"), 1);
    assert_ok(kill(child, SIGKILL));
    assert_killed(child, SIGKILL);
    assert_fails(open("/proc/sys/kernel/hostname", O_WRONLY), EACCES);
}

TEST_IN_CHILD(limits_and_the_oom_adjustment_follow_changes)
{
    assert_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){100, 200}));
    after(contents("/proc/self/limits"),
          "Max open files            100                  200                  files     \n");
    int fd = must_open("/proc/self/oom_score_adj", O_RDWR | O_TRUNC);
    assert_int_equal(write(fd, "1000\n", 5), 5);
    assert_fails(write(fd, "1001", 4), EINVAL);
    assert_fails(write(fd, "1x", 2), EINVAL);
    assert_fd_holds(fd, "1000\n");
    assert_holds("/proc/self/oom_adj", "15\n");
}

TEST(the_machine_is_the_one_that_system_calls_describe)
{
    struct utsname names;
    struct sysinfo info;
    assert_ok(uname(&names));
    assert_ok(sysinfo(&info));
    assert_holds("/proc/sys/kernel/hostname", TEXT("%s\n", names.nodename));
    assert_holds("/proc/sys/kernel/osrelease", TEXT("%s\n", names.release));
    after(contents("/proc/version"), TEXT("Linux version %s ", names.release));
    assert_int_equal(number_after("/proc/meminfo", "MemTotal:"),
                     info.totalram * info.mem_unit / 1024);
    assert_in_range(number_after("/proc/meminfo", "MemAvailable:"), 1, info.totalram / 1024);
    assert_true(number_after("/proc/loadavg", "/") > 0);
    after(contents("/proc/mounts"), " /proc proc ");
    after(contents("/proc/self/net/dev"), "lo:");
    assert_holds("/sys/class/net/lo/type", "772\n");

    int cpu = sched_getcpu();
    after(after(contents("/proc/cpuinfo"), TEXT("processor\t: %d\n", cpu)), " sse2 ");
    after(contents("/proc/stat"), TEXT("\ncpu%d ", cpu));
    assert_int_equal(times_listed("/sys/devices/system/cpu", TEXT("cpu%d", cpu)), 1);
    assert_true(number_after("/sys/devices/system/cpu/online", "") <= cpu);
}

TEST(the_boot_id_stays_and_uuids_do_not)
{
    const char *boot_id = TEXT("%s", contents("/proc/sys/kernel/random/boot_id"));
    const char *uuid = TEXT("%s", contents("/proc/sys/kernel/random/uuid"));
    assert_int_equal(strlen(uuid), 37);
    assert_string_equal(contents("/proc/sys/kernel/random/boot_id"), boot_id);
    assert_string_not_equal(contents("/proc/sys/kernel/random/uuid"), uuid);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_listed_once_and_spelled_one_way),
        cmocka_unit_test(stat_describes_the_process),
        cmocka_unit_test(status_has_the_usual_lines),
        cmocka_unit_test(counters_advance_with_work_and_outlive_the_worker),
        cmocka_unit_test(a_process_is_seen_stopped_then_dead_then_not_at_all),
        cmocka_unit_test(threads_have_their_own_directories),
        cmocka_unit_test(descriptors_lead_to_their_files),
        cmocka_unit_test(arguments_come_from_the_live_memory),
        cmocka_unit_test(maps_show_mappings_and_what_is_resident),
        cmocka_unit_test(smaps_tells_adjacent_mappings_apart),
        cmocka_unit_test(pagemap_tells_which_pages_are_present),
        cmocka_unit_test(a_mapping_can_be_looked_up_by_address),
        cmocka_unit_test(epoll_takes_the_mounts_but_not_the_maps),
        cmocka_unit_test(mem_reaches_through_protections),
        cmocka_unit_test(a_process_that_is_not_dumpable_is_private),
        cmocka_unit_test(limits_and_the_oom_adjustment_follow_changes),
        cmocka_unit_test(the_machine_is_the_one_that_system_calls_describe),
        cmocka_unit_test(the_boot_id_stays_and_uuids_do_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
