/* execve and execveat: ELF programs, scripts, and what a new program is given. */
#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "files.h"
#include "pages.h"

#define BASE 0x400000
#define TAIL_BYTE 42

/* A static program that exits with the byte that follows its one segment's stated end. */
struct tiny {
    Elf64_Ehdr header;
    Elf64_Phdr segments[2];
    unsigned char code[16];
    unsigned char tail;
};

static struct tiny tiny_program(void)
{
    return (struct tiny){
        .header = {.e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                   .e_type = ET_EXEC,
                   .e_machine = EM_X86_64,
                   .e_entry = BASE + offsetof(struct tiny, code),
                   .e_phoff = sizeof(Elf64_Ehdr),
                   .e_phentsize = sizeof(Elf64_Phdr),
                   .e_phnum = 2},
        .segments = {{.p_type = PT_LOAD,
                      .p_flags = PF_R | PF_W | PF_X,
                      .p_vaddr = BASE,
                      .p_filesz = offsetof(struct tiny, tail),
                      .p_memsz = offsetof(struct tiny, tail)}},
        /* movzbl tail(%rip), %edi; mov $60, %eax; syscall */
        .code = {0x0f, 0xb6, 0x3d, 9, 0, 0, 0, 0xb8, 60, 0, 0, 0, 0x0f, 0x05},
        .tail = TAIL_BYTE};
}

static char output[4096];
static char *const no_strings[] = {NULL};

static void install(const char *name, const void *bytes, size_t length)
{
    int fd = open(name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0755);
    assert_int_equal(write(fd, bytes, length), length);
    assert_ok(close(fd));
}

static void install_script(const char *name, const char *text)
{
    install(name, text, strlen(text));
}

/* Returns the program's exit code, or 100 + errno if it did not start; fills `output`. */
static int run_at(int dirfd, const char *path, char *const *argv, char *const *envp, int flags)
{
    int ends[2];
    assert_ok(pipe2(ends, O_CLOEXEC));
    pid_t pid = fork();
    if (pid == 0) {
        dup2(ends[1], STDOUT_FILENO);
        syscall(SYS_execveat, dirfd, path, argv, envp, flags);
        _exit(100 + errno);
    }
    assert_ok(close(ends[1]));
    int status = wait_status(pid);
    ssize_t length = read(ends[0], output, sizeof(output) - 1);
    output[length] = '\0';
    assert_ok(close(ends[0]));
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static int run(const char *path)
{
    return run_at(AT_FDCWD, path, (char *[]){"zero", "one", NULL}, no_strings, 0);
}

static int run_tiny(const struct tiny *program, size_t length)
{
    install("program", program, length);
    return run("program");
}

TEST(the_rest_of_a_segments_last_page_is_cleared_only_for_bss)
{
    struct tiny program = tiny_program();
    assert_int_equal(run_tiny(&program, sizeof(program)), TAIL_BYTE);
    program.segments[0].p_memsz += 3 * PAGE;
    assert_int_equal(run_tiny(&program, sizeof(program)), 0);
}

TEST(a_position_independent_program_needs_no_interpreter)
{
    struct tiny program = tiny_program();
    program.header.e_type = ET_DYN;
    program.header.e_entry -= BASE;
    program.segments[0].p_vaddr = 0;
    assert_int_equal(run_tiny(&program, sizeof(program)), TAIL_BYTE);
}

TEST(truncated_and_foreign_programs_are_refused)
{
    struct tiny program = tiny_program();
    assert_int_equal(run_tiny(&program, 0), 100 + ENOEXEC);
    assert_int_equal(run_tiny(&program, 20), 100 + ENOEXEC);
    assert_int_equal(run_tiny(&program, sizeof(Elf64_Ehdr) + 8), 100 + ENOEXEC);
    program.header.e_machine = EM_VAX;
    assert_int_equal(run_tiny(&program, sizeof(program)), 100 + ENOEXEC);
    program = tiny_program();
    program.header.e_type = ET_REL;
    assert_int_equal(run_tiny(&program, sizeof(program)), 100 + ENOEXEC);
    program = tiny_program();
    program.header.e_phnum = 0xffff;
    assert_int_equal(run_tiny(&program, sizeof(program)), 100 + ENOEXEC);
}

TEST(a_missing_or_bad_interpreter_is_named_by_the_error)
{
    struct tiny program = tiny_program();
    strcpy((char *)program.code, "loader");
    program.segments[1] = (Elf64_Phdr){
        .p_type = PT_INTERP, .p_offset = offsetof(struct tiny, code), .p_filesz = sizeof("loader")};
    assert_int_equal(run_tiny(&program, sizeof(program)), 100 + ENOENT);
    install("loader", (char[128]){0}, 128);
    assert_int_equal(run("program"), 100 + ELIBBAD);
    assert_ok(unlink("loader"));
}

TEST(a_script_gets_its_interpreters_argument_and_its_own_path)
{
    install_script("program", "#!  /bin/echo  two words \t\nignored");
    assert_int_equal(run("program"), 0);
    assert_string_equal(output, "two words program one\n");
    install_script("outer", "#!program");
    assert_int_equal(run("./outer"), 0);
    assert_string_equal(output, "two words program ./outer one\n");

    install_script("outer", "#!outer\n");
    assert_int_equal(run("outer"), 100 + ELOOP);
    install_script("outer", "#! \n");
    assert_int_equal(run("outer"), 100 + ENOEXEC);
    install_script("outer", "#!/no/such/shell\n");
    assert_int_equal(run("outer"), 100 + ENOENT);
    assert_ok(unlink("outer"));
}

TEST(execveat_runs_a_descriptor)
{
    char *const argv[] = {"echo", NULL};
    assert_int_equal(run_at(open("/bin/echo", O_PATH | O_CLOEXEC), "", argv, NULL, AT_EMPTY_PATH),
                     0);
    install_script("program", "#!/bin/echo\n");
    assert_int_equal(dup2(open(".", O_RDONLY | O_CLOEXEC), 77), 77);
    assert_int_equal(run_at(77, "program", argv, NULL, 0), 0);
    assert_string_equal(output, "/dev/fd/77/program\n");
    assert_ok(fcntl(77, F_SETFD, FD_CLOEXEC));
    assert_int_equal(run_at(77, "program", argv, NULL, 0), 100 + ENOENT);
    assert_int_equal(run_at(77, "program", argv, NULL, 1), 100 + EINVAL);
    assert_int_equal(run_at(78, "program", argv, NULL, 0), 100 + EBADF);
}

TEST(exec_refuses_what_cannot_run)
{
    char *const argv[] = {"true", NULL};
    assert_fails(execve("missing", argv, no_strings), ENOENT);
    assert_fails(execve(".", argv, no_strings), EACCES);
    assert_fails(execve(BAD_POINTER, argv, no_strings), EFAULT);
    assert_fails(execve("/bin/true", BAD_POINTER, no_strings), EFAULT);
    assert_fails(execve("/bin/true", argv, (char *[]){BAD_POINTER, NULL}), EFAULT);
    install_script("program", "#!/bin/true\n");
    int fd = open("program", O_WRONLY);
    assert_fails(execve("program", argv, no_strings), ETXTBSY);
    assert_ok(fchmod(fd, 0644));
    assert_ok(close(fd));
    assert_fails(execve("program", argv, no_strings), EACCES);
    assert_ok(chmod("program", 0755));
}

TEST(strings_have_limits_alone_and_together)
{
    static char text[32 * PAGE + 1];
    char *argv[101] = {"true", text};
    memset(text, 'x', sizeof(text) - 1);
    assert_int_equal(run_at(AT_FDCWD, "/bin/true", argv, NULL, 0), 100 + E2BIG);
    argv[1]++;
    assert_int_equal(run_at(AT_FDCWD, "/bin/true", argv, NULL, 0), 0);
    for (size_t i = 2; i < 100; i++)
        argv[i] = argv[1];
    assert_int_equal(run_at(AT_FDCWD, "/bin/true", argv, NULL, 0), 100 + E2BIG);
}

TEST(a_program_gets_its_strings_and_auxiliary_vector)
{
    assert_int_equal(run_at(AT_FDCWD, "/proc/self/exe", (char *[]){"name", "", NULL},
                            (char *[]){"A=b", NULL}, 0),
                     0);
    assert_string_equal(output, "name [] A=b /proc/self/exe x86_64 4096 0\n");
}

int main(int argc, char **argv)
{
    if (argc == 2)
        return printf("%s [%s] %s %s %s %lu %lu\n", argv[0], argv[1], environ[0],
                      (char *)getauxval(AT_EXECFN), (char *)getauxval(AT_PLATFORM),
                      getauxval(AT_PAGESZ), getauxval(AT_SECURE)) < 0;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_rest_of_a_segments_last_page_is_cleared_only_for_bss),
        cmocka_unit_test(a_position_independent_program_needs_no_interpreter),
        cmocka_unit_test(truncated_and_foreign_programs_are_refused),
        cmocka_unit_test(a_missing_or_bad_interpreter_is_named_by_the_error),
        cmocka_unit_test(a_script_gets_its_interpreters_argument_and_its_own_path),
        cmocka_unit_test(execveat_runs_a_descriptor),
        cmocka_unit_test(exec_refuses_what_cannot_run),
        cmocka_unit_test(strings_have_limits_alone_and_together),
        cmocka_unit_test(a_program_gets_its_strings_and_auxiliary_vector),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
