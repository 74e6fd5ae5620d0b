/* exec: finds the program behind any `#!` lines, builds its address space on the side, and only
 * then gives up the old one. So every failure is one that the caller can see. */
#include "sentry/kernel/exec.h"

#include <string.h>

#include "abi/syscall_table.h"
#include "sentry/audit/audit.h"
#include "sentry/kernel/task.h"
#include "sentry/loader/first_stack.h"
#include "sentry/vfs/fdtable.h"
#include "sentry/vfs/vfs.h"

#define SCRIPT_LINE_MAX 256
#define SCRIPT_DEPTH_MAX 5
#define STRINGS_MIN_BYTES (128 * KIB)
#define STRINGS_MAX_BYTES (6 * MIB)
#define LINUX_ADDR_NO_RANDOMIZE 0x40000

/* An open program, which nobody can write meanwhile, and its first bytes. */
struct program {
    struct file *file;
    size_t length;
    char start[1024];
};

static void program_cleanup(struct program *program)
{
    AUTO(file) struct file *file = TAKE(program->file);
    if (file)
        inode_allow_write(file->inode);
}

static int program_open(struct task *task, int dirfd, const char *path, int at_flags,
                        struct program *program)
{
    program_cleanup(program);
    AUTO(file) struct file *file = NULL;
    int err = vfs_open_exec(task, dirfd, path, at_flags, &file);
    if (err == 0)
        err = inode_deny_write(file->inode);
    if (err < 0)
        return err;
    program->file = TAKE(file);
    memset(program->start, 0, SCRIPT_LINE_MAX);
    int64_t length = program_read(task, program->file, program->start, sizeof(program->start), 0);
    program->length = (size_t)MAX(length, 0);
    return (int)MIN(length, 0);
}

bool exec_strings_fit(const struct task *task, const struct exec_strings *strings)
{
    size_t limit = MIN(task_rlimit(task, LINUX_RLIMIT_STACK) / 4, STRINGS_MAX_BYTES);
    return strings->text.length + (strings->argc + strings->envc) * sizeof(uint64_t) <=
           MAX(limit, STRINGS_MIN_BYTES);
}

static void add_argument(struct exec_strings *strings, const char *text)
{
    buffer_append(&strings->text, text, strlen(text) + 1);
    strings->argc++;
}

/* Cuts a `#!` line into the interpreter and its one optional argument. */
static int parse_script_line(char *line, const char **interpreter, const char **argument)
{
    static const char blanks[] = " \t";
    char *end = memchr(line, '\n', SCRIPT_LINE_MAX);
    bool cut_short =
        !end && line[SCRIPT_LINE_MAX - 1] && !strchr(blanks, line[SCRIPT_LINE_MAX - 1]);
    *(end ? end : line + SCRIPT_LINE_MAX - 1) = '\0';

    char *name = line + 2 + strspn(line + 2, blanks);
    char *name_end = name + strcspn(name, blanks);
    if (name == name_end || (cut_short && name_end == line + SCRIPT_LINE_MAX - 1))
        return -ENOEXEC;
    char *rest = name_end + strspn(name_end, blanks);
    for (end = rest + strlen(rest); end > rest && strchr(blanks, end[-1]);)
        *--end = '\0';
    *name_end = '\0';
    *interpreter = name;
    *argument = *rest ? rest : NULL;
    return 0;
}

/* Replaces the script with its interpreter, and the first argument with those that run it. */
static int follow_script(struct task *task, struct program *program, const char *script_path,
                         const struct exec_strings *old, struct exec_strings *new)
{
    const char *interpreter, *argument;
    int err = parse_script_line(program->start, &interpreter, &argument);
    if (err < 0)
        return err;
    size_t dropped = strlen(old->text.data) + 1;
    *new = (struct exec_strings){.argc = old->argc - 1, .envc = old->envc};
    add_argument(new, interpreter);
    if (argument)
        add_argument(new, argument);
    add_argument(new, script_path);
    buffer_append(&new->text, old->text.data + dropped, old->text.length - dropped);
    return new->text.failed ? -ENOMEM
                            : program_open(task, LINUX_AT_FDCWD, new->text.data, 0, program);
}

static int open_interpreter(struct task *task, const struct elf *elf, struct program *interpreter,
                            struct elf *interpreter_elf)
{
    const Elf64_Phdr *segment = elf_segment(elf, PT_INTERP);
    if (!segment)
        return 0;
    char path[LINUX_PATH_MAX];
    int err = elf_read_interpreter(task, elf, segment, path);
    if (err == 0)
        err = program_open(task, LINUX_AT_FDCWD, path, 0, interpreter);
    if (err < 0)
        return err;
    err =
        elf_read(task, interpreter->file, interpreter->start, interpreter->length, interpreter_elf);
    return err == -ENOEXEC ? -ELIBBAD : err;
}

static int map_programs(struct mm_builder *builder, struct elf *elf, struct elf *interpreter)
{
    int err = elf_map(builder, elf, interpreter ? mm_builder_program_base(builder) : 0);
    if (err == 0 && interpreter)
        err = elf_map(builder, interpreter, 0);
    if (err < 0)
        return err;
    bool among_mappings = elf->header.e_type == ET_DYN && !interpreter;
    mm_builder_place_heap(builder, among_mappings ? 0 : elf->bias + elf->high);
    elf_describe(elf, mm_image(builder->mm));

    const struct elf *first = interpreter ? interpreter : elf;
    platform_regs(builder->thread)->rip = first->bias + first->header.e_entry;
    return 0;
}

static int exec_elf(struct task *task, struct program *program, const char *path, const char *name,
                    const struct exec_strings *strings)
{
    AUTO(elf) struct elf elf = {0};
    AUTO(program) struct program interpreter = {0};
    AUTO(elf) struct elf interpreter_elf = {0};
    int err = elf_read(task, program->file, program->start, program->length, &elf);
    if (err == 0)
        err = open_interpreter(task, &elf, &interpreter, &interpreter_elf);
    if (err < 0)
        return err;

    struct program_start start = {.strings = strings,
                                  .path = path,
                                  .program = &elf,
                                  .interpreter = interpreter.file ? &interpreter_elf : NULL};
    AUTO(cred) struct cred *cred = cred_for_exec(task, program->file, &start.secure);
    if (!cred)
        return -ENOMEM;
    start.cred = cred;
    bool readable = inode_permission(task, program->file->inode, MAY_READ) == 0;

    AUTO(mm_builder) struct mm_builder builder = {0};
    err = mm_builder_start(&builder, task,
                           start.secure || !(task->tuning.personality & LINUX_ADDR_NO_RANDOMIZE));
    if (err == 0)
        err = map_programs(&builder, &elf, interpreter.file ? &interpreter_elf : NULL);
    if (err == 0)
        err = first_stack_build(&builder, &start);
    if (err == 0)
        err = task_exec_begin(task);
    if (err < 0)
        return err;

    audit_exec(task, &program->file->path, strings);
    struct mm_image *image = mm_image(builder.mm);
    image->exe = TAKE(program->file);
    image->dumpable = readable && !start.secure;
    image->no_huge_pages = task->mm && mm_image(task->mm)->no_huge_pages;
    struct linux_regs *regs = platform_regs(builder.thread);
    *regs = (struct linux_regs){.rip = regs->rip,
                                .rsp = image->start_stack,
                                .orig_rax = LINUX_SYS_execve,
                                .cs = LINUX_USER_CS,
                                .ss = LINUX_USER_SS,
                                .eflags = LINUX_EFLAGS_FIXED};
    mm_builder_install(&builder);
    task_exec_finish(task, TAKE(cred), name);
    return 0;
}

struct script_chain {
    struct exec_strings strings[SCRIPT_DEPTH_MAX];
    struct buffer path, name;
};

static void script_chain_cleanup(struct script_chain *chain)
{
    for (size_t i = 0; i < SCRIPT_DEPTH_MAX; i++)
        buffer_cleanup(&chain->strings[i].text);
    buffer_cleanup(&chain->path);
    buffer_cleanup(&chain->name);
}

int exec_program(struct task *task, int dirfd, const char *path, int at_flags,
                 const struct exec_strings *strings)
{
    assert(strings->argc > 0);
    AUTO(program) struct program program = {0};
    int err = program_open(task, dirfd, path, at_flags, &program);
    if (err < 0)
        return err;

    /* The path by which the new program, or a script's interpreter, can find the file. */
    AUTO(script_chain) struct script_chain chain = {0};
    bool through_fd = dirfd != LINUX_AT_FDCWD && path[0] != '/';
    if (through_fd)
        buffer_printf(&chain.path, "/dev/fd/%d%s", dirfd, path[0] ? "/" : "");
    buffer_puts(&chain.path, path);
    if (path[0])
        buffer_puts(&chain.name, path);
    else
        path_format(task, &program.file->path, &chain.name);
    if (chain.path.failed || chain.name.failed)
        return -ENOMEM;

    const char *script_path = chain.path.data;
    for (size_t depth = 0; program.start[0] == '#' && program.start[1] == '!'; depth++) {
        if (depth == SCRIPT_DEPTH_MAX)
            return -ELOOP;
        if (through_fd && fdtable_is_cloexec(task->fds, dirfd))
            return -ENOENT;
        err = follow_script(task, &program, script_path, strings, &chain.strings[depth]);
        if (err < 0)
            return err;
        strings = &chain.strings[depth];
        script_path = strings->text.data;
    }
    if (!exec_strings_fit(task, strings))
        return -E2BIG;
    const char *slash = strrchr(chain.name.data, '/');
    return exec_elf(task, &program, chain.path.data, slash ? slash + 1 : chain.name.data, strings);
}
