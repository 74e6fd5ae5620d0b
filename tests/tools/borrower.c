/* usage: borrower LEAST writes BYTES | late-writes BYTES | file PATH | directory ENTRIES |
 *                       pipe BYTES
 *
 * A guest that asks for loans of one kind, and prints the most that one held: writes, bytes of the
 * file or of the pipe, or entries of the working directory, whose names are numbers. A busy host
 * ends loans early, so it goes on until it has seen LEAST. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/host.h"
#include "platform/loan.h"
#include "tests/tools/own_mailbox.h"

#define TRYING_NS (20 * NS_PER_MS)

static struct mailbox *mailbox;
static char bytes[LOAN_BYTES];
static int64_t pause_ns;

/* What the loan has lent, if one of that kind stands. */
static const void *lent(enum loan_kind kind)
{
    bool stands = (mailbox->loan.state & LOAN_STANDS) && mailbox->loan.kind == kind;
    return stands ? mailbox->data + mailbox->loan.offset : NULL;
}

static size_t try_write(const char *argument)
{
    static int fd;
    size_t length = strtoul(argument, NULL, 10);
    if (!fd)
        fd = open("/tmp/written", O_WRONLY | O_CREAT, 0600);
    if (!lent(LOAN_WRITES) && pwrite(fd, bytes, 1, 0) != 1)
        exit(1);
    for (int64_t until_ns = host_monotonic_ns() + pause_ns; host_monotonic_ns() < until_ns;)
        continue;
    if (pwrite(fd, bytes, length, 0) != (ssize_t)length)
        exit(1);
    return lent(LOAN_WRITES) ? (uint32_t)mailbox->loan.state / gathered_size(length) : 0;
}

static size_t try_file(const char *path)
{
    int fd = open(path, O_RDONLY);
    const struct lent_file *file = lent(LOAN_FILE);
    size_t length = file ? file->length : 0;
    /* Whoever reads all of the head is lent more the next time. */
    if (read(fd, bytes, KIB) != KIB || close(fd) < 0)
        exit(1);
    return length;
}

static size_t try_directory(const char *argument)
{
    static size_t next;
    char name[32];
    struct stat status;
    (void)snprintf(name, sizeof(name), "%zu", next++ % strtoul(argument, NULL, 10));
    if (lstat(name, &status) < 0)
        exit(1);
    const struct lent_directory *directory = lent(LOAN_DIRECTORY);
    size_t count = 0;
    for (size_t i = 0; directory && i < LENT_SLOTS; i++)
        count += directory->slots[i] != 0;
    return count;
}

static size_t try_pipe(const char *argument)
{
    int ends[2];
    const ssize_t piece = 16 * KIB, length = (ssize_t)strtoul(argument, NULL, 10);
    if (pipe(ends) < 0 || fcntl(ends[1], F_SETPIPE_SZ, MIB) < 0 ||
        write(ends[1], bytes, 2 * piece) != 2 * piece || write(ends[1], bytes, length) != length ||
        read(ends[0], bytes, piece) != piece || read(ends[0], bytes, piece) != piece)
        exit(1);
    const struct lent_stream *stream = lent(LOAN_STREAM);
    size_t held = stream ? stream->length : 0;
    if (close(ends[0]) < 0 || close(ends[1]) < 0)
        exit(1);
    return held;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 1;
    size_t (*attempt)(const char *) = strcmp(argv[2], "file") == 0        ? try_file
                                      : strcmp(argv[2], "directory") == 0 ? try_directory
                                      : strcmp(argv[2], "pipe") == 0      ? try_pipe
                                                                          : try_write;
    pause_ns = strcmp(argv[2], "late-writes") == 0 ? NS_PER_MS : 0;
    mailbox = own_mailbox();
    size_t least = strtoul(argv[1], NULL, 10), most = 0;
    int64_t until_ns = host_monotonic_ns() + TRYING_NS;
    while (most < least || host_monotonic_ns() < until_ns) {
        size_t held = attempt(argv[3]);
        most = MAX(most, held);
    }
    return printf("%zu\n", most) < 0;
}
