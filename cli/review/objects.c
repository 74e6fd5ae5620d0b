/* Finds, checks and writes the objects of new commits. */
#include "cli/review/objects.h"

#include <fnmatch.h>
#include <git2/sys/repository.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "base/alloc.h"
#include "base/hash.h"
#include "base/host.h"
#include "cli/review/host_runs.h"
#include "cli/review/writer.h"
#include "cli/store/files.h"

DEFINE_AUTO(odb_object, git_odb_object, git_odb_object_free)
DEFINE_AUTO(object, git_object, git_object_free)

const char *git_problem(void)
{
    const git_error *error = git_error_last();
    return text_format("%s", error ? error->message : "libgit2 gave no reason");
}

const char *scratch_path(const struct review_source *source, const char *path)
{
    return text_format("%s/" SCRATCH_NAME "/%s", source->own_directory, path);
}

int scratch_put(const struct review_source *source, const char *path, int fd, uint64_t size)
{
    struct content content = {.mode = S_IFREG | 0600, .fd = fd, .size = size};
    return fd < 0 ? fd : host_write(source->own_fd, path_join(SCRATCH_NAME, path), 0700, &content);
}

void scratch_remove(const struct review_source *source)
{
    files_remove_tree(path_in(source->own_directory, SCRATCH_NAME));
}

int git_file_write(const struct side *git, const char *path, const void *bytes, size_t length,
                   bool is_durable)
{
    /* The directory's mode says whom the repository is shared with. */
    struct stat status;
    if (fstat(git->fd, &status) < 0)
        return -errno;
    uint32_t allowed = text_after(path, "objects/") ? 0444 : DEFFILEMODE;
    struct content content = {.mode = S_IFREG | (status.st_mode & allowed),
                              .bytes = bytes,
                              .size = length,
                              .is_durable = is_durable};
    return host_write(git->fd, path, status.st_mode & ACCESSPERMS, &content);
}

static bool is_object_file(const char *directory, const struct guest_node *file)
{
    if (!S_ISREG(file->mode) || file->uses_host)
        return false;
    if (strcmp(directory, "pack") == 0)
        return fnmatch("pack-*.pack", file->name, 0) == 0 ||
               fnmatch("pack-*.idx", file->name, 0) == 0;
    return fnmatch("[0-9a-f][0-9a-f]", directory, 0) == 0 &&
           strlen(file->name) == GIT_OID_HEXSZ - 2;
}

static bool fit_in_scratch(const struct guest_node *top)
{
    uint64_t room = GIT_SCRATCH_BYTES_MAX;
    for (size_t i = 0; top && i < top->child_count; i++) {
        const struct guest_node *directory = &top->children[i];
        for (size_t j = 0; j < directory->child_count; j++) {
            const struct guest_node *file = &directory->children[j];
            if (is_object_file(directory->name, file) &&
                __builtin_sub_overflow(room, file->size, &room))
                return false;
        }
    }
    return true;
}

static int copy_to_scratch(const struct review_source *source, const struct guest_node *top)
{
    AUTO(fd) int made = host_open_parent(source->own_fd, SCRATCH_NAME "/objects/pack/any", 0700);
    for (size_t i = 0; made >= 0 && top && i < top->child_count; i++) {
        const struct guest_node *directory = &top->children[i];
        for (size_t j = 0; j < directory->child_count; j++) {
            const struct guest_node *file = &directory->children[j];
            if (!is_object_file(directory->name, file))
                continue;
            AUTO(fd) int fd = source_open_data(file);
            int err = scratch_put(source, text_format("objects/%s/%s", directory->name, file->name),
                                  fd, file->size);
            if (err < 0)
                return err;
        }
    }
    return MIN(made, 0);
}

const char *objects_open(const struct review_source *source, struct objects *objects)
{
    objects->source = source;
    const struct guest_node *top = node_child(source->git_common.node, "objects");
    if (!fit_in_scratch(top))
        return "their object files are larger than 16 GiB";
    int err = copy_to_scratch(source, top);
    if (err < 0)
        FAIL("cannot copy the sandbox's git objects to \"%s\": %s", source->own_directory,
             error_text(err));
    /* The host's come first, so that the guest cannot stand in for one. */
    const char *host = path_join(source->git_common.path, "objects");
    if (git_odb_open(&objects->host, host) < 0 || git_odb_open(&objects->both, host) < 0 ||
        git_odb_add_disk_alternate(objects->both, scratch_path(source, "objects")) < 0 ||
        git_repository_wrap_odb(&objects->repository, objects->both) < 0)
        return git_problem();
    return NULL;
}

struct seen_object {
    struct hash_node node;
    git_oid id;
};

/* Whether `id` is met for the first time. */
static bool mark_seen(struct hash_table *table, const git_oid *id)
{
    uint64_t hash = hash_bytes(id, sizeof(*id), 0);
    hash_for_each_match (seen, table, hash, struct seen_object, node) {
        if (git_oid_equal(&seen->id, id))
            return false;
    }
    struct seen_object *seen = MEM_NEW(struct seen_object);
    if (!seen)
        FAIL("cannot follow the sandbox's commits: %s", error_text(ENOMEM));
    seen->id = *id;
    hash_insert(table, &seen->node, hash);
    return true;
}

struct step {
    git_oid id;
    git_object_t type;
    bool is_expanded; /* what it refers to lies above it on the stack */
};

struct stack {
    struct step *steps;
    size_t count;
};

static void push(struct stack *stack, const git_oid *id, git_object_t type)
{
    APPEND(stack->steps, stack->count, (struct step){.id = *id, .type = type});
}

static const char *push_entries(struct stack *stack, const git_tree *tree)
{
    for (size_t i = 0; i < git_tree_entrycount(tree); i++) {
        const git_tree_entry *entry = git_tree_entry_byindex(tree, i);
        const char *name = git_tree_entry_name(entry);
        if (!is_plain_name(name) || is_git_name(name))
            return text_format("a commit has a file named \"%s\"", name);
        if (git_tree_entry_type(entry) != GIT_OBJECT_COMMIT)
            push(stack, git_tree_entry_id(entry), git_tree_entry_type(entry));
    }
    return NULL;
}

static const char *push_references(struct objects *objects, struct stack *stack,
                                   const struct step *step)
{
    AUTO(object) git_object *object = NULL;
    if (git_object_lookup(&object, objects->repository, &step->id, step->type) < 0)
        return git_problem();
    if (git_object_type(object) == GIT_OBJECT_TREE)
        return push_entries(stack, (git_tree *)object);
    if (git_object_type(object) == GIT_OBJECT_TAG)
        push(stack, git_tag_target_id((git_tag *)object), git_tag_target_type((git_tag *)object));
    if (git_object_type(object) == GIT_OBJECT_COMMIT) {
        const git_commit *commit = (git_commit *)object;
        objects->commit_count++;
        push(stack, git_commit_tree_id(commit), GIT_OBJECT_TREE);
        for (unsigned i = 0; i < git_commit_parentcount(commit); i++)
            push(stack, git_commit_parent_id(commit, i), GIT_OBJECT_COMMIT);
    }
    return NULL;
}

const char *objects_want(struct objects *objects, const git_oid *tip)
{
    struct stack stack = {0};
    push(&stack, tip, GIT_OBJECT_ANY);
    while (stack.count) {
        struct step step = stack.steps[--stack.count];
        if (step.is_expanded) {
            APPEND(objects->missing, objects->missing_count, step.id);
            continue;
        }
        if (!mark_seen(&objects->seen, &step.id) || git_odb_exists(objects->host, &step.id))
            continue;
        size_t size = 0;
        git_object_t type = GIT_OBJECT_ANY;
        if (git_odb_read_header(&size, &type, objects->both, &step.id) < 0)
            return git_problem();
        if (size > GIT_OBJECT_BYTES_MAX || objects->seen.count + stack.count > GIT_OBJECTS_MAX)
            return "they have an object over 1 GiB, or more than 2,000,000 objects";
        stack.steps[stack.count++].is_expanded = true;
        const char *problem = push_references(objects, &stack, &step);
        if (problem)
            return problem;
    }
    free(stack.steps);
    return NULL;
}

bool objects_descends(const struct objects *objects, const git_oid *tip, const git_oid *ancestor)
{
    int answer = git_graph_descendant_of(objects->repository, tip, ancestor);
    if (answer >= 0)
        return answer;
    /* That gives up at the missing parents of a shallow clone. */
    struct hash_table seen = {0};
    struct stack queue = {0};
    push(&queue, tip, GIT_OBJECT_COMMIT);
    bool is_found = false;
    for (size_t at = 0; !is_found && at < MIN(queue.count, GIT_OBJECTS_MAX); at++) {
        git_oid id = queue.steps[at].id;
        is_found = git_oid_equal(&id, ancestor);
        AUTO(commit) git_commit *commit = NULL;
        if (!mark_seen(&seen, &id) || git_commit_lookup(&commit, objects->repository, &id) < 0)
            continue;
        for (unsigned i = 0; i < git_commit_parentcount(commit); i++)
            push(&queue, git_commit_parent_id(commit, i), GIT_OBJECT_COMMIT);
    }
    free(queue.steps);
    return is_found;
}

static const char *write_loose(const struct objects *objects, const git_oid *id)
{
    AUTO(odb_object) git_odb_object *object = NULL;
    if (git_odb_read(&object, objects->both, id) < 0)
        return git_problem();
    AUTO(buffer) struct buffer plain = {0};
    buffer_printf(&plain, "%s %zu%c", git_object_type2string(git_odb_object_type(object)),
                  git_odb_object_size(object), '\0');
    buffer_append(&plain, git_odb_object_data(object), git_odb_object_size(object));
    uLongf length = compressBound(plain.length);
    AUTO(mem) uint8_t *packed = mem_alloc(length);
    if (!packed || plain.failed ||
        compress2(packed, &length, (Bytef *)plain.data, plain.length, Z_BEST_SPEED) != Z_OK)
        return error_text(ENOMEM);
    const char *hex = git_oid_tostr_s(id);
    int err =
        git_file_write(&objects->source->git_common, text_format("objects/%.2s/%s", hex, hex + 2),
                       packed, length, objects->missing_count <= SYNC_EACH_FILES_MAX);
    return err < 0 ? error_text(err) : NULL;
}

const char *objects_write(struct objects *objects)
{
    for (size_t i = 0; i < objects->missing_count; i++) {
        const char *problem = write_loose(objects, &objects->missing[i]);
        if (problem)
            return problem;
    }
    if (objects->missing_count > SYNC_EACH_FILES_MAX && syncfs(objects->source->git_common.fd) < 0)
        return error_text(errno);
    return NULL;
}
