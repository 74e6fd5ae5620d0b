/* The automaton behind rules.h: one bit for each pattern component that is awaited next. */
#include "gofer/rules.h"

#include <fnmatch.h>
#include <string.h>

#include "base/alloc.h"

#define WORD_BITS 64

struct rule_part {
    const char *text;
    enum rule_kind kind;
    bool has_wildcard, any_depth, is_last;
};

static struct rule_part parts[GOFER_RULE_PARTS_MAX];
static size_t part_count;

static void await_part(struct rule_state *state, size_t index)
{
    state->pending |= parts[index].kind;
    do /* "**" may stand for nothing, and is never last. */
        state->next_parts[index / WORD_BITS] |= UINT64_C(1) << index % WORD_BITS;
    while (parts[index++].any_depth);
}

static int add_part(enum rule_kind kind, const char *text, size_t length, bool glob)
{
    if (part_count == ARRAY_SIZE(parts))
        return -E2BIG;
    if (length <= 2 && strncmp(text, "..", length) == 0)
        return -EINVAL;
    char *copy = mem_strndup(text, length);
    if (!copy)
        return -ENOMEM;
    parts[part_count++] = (struct rule_part){.text = copy,
                                             .kind = kind,
                                             .has_wildcard = glob && strpbrk(copy, "*?[\\"),
                                             .any_depth = glob && strcmp(copy, "**") == 0};
    return 0;
}

int rules_add(struct rule_state *state, enum rule_kind kind, const char *pattern, bool glob)
{
    size_t first = part_count;
    for (pattern += strspn(pattern, "/"); *pattern; pattern += strspn(pattern, "/")) {
        size_t length = strcspn(pattern, "/");
        int err = add_part(kind, pattern, length, glob);
        if (err < 0)
            return err;
        pattern += length;
    }
    if (part_count == first) {
        state->matched |= kind;
        return 0;
    }
    /* A match covers all below it, so a final "**" is the same as "*". */
    parts[part_count - 1].any_depth = false;
    parts[part_count - 1].is_last = true;
    await_part(state, first);
    return 0;
}

static void step_part(size_t index, const char *name, struct rule_state *child)
{
    const struct rule_part *part = &parts[index];
    if (part->any_depth) {
        await_part(child, index);
        return;
    }
    if ((part->has_wildcard ? fnmatch(part->text, name, 0) : strcmp(part->text, name)) != 0)
        return;
    if (part->is_last) {
        child->matched |= part->kind;
        return;
    }
    await_part(child, index + 1);
    if (!part->has_wildcard)
        child->pinned |= part->kind;
}

void rules_step(const struct rule_state *dir, const char *name, struct rule_state *child)
{
    struct rule_state next = {.matched = dir->matched};
    for (size_t word = 0; dir->pending && word * WORD_BITS < part_count; word++)
        for (uint64_t bits = dir->next_parts[word]; bits; bits &= bits - 1)
            step_part(word * WORD_BITS + (size_t)__builtin_ctzll(bits), name, &next);
    *child = next;
}

bool rules_equal(const struct rule_state *a, const struct rule_state *b)
{
    return a->matched == b->matched &&
           memcmp(a->next_parts, b->next_parts, sizeof(a->next_parts)) == 0;
}
