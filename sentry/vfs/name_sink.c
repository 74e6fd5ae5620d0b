/* A dir_sink that fills a buffer. */
#include "sentry/vfs/name_sink.h"

#include <string.h>

static bool add_name(struct dir_sink *sink, const char *name, UNUSED uint64_t ino,
                     UNUSED uint32_t type, UNUSED int64_t next_position)
{
    struct buffer *names = container_of(sink, struct name_sink, sink)->names;
    if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
        buffer_append(names, name, strlen(name) + 1);
    return !names->failed;
}

struct name_sink name_sink_into(struct buffer *names)
{
    return (struct name_sink){.sink.emit = add_name, .names = names};
}
