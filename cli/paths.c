/* Paths, as text. */
#include <string.h>
#include <unistd.h>

#include "cli/text.h"

const char *path_in(const char *directory, const char *name)
{
    return text_format("%s/%s", directory, name);
}

const char *path_absolute(const char *base, const char *path)
{
    char *text = text_format("%s/%s", path[0] == '/' ? "" : base, path);
    size_t end = 0; /* of the result, which never overtakes the part being read */
    for (const char *part = text; *part;) {
        part += strspn(part, "/");
        size_t length = strcspn(part, "/");
        if (length == 2 && strncmp(part, "..", 2) == 0) {
            while (end > 0 && text[--end] != '/')
                continue;
        } else if (length > 1 || (length == 1 && part[0] != '.')) {
            text[end++] = '/';
            memmove(text + end, part, length);
            end += length;
        }
        part += length;
    }
    text[0] = '/';
    text[MAX(end, 1)] = '\0';
    return text;
}

const char *path_from_here(const char *path)
{
    if (path[0] == '/')
        return path;
    const char *here = getcwd(NULL, 0);
    if (!here)
        FAIL("cannot find \"%s\": the current directory is gone; give an absolute path", path);
    return strstr(path, "..") ? text_format("%s/%s", here, path) : path_absolute(here, path);
}

const char *path_parent(const char *path)
{
    return path_absolute(path, "..");
}

bool path_within(const char *path, const char *ancestor)
{
    const char *rest = text_after(path, ancestor);
    return rest && (rest[0] == '\0' || rest[0] == '/' || ancestor[1] == '\0');
}

bool path_exists(const char *directory, const char *name)
{
    return access(path_in(directory, name), F_OK) == 0;
}

const char *escape_wildcards(const char *path)
{
    struct buffer text = {0};
    for (; *path; path++)
        buffer_printf(&text, "%s%c", strchr(WILDCARDS "\\", *path) ? "\\" : "", *path);
    return text_of(&text);
}
