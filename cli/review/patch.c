/* `diff --patch`: the changes in git's format. Libgit2 finds the hunks. */
#include <git2.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "base/alloc.h"
#include "cli/review/changes.h"

#define PATCH_FILE_BYTES_MAX (256 * MIB)
#define CONTEXT_LINES 3
#define BASE85_LINE_BYTES 52

/* One side of a file's patch. */
struct blob {
    const char *path;
    uint32_t mode; /* as git has it; 0 if there is no file */
    struct buffer data;
};

static void blob_cleanup(struct blob *blob)
{
    buffer_cleanup(&blob->data);
}

static uint32_t git_mode(uint32_t mode)
{
    if (S_ISREG(mode))
        return mode & S_IXUSR ? GIT_FILEMODE_BLOB_EXECUTABLE : GIT_FILEMODE_BLOB;
    return S_ISLNK(mode) ? GIT_FILEMODE_LINK : 0;
}

static const char *side_name(const char *prefix, const struct blob *blob)
{
    return quoted(text_format("%s/%s", prefix, blob->path));
}

/* On a terminal, a file's text must not be able to hide or redraw the rest of the patch. */
static void print_text(const char *text, size_t length)
{
    static int is_terminal = -1;
    if (is_terminal < 0)
        is_terminal = isatty(STDOUT_FILENO);
    const unsigned char *bytes = (const unsigned char *)text;
    for (size_t i = 0; i < length; i++) {
        if (is_terminal && bytes[i] != '\n' && bytes[i] != '\t' &&
            (bytes[i] < ' ' || bytes[i] >= 0x7f))
            printf("\\%03o", bytes[i]);
        else
            putchar_unlocked(bytes[i]);
    }
}

static int print_hunk(UNUSED const git_diff_delta *delta, const git_diff_hunk *hunk,
                      UNUSED void *payload)
{
    print_text(hunk->header, hunk->header_len);
    return 0;
}

static int print_line(UNUSED const git_diff_delta *delta, UNUSED const git_diff_hunk *hunk,
                      const git_diff_line *line, UNUSED void *payload)
{
    if (strchr(" +-", line->origin))
        putchar(line->origin);
    print_text(line->content, line->content_len);
    return 0;
}

static void print_hunks(const struct blob *old, const struct blob *new)
{
    printf("--- %s\n", old->mode ? side_name("a", old) : "/dev/null");
    printf("+++ %s\n", new->mode ? side_name("b", new) : "/dev/null");
    git_diff_options options = {.version = GIT_DIFF_OPTIONS_VERSION,
                                .flags = GIT_DIFF_FORCE_TEXT | GIT_DIFF_INDENT_HEURISTIC,
                                .context_lines = CONTEXT_LINES};
    if (git_diff_buffers(text_of(&old->data), old->data.length, NULL, text_of(&new->data),
                         new->data.length, NULL, &options, NULL, NULL, print_hunk, print_line,
                         NULL) < 0)
        FAIL("cannot compare %s: %s", quoted(new->path), git_error_last()->message);
}

static void print_base85_line(const uint8_t *bytes, size_t length)
{
    static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
                                 "!#$%&()*+-;<=>?@^_`{|}~";
    putchar(digits[10 + length - 1]); /* "A" stands for 1, and "z" for 52. */
    for (size_t at = 0; at < length; at += 4) {
        uint32_t word = 0;
        for (size_t i = at; i < at + 4; i++)
            word = word << 8 | (i < length ? bytes[i] : 0);
        for (uint32_t place = 85 * 85 * 85 * 85; place; place /= 85)
            putchar_unlocked(digits[word / place % 85]);
    }
    putchar('\n');
}

static void print_literal(const struct blob *blob)
{
    uLongf length = compressBound(blob->data.length);
    AUTO(mem) uint8_t *packed = mem_alloc(length);
    if (!packed ||
        compress(packed, &length, (const Bytef *)text_of(&blob->data), blob->data.length) != Z_OK)
        FAIL("cannot compress %s: %s", quoted(blob->path), error_text(ENOMEM));
    printf("literal %zu\n", blob->data.length);
    for (size_t at = 0; at < length; at += BASE85_LINE_BYTES)
        print_base85_line(packed + at, MIN(length - at, BASE85_LINE_BYTES));
    putchar('\n');
}

static void print_id(const struct blob *blob)
{
    git_oid id = {0};
    if (blob->mode && git_odb_hash(&id, text_of(&blob->data), blob->data.length, GIT_OBJECT_BLOB))
        FAIL("cannot hash %s: %s", quoted(blob->path), git_error_last()->message);
    printf("%s", git_oid_tostr_s(&id));
}

static bool is_binary(const struct blob *blob)
{
    return strlen(text_of(&blob->data)) != blob->data.length;
}

static void print_header(const struct blob *old, const struct blob *new)
{
    printf("diff --git %s %s\n", side_name("a", old), side_name("b", new));
    if (!old->mode)
        printf("new file mode %06o\n", new->mode);
    else if (!new->mode)
        printf("deleted file mode %06o\n", old->mode);
    else if (old->mode != new->mode)
        printf("old mode %06o\nnew mode %06o\n", old->mode, new->mode);
}

static void print_file(const struct blob *old, const struct blob *new)
{
    print_header(old, new);
    printf("index ");
    print_id(old);
    printf("..");
    print_id(new);
    if (old->mode == new->mode)
        printf(" %06o", new->mode);
    putchar('\n');
    if (is_binary(old) || is_binary(new)) {
        puts("GIT binary patch");
        print_literal(new);
        print_literal(old);
    } else if (old->data.length || new->data.length) {
        print_hunks(old, new);
    }
}

static void read_blobs(const struct review *review, const struct change *change, struct blob *old,
                       struct blob *new)
{
    int err = 0;
    if (old->mode)
        err = host_read(review->source.project.fd, old->path, PATCH_FILE_BYTES_MAX, &old->data);
    if (err == 0 && new->mode)
        err = change->node->size > PATCH_FILE_BYTES_MAX ? -EFBIG
                                                        : node_read(change->node, &new->data);
    if (err < 0)
        FAIL("cannot put %s into a patch: %s; name the other paths", quoted(change->path),
             error_text(err));
}

static void print_change(const struct review *review, const struct change *change)
{
    const struct change *from = change->twin ? change->twin : change;
    AUTO(blob) struct blob old = {.path = from->path, .mode = git_mode(from->host.mode)};
    AUTO(blob) struct blob new = {.path = change->path, .mode = git_mode(change->guest.mode)};
    bool is_same_type = (old.mode & S_IFMT) == (new.mode &S_IFMT);
    if (is_same_type && memcmp(from->host.digest, change->guest.digest, DIGEST_BYTES) == 0) {
        if (change->twin || old.mode != new.mode)
            print_header(&old, &new);
        if (change->twin)
            printf("similarity index 100%%\nrename from %s\nrename to %s\n", quoted(old.path),
                   quoted(new.path));
        return;
    }
    read_blobs(review, change, &old, &new);
    struct blob none = {.path = change->path};
    if (is_same_type)
        print_file(&old, &new);
    if (!is_same_type && old.mode)
        print_file(&old, &none);
    if (!is_same_type && new.mode)
        print_file(&none, &new);
}

void print_patch(const struct review *review)
{
    for (size_t i = 0; i < review->files.count; i++) {
        const struct change *change = &review->files.items[i];
        if (!change->is_selected)
            continue;
        if (change->withheld)
            log_notice("%s is left out: %s", quoted(change->path), change->withheld);
        else if (!change->twin || change->guest.mode)
            print_change(review, change);
        if (change->conflicts)
            log_notice("%s has changed on the host too; the patch undoes that",
                       quoted(change->path));
    }
}
