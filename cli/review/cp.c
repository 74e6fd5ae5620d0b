/* `cp`. This process runs the host's end of the stream, and a child has the sentry run the other.
 */
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/named/named.h"
#include "cli/policy/plan.h"
#include "cli/review/host_archive.h"
#include "cli/review/review.h"
#include "cli/store/state.h"
#include "cli/units.h"

#define CAUSE_BYTES_MAX 900

struct operand {
    const char *name; /* of the sandbox; NULL on the host */
    const char *path;
};

static struct operand parse_operand(const char *word)
{
    const char *colon = strchr(word, ':');
    const char *name = colon ? text_format("%.*s", (int)(colon - word), word) : NULL;
    struct operand operand = {.path = word};
    if (name && is_stored_name(name))
        operand = (struct operand){name, colon + 1};
    if (!*operand.path)
        FAIL("\"%s\" names no path; see `stockade cp --help`", word);
    return operand;
}

/* The guest's end, which writes the cause of its failure to `cause`. */
struct far_end {
    pid_t pid;
    int stream, cause;
};

static struct far_end start_far_end(const char *name, const char *const *argv, bool sends)
{
    int stream[2], cause[2];
    if (pipe2(stream, O_CLOEXEC) < 0 || pipe2(cause, O_CLOEXEC | O_NONBLOCK) < 0)
        FAIL("cannot make a pipe: %s", error_text(errno));
    IGNORE(signal(SIGCHLD, SIG_DFL));
    int theirs = stream[sends], ours = stream[!sends];
    pid_t pid = fork();
    if (pid < 0)
        FAIL("cannot start a process: %s", error_text(errno));
    if (pid == 0) {
        close(ours);
        int null = open("/dev/null", O_RDWR | O_CLOEXEC);
        int fds[] = {sends ? null : theirs, sends ? theirs : null, cause[1]};
        exit(named_run_builtin(name, argv, fds));
    }
    close(theirs);
    close(cause[1]);
    return (struct far_end){.pid = pid, .stream = ours, .cause = cause[0]};
}

/* Returns whether it succeeded. Ends the process if it has a cause of its own to tell. */
static bool finish_far_end(const struct far_end *end, const char *name)
{
    close(end->stream);
    int status = -1;
    waitpid(end->pid, &status, 0);
    char cause[CAUSE_BYTES_MAX + 1] = "";
    if (status != 0 && read(end->cause, cause, CAUSE_BYTES_MAX) > 0)
        FAIL("cannot copy: in the sandbox \"%s\", %s", name, cause);
    return status == 0;
}

/* Takes --max-size off the front of the words, and says whether it was there. */
static bool take_max_size(const char *const **words, uint64_t *bytes)
{
    const char *rest = **words ? text_after(**words, "--max-size") : NULL;
    if (!rest || (*rest && *rest != '='))
        return false;
    const char *value = *rest ? rest + 1 : *++*words;
    if (!value || !parse_size(value, bytes))
        FAIL("--max-size takes " SIZE_FORM);
    ++*words;
    return true;
}

/* No copy that fits is refused, and one without end is, also where it would compress to nothing. */
static uint64_t default_max_size(const char *destination)
{
    struct statvfs space = {0};
    if (statvfs(destination, &space) < 0)
        statvfs(dirname((char *)text_format("%s", destination)), &space);
    return MAX(COPY_OUT_DEFAULT_BYTES, space.f_bavail * space.f_frsize);
}

int command_cp(const char *const *words)
{
    uint64_t max_bytes = 0;
    bool has_max = take_max_size(&words, &max_bytes);
    words += words[0] && strcmp(words[0], "--") == 0;
    if (!words[0] || !words[1] || words[2])
        FAIL("cp takes a source and a destination; see `stockade cp --help`");
    struct operand from = parse_operand(words[0]), to = parse_operand(words[1]);
    if (!from.name == !to.name)
        FAIL("exactly one of the two paths must be NAME:PATH; write a host path that has a colon "
             "as \"./a:b\"");
    const char *name = from.name ? from.name : to.name;
    state_require(name);
    if (from.name && link_target(to.path))
        FAIL("refusing to copy to the link \"%s\", which a guest may have made; remove it, or add "
             "\"/\" to copy into the directory that it leads to",
             to.path);

    const char *argv[] = {from.name ? "pack" : "unpack", from.path, from.name ? NULL : to.path,
                          NULL};
    struct far_end end = start_far_end(name, argv, from.name != NULL);
    IGNORE(signal(SIGPIPE, SIG_IGN));
    struct archive *archive = host_archive_new(end.stream);
    if (!has_max && from.name)
        max_bytes = default_max_size(to.path);
    archive->bytes_left = max_bytes;
    int err =
        from.name ? archive_unpack(archive, from.path, to.path) : archive_pack(archive, from.path);
    bool is_whole = finish_far_end(&end, name);
    if (err == -ERANGE)
        FAIL("cannot copy \"%s\": the copy is larger than %s; raise --max-size",
             text_of(&archive->path), format_size(max_bytes));
    if (err < 0 && err != -EPIPE)
        FAIL("cannot copy: on the host, \"%s\": %s", text_of(&archive->path), error_text(err));
    if (err < 0 || !is_whole)
        FAIL("the copy is incomplete, because the sandbox \"%s\" did not finish it", name);
    return 0;
}
