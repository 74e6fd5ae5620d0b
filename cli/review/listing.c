/* `diff` and `diff --json`. All that they print is ASCII, whatever the guest named its files. */
#include <stdio.h>
#include <string.h>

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
                      short_value(ref->target), ref->conflicts ? " [changed on the host too]" : "");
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

/* Takes one character. A byte that is not UTF-8 becomes a lone surrogate, as in Python. */
static uint32_t take_character(const unsigned char **cursor)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *at = *cursor;
    unsigned length = *at < 0xc0 || *at >= 0xf8 ? 1 : *at < 0xe0 ? 2 : *at < 0xf0 ? 3 : 4;
    uint32_t code = *at & 0x7fU >> length;
    unsigned taken = 1;
    for (; taken < length && (at[taken] & 0xc0) == 0x80; taken++)
        code = code << 6 | (at[taken] & 0x3fU);
    bool is_valid = length > 1 && taken == length && code >= least[length] && code <= 0x10ffff &&
                    (code < 0xd800 || code > 0xdfff);
    *cursor += is_valid ? length : 1;
    return is_valid ? code : *at < 0x80 ? *at : 0xdc00U + *at;
}

/* Prints `before`, and the text as a string or null. */
static void print_json_text(const char *before, const char *text)
{
    printf("%s%s", before, text ? "\"" : "null");
    for (const unsigned char *at = (const unsigned char *)text; at && *at;) {
        uint32_t code = take_character(&at);
        if (code > 0xffff)
            printf("\\u%04x\\u%04x", 0xd800 + ((code - 0x10000) >> 10), 0xdc00 + (code & 0x3ff));
        else
            printf(code < ' ' || code > '~' || code == '"' || code == '\\' ? "\\u%04x" : "%c",
                   code);
    }
    printf("%s", text ? "\"" : "");
}

static const char *json_mode(uint32_t mode)
{
    return mode ? text_format("%06o", mode) : NULL;
}

static const char *json_truth(bool truth)
{
    return truth ? "true" : "false";
}

static void print_json_change(const struct change *change)
{
    print_json_text("{\"path\": ", change->path);
    print_json_text(", \"change\": ", kind_of(change));
    print_json_text(", \"type\": ",
                    type_of(change->guest.mode ? change->guest.mode : change->host.mode));
    print_json_text(", \"from\": ", change->twin ? change->twin->path : NULL);
    print_json_text(", \"old_mode\": ", json_mode(old_mode(change)));
    print_json_text(", \"new_mode\": ", json_mode(change->guest.mode));
    print_json_text(", \"target\": ", change->target);
    print_json_text(", \"used_by\": ", change->runner);
    print_json_text(", \"withheld\": ", change->withheld);
    printf(", \"conflict\": %s}", json_truth(conflicts(change)));
}

static void print_json_ref(const struct change *ref)
{
    print_json_text("{\"name\": ", ref->path + strlen(REF_PATH_PREFIX));
    print_json_text(", \"old\": ", ref->old_target);
    print_json_text(", \"new\": ", ref->target);
    printf(", \"conflict\": %s}", json_truth(ref->conflicts));
}

static void print_json_array(const struct changes *changes, void (*print)(const struct change *))
{
    size_t count = 0;
    putchar('[');
    for (size_t i = 0; i < changes->count; i++) {
        if (!is_listed(&changes->items[i]))
            continue;
        printf("%s\n    ", count++ ? "," : "");
        print(&changes->items[i]);
    }
    printf("%s]", count ? "\n  " : "");
}

void print_json_listing(const struct review *review)
{
    printf("{\n  \"version\": %d", JSON_VERSION);
    print_json_text(",\n  \"project\": ", review->source.project.path);
    printf(",\n  \"changes\": ");
    print_json_array(&review->files, print_json_change);
    printf(",\n  \"git\": {\"new_commits\": %zu, \"settings_changed\": %s", review->commit_count,
           json_truth(review->git_settings.is_selected));
    print_json_text(", \"withheld\": ", review->commits_withheld);
    printf(", \"refs\": ");
    print_json_array(&review->refs, print_json_ref);
    printf("}\n}\n");
}
