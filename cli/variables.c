/* Parses variables. Messages about a file name the line and never the value, which is often a
 * secret. */
#include "cli/variables.h"

#include <string.h>

#include "cli/saved_text.h"

#define BLANKS " \t"
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"

const char *variable_name(const char *variable)
{
    return text_format("%.*s", (int)strcspn(variable, "="), variable);
}

bool variables_add(struct strings *variables, const char *text)
{
    size_t name_length = strcspn(text, "=");
    for (size_t i = 0; i < name_length; i++) {
        if ((unsigned char)text[i] <= ' ')
            return false;
    }
    if (name_length == 0)
        return false;
    const char *own = text[name_length] ? NULL : getenv(text);
    if (text[name_length] || own)
        strings_add(variables, own ? text_format("%s=%s", text, own) : text);
    return true;
}

static const char *without_last_blanks(const char *text)
{
    size_t length = strlen(text);
    while (length > 0 && strchr(BLANKS, text[length - 1]))
        length--;
    return text_format("%.*s", (int)length, text);
}

/* Anything else, such as NAME:VALUE or an invisible character, would set nothing that was meant. */
static bool has_plain_name(const char *line)
{
    return strspn(line, NAME_LETTERS) == strcspn(line, "=");
}

/* What a shell or a dotenv library would strip from the value, and Docker does not; or NULL. */
static const char *kept_syntax(const char *line)
{
    const char *value = strchr(line, '=');
    if (!value)
        return NULL;
    value++;
    if ((value[0] == '"' || value[0] == '\'') && strchr(value + 1, value[0]))
        return "quotes";
    if (*value && (strchr(BLANKS, *value) || strchr(BLANKS, value[strlen(value) - 1])) &&
        !strchr(value, '#'))
        return "blanks around it";
    return strstr(value, " #") || strstr(value, "\t#") ? "\"#\" and what follows it" : NULL;
}

const char *variables_parse(struct strings *variables, const char *text, const char *path)
{
    struct strings lines = text_lines(text);
    bool warned = false;
    for (size_t number = 1; number <= lines.count; number++) {
        const char *line = lines.items[number - 1] + strspn(lines.items[number - 1], BLANKS);
        if (!*line || *line == '#')
            continue;
        if (!strchr(line, '='))
            line = without_last_blanks(line);
        if (!has_plain_name(line) || !variables_add(variables, line))
            return text_format("bad line %zu in \"%s\": --env-file takes NAME or NAME=VALUE, where "
                               "NAME has only ASCII letters, digits, \"_\", \".\" and \"-\", with "
                               "no \"export\" and no space before the \"=\"",
                               number, path);
        if (variables->count > VARIABLES_MAX)
            return text_format("line %zu in \"%s\": more than %d variables are given to --env-file",
                               number, path, VARIABLES_MAX);
        if (!warned && kept_syntax(line)) {
            log_notice("line %zu in \"%s\": the value includes the %s, as in Docker; --env-file "
                       "takes each value as it is written",
                       number, path, kept_syntax(line));
            warned = true;
        }
    }
    return NULL;
}

void variables_add_file(struct strings *variables, const char *path)
{
    const char *text = NULL;
    const char *problem = saved_text_read(path, &text);
    if (problem)
        FAIL("cannot read \"%s\": %s; check the file given to --env-file", path, problem);
    problem = variables_parse(variables, text, path);
    if (problem)
        FAIL("%s", problem);
}

void variables_set(struct strings *variables, const char *variable)
{
    size_t length = strcspn(variable, "=") + 1;
    for (size_t i = 0; i < variables->count; i++) {
        if (strncmp(variables->items[i], variable, length) == 0) {
            variables->items[i] = variable;
            return;
        }
    }
    strings_add(variables, variable);
}
