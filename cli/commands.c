/* What the subcommands share. */
#include "cli/commands.h"

#include <fcntl.h>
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

/* Otherwise a descriptor that we open later would be taken for one of them. */
void fill_standard_descriptors(void)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            FAIL("cannot open /dev/null for closed descriptor %d: %s", fd, error_text(errno));
    }
}
