/* Reads the JSON that people write. Unlike json-c's own parser, it keeps the place of each value
 * and refuses a repeated key. A comma may follow the last item of a list or an object. */
#pragma once

#include "cli/text.h"

#define DOCUMENT_BYTES_MAX (4 * MIB)
#define DOCUMENT_DEPTH_MAX 8
#define DOCUMENT_VALUES_MAX 16384

enum node_type {
    NODE_NULL,
    NODE_BOOLEAN,
    NODE_NUMBER,
    NODE_STRING,
    NODE_LIST,
    NODE_OBJECT,
};

struct node {
    enum node_type type;
    const char *text; /* a string's value, or another scalar as it was written */
    struct node *items;
    size_t count;
    const char *key;     /* in an object */
    const char *path;    /* as in allow[2]; empty at the top */
    size_t line, column; /* of the key, if there is one */
};

/* Each of these returns NULL, or a message that starts with the place: "line 2, column 5, ...". */

/* Parses an object that has the given "version". A NUL must follow the `length` bytes. */
MUST_CHECK const char *document_parse(const char *text, size_t length, int version,
                                      struct node *root);
MUST_CHECK const char *node_expect(const struct node *node, enum node_type type);
PRINTF_LIKE(2) const char *node_problem(const struct node *node, const char *format, ...);
const char *node_unknown_key(const struct node *node, const struct strings *keys);

/* NULL if the object lacks the key. */
const struct node *node_member(const struct node *object, const char *key);
