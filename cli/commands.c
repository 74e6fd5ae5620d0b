/* What the subcommands share. */
#include "cli/commands.h"

#include <fcntl.h>
#include <json-c/json.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/text.h"

int parse_format(const char *const *words, const char *const *formats, size_t count)
{
    if (!words[0])
        return -1;
    for (size_t i = 0; i < count && !words[1]; i++) {
        if (strcmp(words[0], formats[i]) == 0)
            return (int)i;
    }
    FAIL("unexpected argument \"%s\"; see `stockade --help`", words[words[1] != NULL]);
}

void json_add_text(struct json_object *object, const char *key, const char *text)
{
    if (text && *text)
        json_object_object_add(object, key, json_object_new_string(text));
}

void print_json(struct json_object *value)
{
    int style = JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;
    const char *text = value ? json_object_to_json_string_ext(value, style) : NULL;
    if (!text)
        FAIL("cannot make the report: %s", error_text(ENOMEM));
    puts(text);
    json_object_put(value);
}

/* Otherwise a descriptor that we open later would be taken for one of them. */
void fill_standard_descriptors(void)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            FAIL("cannot open /dev/null for closed descriptor %d: %s", fd, error_text(errno));
    }
}
