/* Walks the structure of a JSON text, and leaves the escapes in its strings to json-c. */
#include "cli/policy/json.h"

#include <json-c/json.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define DIGITS "0123456789"
#define PROBLEM_BYTES_MAX 768
#define KEY_BYTES_MAX 255

struct reader {
    const char *next, *end;
    size_t line, column; /* of `next` */
    size_t value_count;
};

static const char *const type_names[] = {
    [NODE_NULL] = "null",           [NODE_BOOLEAN] = "true or false",
    [NODE_NUMBER] = "a number",     [NODE_STRING] = "a string",
    [NODE_LIST] = "a list, in [ ]", [NODE_OBJECT] = "an object, in { }"};

const char *node_problem(const struct node *node, const char *format, ...)
{
    char problem[PROBLEM_BYTES_MAX];
    va_list args;
    va_start(args, format);
    IGNORE(vsnprintf(problem, sizeof(problem), format, args));
    va_end(args);
    return text_format("line %zu, column %zu%s%s: %s", node->line, node->column,
                       *node->path ? ", at " : "", node->path, problem);
}

const char *node_expect(const struct node *node, enum node_type type)
{
    return node->type == type ? NULL
                              : node_problem(node, "expected %s, but found %s", type_names[type],
                                             type_names[node->type]);
}

const char *node_unknown_key(const struct node *node, const struct strings *keys)
{
    return node_problem(node, "unknown key \"%s\"; the nearest valid key is \"%s\"", node->key,
                        text_nearest(node->key, keys, SIZE_MAX));
}

const struct node *node_member(const struct node *object, const char *key)
{
    for (size_t i = 0; i < object->count; i++) {
        if (strcmp(object->items[i].key, key) == 0)
            return &object->items[i];
    }
    return NULL;
}

/* Columns count characters. */
static void advance(struct reader *reader, size_t count)
{
    for (; count > 0; count--) {
        char byte = *reader->next++;
        if (byte == '\n' || (byte == '\r' && *reader->next != '\n')) {
            reader->line++;
            reader->column = 1;
        } else if ((byte & 0xc0) != 0x80) {
            reader->column++;
        }
    }
}

static void skip_blanks(struct reader *reader)
{
    advance(reader, strspn(reader->next, " \t\r\n"));
}

static bool skip_mark(struct reader *reader, char mark)
{
    skip_blanks(reader);
    bool is_there = *reader->next == mark;
    advance(reader, is_there);
    return is_there;
}

static struct node node_here(struct reader *reader, const char *path)
{
    skip_blanks(reader);
    return (struct node){.path = path, .line = reader->line, .column = reader->column};
}

/* Never quotes the text, which may be a secret. */
static const char *unexpected(struct reader *reader, const char *path, const char *expected)
{
    static const char comment[] = "a comment, which JSON does not have";
    static const char quote[] = "a curly or single quote; use \"";
    static const char *const slips[][2] = {
        {"```", "a Markdown fence; remove it"},
        {"//", comment},
        {"/*", comment},
        {"#", comment},
        {"'", quote},
        {"\u201c", quote},
        {"\u201d", quote},
        {"\u2018", quote},
        {"\u00a0", "a no-break space"},
    };
    struct node place = node_here(reader, path);
    if (reader->next == reader->end)
        return node_problem(&place, "expected %s, but the file ends", expected);
    for (size_t i = 0; i < ARRAY_SIZE(slips); i++) {
        if (text_after(reader->next, slips[i][0]))
            return node_problem(&place, "expected %s, but found %s", expected, slips[i][1]);
    }
    return node_problem(&place, "expected %s", expected);
}

static const char *read_string(struct reader *reader, const struct node *node, const char **out)
{
    size_t length = 1;
    for (; reader->next[length] != '"'; length++) {
        length += reader->next[length] == '\\';
        if ((unsigned char)reader->next[length] < ' ')
            return node_problem(node, "a string lacks its closing quote, or has a tab or another "
                                      "control character that is not escaped");
    }
    length++;
    json_object *string = json_tokener_parse(text_format("%.*s", (int)length, reader->next));
    if (!string)
        return node_problem(node, "a string has a bad escape; write a backslash as \\\\");
    *out = text_format("%s", json_object_get_string(string));
    bool has_nul = strlen(*out) != (size_t)json_object_get_string_len(string);
    json_object_put(string);
    advance(reader, length);
    return has_nul ? node_problem(node, "a string has a NUL character") : NULL;
}

/* 0 if `text` starts with no number. */
static size_t number_length(const char *text)
{
    const char *digits = text + (*text == '-');
    size_t count = strspn(digits, DIGITS);
    if (!count || (count > 1 && *digits == '0'))
        return 0;
    const char *end = digits + count;
    if (*end == '.' && strspn(end + 1, DIGITS))
        end += 1 + strspn(end + 1, DIGITS);
    return (size_t)(end - text);
}

static const char *read_word(struct reader *reader, struct node *node)
{
    size_t length = strcspn(reader->next, " \t\r\n,]}");
    node->text = text_format("%.*s", (int)length, reader->next);
    if (strcmp(node->text, "null") == 0)
        node->type = NODE_NULL;
    else if (strcmp(node->text, "true") == 0 || strcmp(node->text, "false") == 0)
        node->type = NODE_BOOLEAN;
    else if (length && number_length(node->text) == length)
        node->type = NODE_NUMBER;
    else
        return unexpected(reader, node->path,
                          "a string in double quotes, a plain number, true, false, null or a list");
    advance(reader, length);
    return NULL;
}

static const char *read_key(struct reader *reader, const struct node *object, struct node *member)
{
    if (*reader->next != '"')
        return unexpected(reader, object->path, "a key in double quotes");
    const char *problem = read_string(reader, member, &member->key);
    if (problem)
        return problem;
    if (strlen(member->key) > KEY_BYTES_MAX)
        return node_problem(member, "a key has more than %d bytes", KEY_BYTES_MAX);
    member->path = text_format("%s%s%s", object->path, *object->path ? "." : "", member->key);
    const struct node *first = node_member(object, member->key);
    if (first)
        return node_problem(member, "the key is repeated, from line %zu; keep one", first->line);
    return skip_mark(reader, ':') ? NULL : unexpected(reader, member->path, "a colon");
}

/* NOLINTNEXTLINE(misc-no-recursion): DOCUMENT_DEPTH_MAX bounds it. */
static const char *read_value(struct reader *reader, struct node *node, int depth)
{
    if (++reader->value_count > DOCUMENT_VALUES_MAX)
        return node_problem(node, "the file has more than %d values", DOCUMENT_VALUES_MAX);
    bool is_object = skip_mark(reader, '{');
    if (!is_object && !skip_mark(reader, '[')) {
        node->type = NODE_STRING;
        return *reader->next == '"' ? read_string(reader, node, &node->text)
                                    : read_word(reader, node);
    }
    if (depth == DOCUMENT_DEPTH_MAX)
        return node_problem(node, "values are nested more than %d deep", DOCUMENT_DEPTH_MAX);
    node->type = is_object ? NODE_OBJECT : NODE_LIST;
    char closer = is_object ? '}' : ']';
    while (!skip_mark(reader, closer)) {
        struct node item = node_here(
            reader, is_object ? node->path : text_format("%s[%zu]", node->path, node->count));
        const char *problem = is_object ? read_key(reader, node, &item) : NULL;
        if (problem || (problem = read_value(reader, &item, depth + 1)))
            return problem;
        APPEND(node->items, node->count, item);
        if (!skip_mark(reader, ',') && *reader->next != closer)
            return unexpected(reader, node->path, is_object ? "a comma or }" : "a comma or ]");
    }
    return NULL;
}

static const char *check_version(const struct node *root, int version)
{
    const struct node *given = node_member(root, "version");
    if (!given)
        return node_problem(root, "the key \"version\" is missing; add \"version\": %d", version);
    if (given->type == NODE_NUMBER && strtod(given->text, NULL) != version)
        return node_problem(given, "the file has version %s, and this Stockade reads version %d",
                            given->text, version);
    return node_expect(given, NODE_NUMBER);
}

const char *document_parse(const char *text, size_t length, int version, struct node *root)
{
    struct reader reader = {.next = text, .end = text + length, .line = 1, .column = 1};
    *root = node_here(&reader, "");
    if (length > DOCUMENT_BYTES_MAX)
        return node_problem(root, "the file is larger than %d MiB",
                            (int)(DOCUMENT_BYTES_MAX / MIB));
    if (*reader.next != '{')
        return unexpected(&reader, "", "a JSON object, in { }");
    const char *problem = read_value(&reader, root, 0);
    if (problem)
        return problem;
    skip_blanks(&reader);
    return reader.next == reader.end ? check_version(root, version)
                                     : unexpected(&reader, "", "nothing after the closing }");
}
