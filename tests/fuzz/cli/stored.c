/* What is read of a stored sandbox: its journal, by the loader, compaction, `diff` and `apply`; the
 * stream of `cp`; its logs and ledger; and git's files. Nothing may be written outside the project
 * or to git's settings, and nothing that is printed may steer a terminal. */
#include <fcntl.h>
#include <git2.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/archive.h"
#include "cli/named/logbook.h"
#include "cli/pack.h"
#include "cli/policy/policy.h"
#include "cli/review/changes.h"
#include "cli/review/host_archive.h"
#include "cli/review/refs.h"
#include "cli/store/pool.h"
#include "cli/store/state.h"
#include "cli/store/view.h"
#include "gofer/policy.h"
#include "tests/fuzz/cli/stored.h"

#define NAME "box"
#define BLOB_ID 9

static const char *const guarded[] = {"outside",
                                      "outside/a",
                                      "project/x.key",
                                      "project/.git/config",
                                      "project/.git/hooks",
                                      "project/.git/hooks/a"};
static struct stat guarded_before[ARRAY_SIZE(guarded)], git_directory;
static const char *project;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
/* The real one looks at this host. */
void __wrap_policy_make(UNUSED const struct options *options, struct policy *policy)
{
    static struct mount_config mount = {.kind = MOUNT_HOST_COW, .is_project = true};
    mount.path = project;
    policy->sandbox.mounts = policy->mounts = &mount;
    policy->sandbox.mount_count = 1;
    policy->gofer_words = text_split(GOFER_HIDE_GLOB " /**/*.key", ' ');
}

/* Objects are libgit2's to parse. */
const char *__wrap_objects_open(void)
{
    return "there are no objects";
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static bool is_work_file(uint64_t ino)
{
    for (size_t i = 0; i < ARRAY_SIZE(guarded); i++) {
        if (guarded_before[i].st_ino == ino)
            return false;
    }
    return ino != git_directory.st_ino;
}

static void put_file(const char *path, const char *text)
{
    scratch_write(AT_FDCWD, path, text, strlen(text));
}

static void make_sandbox(void)
{
    static const char *const directories[] = {"outside",
                                              "project",
                                              "project/.git",
                                              "project/.git/hooks",
                                              "project/.git/objects",
                                              "project/.git/refs",
                                              "project/.git/refs/heads"};
    for (size_t i = 0; i < ARRAY_SIZE(directories); i++)
        CHECK(mkdir(directories[i], 0755) == 0);
    put_file("outside/a", "outside\n");
    put_file("project/x.key", "hidden\n");
    put_file("project/.git/config", "[core]\nhooksPath = d/hooks\n");
    put_file("project/.git/hooks/a", "hook\n");
    put_file("project/.git/HEAD", "ref: refs/heads/main\n");
    put_file("project/.git/refs/heads/main", "1111111111111111111111111111111111111112\n");
    host_close(state_create(NAME, text_format("{\"version\": 1, \"project\": \"%s\"}", project),
                            NULL, NULL));
}

static void prepare_project(void)
{
    if (!state_exists(NAME))
        make_sandbox();
    for (size_t i = 0; i < ARRAY_SIZE(guarded); i++)
        CHECK(lstat(guarded[i], &guarded_before[i]) == 0);
    CHECK(lstat("project/.git", &git_directory) == 0);
    scratch_remove_entries(AT_FDCWD, "project", is_work_file);
    CHECK(mkdir("project/d", 0755) == 0 && symlink("../outside", "project/link") == 0);
    put_file("project/a", "one\nthree\n");
    put_file("project/d/a", "one\ntwo\n");
}

static void check_no_privileges(const char *directory)
{
    struct strings paths = directory_paths(directory);
    for (size_t i = 0; i < paths.count; i++) {
        struct stat status;
        if (lstat(paths.items[i], &status) < 0)
            continue;
        CHECK(S_ISDIR(status.st_mode) || S_ISLNK(status.st_mode) ||
              (S_ISREG(status.st_mode) && !(status.st_mode & (S_ISUID | S_ISGID))));
        if (S_ISDIR(status.st_mode) && status.st_ino != git_directory.st_ino)
            check_no_privileges(paths.items[i]);
    }
}

static void check_host(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(guarded); i++) {
        struct stat now;
        CHECK(lstat(guarded[i], &now) == 0 && now.st_ino == guarded_before[i].st_ino &&
              time_ns(now.st_ctim) == time_ns(guarded_before[i].st_ctim));
    }
    check_no_privileges("project");
}

static struct generation store_journal(struct input *input)
{
    AUTO(buffer) struct buffer journal = {0};
    AUTO(volume) struct volume volume = volume_of_sandbox(NAME);
    struct generation head = volume_find(&volume, NULL);
    journal_compose(input, project, &journal);
    unlinkat(pool_fd(), generation_file(&head, GENERATION_LENGTH).text, 0);
    scratch_write(pool_fd(), generation_file(&head, GENERATION_JOURNAL).text, journal.data,
                  journal.length);
    scratch_write(pool_fd(), generation_blob(&head, BLOB_ID).text, "one\n\0", sizeof("one\n"));
    return head;
}

static int compacted;

static int write_compacted(UNUSED struct journal_sink *sink, const void *bytes, size_t length,
                           int64_t offset)
{
    return host_pwrite(compacted, bytes, length, offset) == (int64_t)length ? 0 : -EIO;
}

/* What loads is still the same after compaction. */
static void fuzz_journal(struct input *input)
{
    struct generation head = store_journal(input);
    struct view view;
    struct layer_index again;
    if (view_load(&view, &head) < 0)
        return;
    struct journal_sink sink = {.write = write_compacted};
    compacted = memfd_create("journal", MFD_CLOEXEC);
    CHECK(journal_compact(&view.index, view.journals, &sink) == 0);
    layer_index_init(&again);
    CHECK(journal_load(&again, &(struct journal){compacted, true, sink.length}, 1) == 0);
    CHECK(again.nodes_by_id.count == view.index.nodes_by_id.count &&
          again.entries_by_name.count == view.index.entries_by_name.count);
    list_for_each (node, &view.index.nodes, struct layer_node, link) {
        const struct layer_node *twin = layer_find_node(&again, node->id);
        CHECK(twin && memcmp(&twin->attr, &node->attr, sizeof(node->attr)) == 0 &&
              twin->data.length == node->data.length && twin->xattrs.length == node->xattrs.length);
    }
}

static char *printed;
static size_t printed_length;
static FILE *real_stdout;

static void check_printed(void)
{
    CHECK(fclose(stdout) == 0);
    stdout = real_stdout;
    check_harmless(printed, printed_length);
    free(printed);
}

static void open_review(struct input *input, struct review *review)
{
    struct strings paths = text_split("", ' ');
    store_journal(input);
    source_open(NAME, &review->source);
    changes_find(review, &paths);
    changes_select(&review->files, &paths);
    commits_find(review, &paths);
}

static void fuzz_diff(struct input *input)
{
    struct review review = {0};
    open_review(input, &review);
    CHECK(git_libgit2_init() > 0);
    real_stdout = stdout;
    stdout = open_memstream(&printed, &printed_length);
    finish_with(check_printed);
    print_listing(&review);
    print_json_listing(&review);
    CHECK(fflush(stdout) == 0);
    size_t listed = printed_length;
    print_patch(&review);
    CHECK(fflush(stdout) == 0);
    /* A patch that is not for a terminal has the files' own bytes. */
    memset(printed + listed, ' ', printed_length - listed);
}

static void fuzz_apply(struct input *input)
{
    struct review review = {0};
    finish_with(check_host);
    open_review(input, &review);
    if (apply_changes(&review, false) == EXIT_CONFLICT)
        apply_changes(&review, true);
    /* A second run knows the first one's work. */
    review.files = (struct changes){0};
    review.ledger = (struct ledger){0};
    ledger_load(&review.source, &review.ledger);
    changes_find(&review, &(struct strings){0});
}

static void fuzz_copy(struct input *input)
{
    int stream = memfd_with(input->bytes, input->left);
    CHECK(lseek(stream, 0, SEEK_SET) == 0);
    IGNORE(archive_unpack(host_archive_new(stream), "source/.", "project/d"));
    check_host();
}

static void fuzz_texts(struct input *input)
{
    const char *bytes = input_copy(*input);
    const char *text = input_text(*input);
    struct logbook_record record;
    CHECK(logbook_parse(bytes, input->left, &record) <= input->left);
    IGNORE(ledger_parse(bytes, input->left, &(struct ledger){0}));
    CHECK(git_config_parse(text).count % 2 == 0);
    packed_refs_parse(text);
}

void session_run(struct input *input, const char *scratch)
{
    static void (*const parts[])(struct input *) = {fuzz_journal, fuzz_diff,  fuzz_apply,
                                                    fuzz_copy,    fuzz_texts, fuzz_apply};
    void (*part)(struct input *) = INPUT_PICK(input, parts);
    project = text_format("%s/project", scratch);
    silence_log();
    if (part != fuzz_texts)
        prepare_project();
    part(input);
}
