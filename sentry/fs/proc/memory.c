/* The files that look into a process's address space. */
#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "sentry/fs/proc/files.h"
#include "sentry/mm/survey.h"

/* The most of a command line or an environment that is shown; exec allows no more. */
#define STRINGS_BYTES_MAX (6 * MIB)
#define MAPS_NAME_COLUMN 73
#define SMAPS_WIDTH 24
#define COPY_STEP_BYTES (64 * KIB)

/* Appends what can be read of [start, end). */
static void append_memory(struct buffer *out, struct mm *mm, uint64_t start, uint64_t end)
{
    end = MIN(end, start + STRINGS_BYTES_MAX);
    while (start < end) {
        char bytes[PAGE_BYTES];
        size_t length = MIN(end - start, PAGE_BYTES - start % PAGE_BYTES);
        if (mm_read(mm, bytes, guest_at(start), length) < 0)
            return;
        buffer_append(out, bytes, length);
        start += length;
    }
}

int proc_show_cmdline(const struct proc_request *request)
{
    struct buffer *out = request->out;
    if (!request->mm)
        return 0;
    const struct mm_image *image = mm_image(request->mm);
    append_memory(out, request->mm, image->arg_start, image->arg_end);
    if (out->length == 0 || out->data[out->length - 1] == '\0')
        return 0;

    /* The program has set a title: one string, which may run on over the environment. */
    if (image->env_start == image->arg_end)
        append_memory(out, request->mm, image->env_start, image->env_end);
    size_t title_bytes = strlen(out->data) + 1;
    out->length = MIN(out->length, title_bytes);
    return 0;
}

int proc_show_environ(const struct proc_request *request)
{
    if (request->mm)
        append_memory(request->out, request->mm, mm_image(request->mm)->env_start,
                      mm_image(request->mm)->env_end);
    return 0;
}

int proc_show_auxv(const struct proc_request *request)
{
    if (!request->mm)
        return 0;
    const uint64_t *auxv = mm_image(request->mm)->auxv;
    size_t words = 2;
    while (words < MM_AUXV_WORDS && auxv[words - 2])
        words += 2;
    buffer_append(request->out, auxv, words * sizeof(*auxv));
    return 0;
}

void proc_region_name(struct task *viewer, const struct mm_region *region, struct buffer *out)
{
    if (region->name)
        buffer_puts(out, region->name);
    else if (region->file)
        path_format(viewer, &region->file->path, out);
}

static void print_region(const struct proc_request *request, const struct mm_region *region)
{
    struct buffer *out = request->out;
    const struct inode *inode = region->file ? region->file->inode : NULL;
    uint32_t dev = inode ? inode->fs->dev : 0;
    size_t line_start = out->length;
    buffer_printf(out, "%08" PRIx64 "-%08" PRIx64 " %c%c%c%c %08" PRIx64 " %02x:%02x %" PRIu64 " ",
                  region->start, region->end, region->prot & LINUX_PROT_READ ? 'r' : '-',
                  region->prot & LINUX_PROT_WRITE ? 'w' : '-',
                  region->prot & LINUX_PROT_EXEC ? 'x' : '-', region->shared ? 's' : 'p',
                  inode ? region->offset : 0, LINUX_MAJOR(dev), LINUX_MINOR(dev),
                  inode ? inode->attr.ino : 0);

    AUTO(buffer) struct buffer path = {0};
    proc_region_name(request->caller, region, &path);
    const char *name = path.data;
    if (name)
        buffer_printf(out, "%*s", MAX(MAPS_NAME_COLUMN - (int)(out->length - line_start), 1), "");
    while (name && *name) {
        size_t length = strcspn(name, "\n");
        buffer_append(out, name, length);
        if (name[length])
            buffer_puts(out, "\\012");
        name += length + (name[length] != '\0');
    }
    buffer_puts(out, "\n");
    out->failed |= path.failed;
}

int proc_show_maps(const struct proc_request *request)
{
    struct mm_region region = {0};
    while (request->mm && mm_region_from(request->mm, region.end, &region))
        print_region(request, &region);
    return 0;
}

/* The host tells only which pages are resident. Those of files count as shared and clean, and the
 * rest as private and dirty. */
struct residency {
    uint64_t in_files, anonymous, locked;
};

/* Blocks, after which the region's pointers are stale. */
static void add_residency(struct residency *sum, struct mm_survey *survey, struct mm *mm,
                          const struct mm_region *region)
{
    uint64_t *kind = region->file ? &sum->in_files : &sum->anonymous;
    uint64_t bytes = mm_survey_count(survey, mm, region->start, region->end, NULL);
    *kind += bytes;
    sum->locked += region->locked ? bytes : 0;
}

static void print_residency(struct buffer *out, const struct residency *pages)
{
    uint64_t all = pages->in_files + pages->anonymous;
    const struct {
        const char *label;
        uint64_t bytes;
    } lines[] = {
        {"Rss:", all},
        {"Pss:", all},
        {"Shared_Clean:", pages->in_files},
        {"Shared_Dirty:", 0},
        {"Private_Clean:", 0},
        {"Private_Dirty:", pages->anonymous},
        {"Referenced:", all},
        {"Anonymous:", pages->anonymous},
        {"AnonHugePages:", 0},
        {"Swap:", 0},
        {"SwapPss:", 0},
        {"Locked:", pages->locked},
    };
    for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
        proc_print_kib(out, lines[i].label, SMAPS_WIDTH, lines[i].bytes);
}

static void print_flags(struct buffer *out, const struct mm_region *region)
{
    const struct {
        const char *name;
        bool set;
    } flags[] = {
        {"rd ", region->prot & LINUX_PROT_READ},
        {"wr ", region->prot & LINUX_PROT_WRITE},
        {"ex ", region->prot & LINUX_PROT_EXEC},
        {"sh ", region->shared},
        {"gd ", region->grows_down},
        {"lo ", region->locked},
        {"dc ", region->dont_fork},
        {"wf ", region->wipe_on_fork},
        {"dd ", region->dont_dump},
    };
    buffer_puts(out, "VmFlags: ");
    for (size_t i = 0; i < ARRAY_SIZE(flags); i++)
        if (flags[i].set)
            buffer_puts(out, flags[i].name);
    buffer_puts(out, "\n");
}

int proc_show_smaps(const struct proc_request *request)
{
    struct buffer *out = request->out;
    struct mm_region region = {0};
    AUTO(mm_survey) struct mm_survey survey = {.limit = UINT64_MAX};
    while (request->mm && !out->failed && mm_region_from(request->mm, region.end, &region)) {
        struct residency pages = {0};
        print_region(request, &region);
        add_residency(&pages, &survey, request->mm, &region);
        proc_print_kib(out, "Size:", SMAPS_WIDTH, region.end - region.start);
        proc_print_kib(out, "KernelPageSize:", SMAPS_WIDTH, PAGE_BYTES);
        proc_print_kib(out, "MMUPageSize:", SMAPS_WIDTH, PAGE_BYTES);
        print_residency(out, &pages);
        print_flags(out, &region);
    }
    return 0;
}

int proc_show_smaps_rollup(const struct proc_request *request)
{
    struct mm_region whole, region = {0};
    if (!request->mm || !mm_region_from(request->mm, 0, &whole))
        return -ESRCH;
    whole = (struct mm_region){.start = whole.start, .name = "[rollup]"};
    struct residency pages = {0};
    AUTO(mm_survey) struct mm_survey survey = {.limit = UINT64_MAX};
    while (mm_region_from(request->mm, whole.end, &region)) {
        add_residency(&pages, &survey, request->mm, &region);
        whole.end = region.end;
    }
    print_region(request, &whole);
    print_residency(request->out, &pages);
    return 0;
}

/* /proc/PID/mem stays with the address space that it was opened on. */
struct mem_file {
    struct file file;
    struct mm *mm;
};

static bool space_is_gone(const struct mem_file *self)
{
    const struct proc_node *node = proc_node_of(self->file.inode);
    list_for_each (task, &node->process->tasks, struct task, process_link)
        if (task->mm == self->mm)
            return false;
    return true;
}

/* Moves the next step's bytes. */
static int64_t mem_copy_step(struct mm *mm, struct file_io *io, void *bytes, bool writing)
{
    guest_addr addr = guest_at((uint64_t)io->offset);
    size_t length = MIN(guest_io_left(io->data), COPY_STEP_BYTES);
    struct guest_io ahead = *io->data;
    if (writing && guest_io_copy_in(&ahead, bytes, length) < 0)
        return -EFAULT;
    int64_t count = writing ? mm_write_forced(mm, addr, bytes, length)
                            : mm_read_forced(mm, bytes, addr, length);
    if (count <= 0)
        return -EIO;
    if (!writing && guest_io_copy_out(&ahead, bytes, (size_t)count) < 0)
        return -EFAULT;
    guest_io_skip(io->data, (size_t)count);
    io->offset += count;
    return count;
}

static int64_t mem_copy(struct file *file, struct file_io *io, bool writing)
{
    const struct mem_file *self = container_of(file, struct mem_file, file);
    if (space_is_gone(self))
        return 0;
    AUTO(mem) void *bytes = mem_alloc(COPY_STEP_BYTES);
    int64_t total = 0, count = bytes ? 0 : -ENOMEM;
    while (count >= 0 && guest_io_left(io->data)) {
        count = mem_copy_step(self->mm, io, bytes, writing);
        total += MAX(count, 0);
    }
    return total ? total : count;
}

static int64_t mem_read(UNUSED struct task *task, struct file *file, struct file_io *io)
{
    return mem_copy(file, io, false);
}

static int64_t mem_write(UNUSED struct task *task, struct file *file, struct file_io *io)
{
    return mem_copy(file, io, true);
}

static void mem_release(struct file *file)
{
    struct mem_file *self = container_of(file, struct mem_file, file);
    mm_put(self->mm);
    mem_free(self);
}

int proc_open_mem(const struct proc_request *request, struct inode *inode, uint32_t flags,
                  struct file **out)
{
    static const struct file_ops ops = {
        .read = mem_read,
        .write = mem_write,
        .seek = proc_seek,
        .release = mem_release,
    };
    if (!request->mm)
        return -ESRCH;
    struct mem_file *self = MEM_NEW(struct mem_file);
    if (!self)
        return -ENOMEM;
    file_init(&self->file, &ops, inode, flags);
    self->mm = mm_get(request->mm);
    *out = &self->file;
    return 0;
}
