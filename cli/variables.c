/* Parses variables. Messages about a file name the line and never the value, which is often a
 * secret. */
#include "cli/variables.h"

#include <string.h>

#define BLANKS " \t"

const char *variable_name(const char *variable)
{
    return text_format("%.*s", (int)strcspn(variable, "="), variable);
}

bool variables_add(struct strings *variables, const char *text)
{
    size_t name_length = strcspn(text, "=");
    if (name_length == 0 || strcspn(text, BLANKS) < name_length)
        return false;
    const char *own = text[name_length] ? NULL : getenv(text);
    if (text[name_length] || own)
        strings_add(variables, own ? text_format("%s=%s", text, own) : text);
    return true;
}

/* What a shell or a dotenv library would strip from the value, and Docker does not; or NULL. */
static const char *kept_syntax(const char *line)
{
    const char *value = strchr(line, '=');
    if (!value++)
        return NULL;
    if ((value[0] == '"' || value[0] == '\'') && strchr(value + 1, value[0]))
        return "quotes";
    return strstr(value, " #") || strstr(value, "\t#") ? "\"#\" and what follows it" : NULL;
}

void variables_add_file(struct strings *variables, const char *path)
{
    const char *text = text_read_file(path);
    if (!text && errno == EILSEQ)
        FAIL("cannot read \"%s\": it has NUL bytes, as UTF-16 does; save it as UTF-8 for "
             "--env-file",
             path);
    if (!text)
        FAIL("cannot read \"%s\": %s; check the path given to --env-file", path, error_text(errno));

    struct strings lines = text_lines(text);
    bool warned = false;
    for (size_t number = 1; number <= lines.count; number++) {
        const char *line = lines.items[number - 1] + strspn(lines.items[number - 1], BLANKS);
        if (!*line || *line == '#')
            continue;
        if (!variables_add(variables, line))
            FAIL("bad line %zu in \"%s\": --env-file takes NAME or NAME=VALUE, with no \"export\" "
                 "and no space before the \"=\"",
                 number, path);
        if (!warned && kept_syntax(line)) {
            log_notice("line %zu in \"%s\": the value includes the %s, as in Docker; --env-file "
                       "takes each value as it is written",
                       number, path, kept_syntax(line));
            warned = true;
        }
    }
}
