/* `diff` and `diff --json`. */
#include <stdio.h>
#include <string.h>

#include "cli/json_writer.h"
#include "cli/review/changes.h"

#define JSON_VERSION 1
#define SUMMARY_REFS_MAX 5
#define SHORT_ID_LENGTH 10

const char *quoted(const char *text)
{
    struct buffer out = {0};
    bool is_plain = true;
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        bool is_control = *at < ' ' || *at > '~', is_special = *at == '"' || *at == '\\';
        is_plain &= !is_control && !is_special && *at != ' ';
        if (*at == '\n' || *at == '\t')
            buffer_puts(&out, *at == '\n' ? "\\n" : "\\t");
        else
            buffer_printf(&out, is_control ? "\\%03o" : is_special ? "\\%c" : "%c", *at);
    }
    const char *result = is_plain ? text : text_format("\"%s\"", text_of(&out));
    buffer_cleanup(&out);
    return result;
}

static const char *short_value(const char *value)
{
    const char *branch = text_after(value, "ref: refs/heads/");
    return quoted(branch ? branch : text_format("%.*s", SHORT_ID_LENGTH, value));
}

const char *commits_summary(const struct review *review)
{
    struct buffer text = {0};
    size_t count = 0;
    for (size_t i = 0; i < review->refs.count; i++) {
        const struct change *ref = &review->refs.items[i];
        if (!ref->is_selected || count++ >= SUMMARY_REFS_MAX)
            continue;
        const char *name = ref->path + strlen(REF_PATH_PREFIX);
        const char *branch = text_after(name, "refs/heads/");
        buffer_printf(&text, "; %s %s -> %s%s", quoted(branch ? branch : name),
                      ref->old_target ? short_value(ref->old_target) : "(new)",
                      short_value(ref->target),
                      ref->conflicts       ? " [changed on the host too]"
                      : ref->drops_commits ? " [drops commits]"
                                           : "");
    }
    if (count > SUMMARY_REFS_MAX)
        buffer_printf(&text, "; %zu more refs", count - SUMMARY_REFS_MAX);
    return count ? text_format("%zu new commit%s%s", review->commit_count,
                               review->commit_count == 1 ? "" : "s", text_of(&text))
                 : "";
}

/* A rename is listed at its new name. */
static bool is_listed(const struct change *change)
{
    return change->is_selected && (!change->twin || change->guest.mode);
}

static bool conflicts(const struct change *change)
{
    return change->conflicts || (change->twin && change->twin->conflicts);
}

static uint32_t old_mode(const struct change *change)
{
    return (change->twin ? change->twin : change)->host.mode;
}

static const char *kind_of(const struct change *change)
{
    if (change->twin)
        return "renamed";
    if (!change->host.mode || !change->guest.mode)
        return change->guest.mode ? "added" : "deleted";
    return "modified";
}

static const char *type_of(uint32_t mode)
{
    return S_ISREG(mode) ? "file" : S_ISDIR(mode) ? "directory" : S_ISLNK(mode) ? "link" : "other";
}

static void print_change(const struct change *change)
{
    uint32_t old = old_mode(change), new = change->guest.mode;
    printf("%c ", kind_of(change)[0] - 'a' + 'A');
    if (change->twin)
        printf("%s -> ", quoted(change->twin->path));
    printf("%s", quoted(text_format("%s%s", change->path, S_ISDIR(new ? new : old) ? "/" : "")));
    if (change->target)
        printf(" (link to %s)", quoted(change->target));
    if (old && new && (old & S_IFMT) != (new &S_IFMT))
        printf(" (was a %s)", type_of(old));
    else if (old && new &&old != new)
        printf(" (mode %03o -> %03o)", old & ACCESSPERMS, new &ACCESSPERMS);
    if (conflicts(change))
        printf(" [changed on the host too]");
    if (change->withheld)
        printf(" [%s]", change->withheld);
    else if (change->runner)
        printf(" [used by %s]", change->runner);
    putchar('\n');
}

void print_listing(const struct review *review)
{
    for (size_t i = 0; i < review->files.count; i++) {
        if (is_listed(&review->files.items[i]))
            print_change(&review->files.items[i]);
    }
    struct strings parts = {0};
    if (*commits_summary(review))
        strings_add(&parts, commits_summary(review));
    if (review->commits_withheld)
        strings_add(&parts, text_format("commits that cannot be applied: %s",
                                        quoted(review->commits_withheld)));
    if (review->git_settings.is_selected)
        strings_add(&parts, "hooks, configuration or submodules changed [never applied]");
    if (parts.count)
        printf(".git: %s\n", text_join(&parts, "; "));
}

static void add_text(struct json *json, const char *key, const char *text)
{
    (text ? json_string : json_word)(json, key, text);
}

static void add_mode(struct json *json, const char *key, uint32_t mode)
{
    json_word(json, key, mode ? text_format("%06o", mode) : NULL);
}

static void add_file(struct json *json, const struct change *change)
{
    add_text(json, "path", change->path);
    json_word(json, "change", kind_of(change));
    json_word(json, "type", type_of(change->guest.mode ? change->guest.mode : change->host.mode));
    add_text(json, "from", change->twin ? change->twin->path : NULL);
    add_mode(json, "old_mode", old_mode(change));
    add_mode(json, "new_mode", change->guest.mode);
    add_text(json, "target", change->target);
    json_word(json, "used_by", change->runner);
    json_word(json, "withheld", change->withheld);
}

static void add_ref(struct json *json, const struct change *ref)
{
    add_text(json, "name", ref->path + strlen(REF_PATH_PREFIX));
    add_text(json, "old", ref->old_target);
    add_text(json, "new", ref->target);
    json_boolean(json, "drops_commits", ref->drops_commits);
}

static void add_changes(struct json *json, const char *key, const struct changes *changes,
                        void (*add)(struct json *, const struct change *))
{
    json_open(json, key, '[');
    for (size_t i = 0; i < changes->count; i++) {
        if (!is_listed(&changes->items[i]))
            continue;
        json_open(json, NULL, '{');
        add(json, &changes->items[i]);
        json_boolean(json, "conflict", conflicts(&changes->items[i]));
        json_close(json, '}');
    }
    json_close(json, ']');
}

void print_json_listing(const struct review *review)
{
    AUTO(json) struct json json = {0};
    json_open(&json, NULL, '{');
    json_number(&json, "version", JSON_VERSION);
    add_text(&json, "project", review->source.project.path);
    add_changes(&json, "changes", &review->files, add_file);
    json_open(&json, "git", '{');
    json_number(&json, "new_commits", (int64_t)review->commit_count);
    add_changes(&json, "refs", &review->refs, add_ref);
    json_boolean(&json, "settings_changed", review->git_settings.is_selected);
    add_text(&json, "withheld", review->commits_withheld);
    json_close(&json, '}');
    json_close(&json, '}');
    puts(text_of(&json.text));
}
