/* stockade-review: `diff` and `apply`. It runs no other program, and where the host has Landlock it
 * can write only to the sandbox's state and, for `apply`, to the project. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/confine.h"
#include "cli/review/changes.h"
#include "cli/review/objects.h"

/* A small object can claim to unpack to any size. */
#define MEMORY_BYTES_MAX (8 * GIB)

struct request {
    const char *command, *name;
    struct strings paths;
    bool is_apply, patch, json, force, no_commits;
};

static void parse(char **words, struct request *request)
{
    request->command = *words;
    request->is_apply = strcmp(*words, "apply") == 0;
    for (bool has_flags = true; *++words;) {
        const char *word = *words;
        if (!has_flags || word[0] != '-') {
            if (request->name)
                strings_add(&request->paths, word);
            else
                request->name = word;
        } else if (strcmp(word, "--") == 0) {
            has_flags = false;
        } else if (request->is_apply && strcmp(word, "--force") == 0) {
            request->force = true;
        } else if (request->is_apply && strcmp(word, "--no-commits") == 0) {
            request->no_commits = true;
        } else if (!request->is_apply && strcmp(word, "--patch") == 0) {
            request->patch = true;
        } else if (!request->is_apply && strcmp(word, "--json") == 0) {
            request->json = true;
        } else {
            FAIL("unknown option \"%s\"; see `stockade %s --help`", word, request->command);
        }
    }
    if (!request->name)
        FAIL("no sandbox is named; see `stockade %s --help`", request->command);
    if (request->patch && request->json)
        FAIL("--patch and --json are two formats; choose one");
}

/* Relative to the project. From outside it, relative paths start at its top. */
static struct strings resolve_paths(const struct review_source *source, const struct strings *typed)
{
    const char *top = source->project.path;
    const char *here = getcwd(NULL, 0);
    struct strings paths = {0};
    for (size_t i = 0; i < typed->count; i++) {
        const char *path =
            path_absolute(here && path_within(here, top) ? here : top, typed->items[i]);
        if (!path_within(path, top))
            FAIL("\"%s\" is outside the project \"%s\"; `stockade cp` copies other files",
                 typed->items[i], top);
        path += strlen(top);
        path += *path == '/';
        struct stat status;
        const struct guest_node *node = node_at(source->project.node, path);
        if (*path && (!node || !*node->name) && host_stat(source->project.fd, path, &status) < 0)
            FAIL("neither the sandbox nor the host has \"%s\"; check the path", typed->items[i]);
        strings_add(&paths, path);
    }
    if (!paths.count)
        strings_add(&paths, "");
    return paths;
}

static void confine(const struct review_source *source, bool is_apply)
{
    struct rlimit memory;
    /* The sanitizer's shadow memory is past any such limit. */
    if (!HAS_ADDRESS_SANITIZER && getrlimit(RLIMIT_DATA, &memory) == 0 &&
        memory.rlim_cur > MEMORY_BYTES_MAX)
        setrlimit(RLIMIT_DATA, &(struct rlimit){MEMORY_BYTES_MAX, memory.rlim_max});
    if (confine_landlock_abi() < LANDLOCK_ABI_RENAMES)
        return;
    struct confine_grant grants[] = {
        {open("/", O_PATH | O_CLOEXEC), CONFINE_READ},
        {source->own_fd, CONFINE_WRITE},
        {source->project.fd, CONFINE_WRITE},
        {source->git_common.fd, CONFINE_WRITE},
    };
    size_t count = !is_apply ? 2 : source->git_common.node ? 4 : 3;
    int err =
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ? -errno : confine_landlock(grants, count, true);
    if (err < 0)
        FAIL("cannot confine myself with Landlock: %s", error_text(err));
}

static struct review review;
static bool holds_lock;

static void finish_with_state(void)
{
    if (holds_lock) {
        scratch_remove(&review.source);
        flock(review.source.own_fd, LOCK_UN);
    }
    holds_lock = false;
}

int main(int argc, char **argv)
{
    if (argc < 2 || (strcmp(argv[1], "diff") != 0 && strcmp(argv[1], "apply") != 0))
        FAIL("this program is part of Stockade; use `stockade diff` or `stockade apply`");
    struct request request = {0};
    parse(argv + 1, &request);
    source_open(request.name, &review.source);
    struct strings paths = resolve_paths(&review.source, &request.paths);
    if (git_libgit2_init() < 0)
        FAIL("cannot start libgit2: %s", git_problem());
    confine(&review.source, request.is_apply);
    umask(0);
    holds_lock = true;
    IGNORE(atexit(finish_with_state));
    scratch_remove(&review.source);

    ledger_load(&review.source, &review.ledger);
    changes_find(&review, &paths);
    changes_select(&review.files, &paths);
    if (!request.patch && !request.no_commits)
        commits_find(&review, &paths);
    if (request.is_apply)
        return apply_changes(&review, request.force);

    finish_with_state(); /* A pager may keep us for long. */
    (request.patch ? print_patch : request.json ? print_json_listing : print_listing)(&review);
    if (fflush(stdout) != 0 || ferror(stdout))
        FAIL("cannot write the output: %s", error_text(errno));
    return 0;
}
