/* What a guest gives the sentry to run: ELF programs, their interpreters, scripts, and seccomp
 * programs. This takes the place of session.c in the system call fuzzer's harness. */
#include <fcntl.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

#include "abi/mman.h"
#include "base/alloc.h"
#include "base/runner.h"
#include "sentry/kernel/bpf.h"
#include "tests/fuzz/syscalls/harness.h"

#define FILE_BYTES_MAX (8 * KIB)
#define FILTERED_CALLS 4

static void write_file(struct caller *caller, const char *path)
{
    struct input part = input_part(caller->input);
    size_t length = MIN(part.left, FILE_BYTES_MAX);
    uint64_t fd =
        CALL(open, caller_place(caller, path, strlen(path) + 1), O_CREAT | O_WRONLY, 0755);
    CALL(write, fd, caller_place(caller, part.bytes, length), length);
    CALL(ftruncate, fd, length + input_take(caller->input, 1) * PAGE_BYTES);
    CALL(close, fd);
}

/* The input has two files, "/a" and "/b", each with a byte for the pages of zeroes after it. */
static void run_files(struct caller *caller)
{
    write_file(caller, "/a");
    write_file(caller, "/b");
    CALL(execve, TEXT("/a"), 0, 0);
    /* These use what the loader has worked out. */
    CALL(brk, CALL(brk, 0) + PAGE_BYTES);
    CALL(mmap, 0, PAGE_BYTES, LINUX_PROT_READ, LINUX_MAP_PRIVATE | LINUX_MAP_ANONYMOUS, UINT64_MAX);
    CALL(fork, 0);
}

static void run_filter(struct caller *caller)
{
    struct input part = input_part(caller->input);
    size_t count = MIN(part.left, FILE_BYTES_MAX) / sizeof(struct linux_bpf_insn);
    uint64_t program[] = {count,
                          caller_place(caller, part.bytes, count * sizeof(struct linux_bpf_insn))};
    CALL(seccomp, SECCOMP_SET_MODE_FILTER, 0, caller_place(caller, program, sizeof(program)));
    for (int i = 0; i < FILTERED_CALLS; i++)
        CALL(getpgid, input_take(caller->input, sizeof(uint64_t)));
}

/* With no kernel around it, which is a hundred times as fast. */
static void run_bare_filter(struct input *input)
{
    struct input part = input_part(input);
    size_t count = part.left / sizeof(struct linux_bpf_insn);
    AUTO(mem) struct linux_bpf_insn *program = mem_array(count, sizeof(*program));
    struct linux_seccomp_data data;
    input_fill(input, &data, sizeof(data));
    input_fill(&part, program, count * sizeof(*program));
    if (count && bpf_check(program, count) == 0)
        bpf_run(program, &data);
}

void session_run(struct input *input, struct known_paths *known)
{
    static void (*const parts[])(struct caller *) = {run_files, run_filter, NULL, run_files};
    void (*part)(struct caller *) = INPUT_PICK(input, parts);
    if (!part) {
        run_bare_filter(input);
        return;
    }
    runner_lock();
    boot_kernel(known);
    boot_command(true);
    part(&(struct caller){.input = input, .known = known, .thread = thread_waiting(0)});
    boot_shut_down();
    descriptors_close();
    runner_unlock();
}
