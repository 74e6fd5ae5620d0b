/* Granted Unix sockets. */
#include "egress/granted.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/host.h"
#include "base/log.h"
#include "egress/audit.h"
#include "egress/report.h"

static char paths[EGRESS_SOCKETS_MAX][EGRESS_SOCKET_PATH_BYTES];
static int fds[EGRESS_SOCKETS_MAX];
static uint32_t count;

static _Noreturn void refuse(const char *path, const char *why)
{
    report_start_failure("cannot grant \"%s\": %s; check the path given to --socket", path, why);
}

void granted_add(const char *path)
{
    if (count == EGRESS_SOCKETS_MAX)
        report_start_failure("--socket can be given at most %d times", EGRESS_SOCKETS_MAX);
    if (path[0] != '/' || strlen(path) >= EGRESS_SOCKET_PATH_BYTES)
        refuse(path, "it is not absolute, or too long for a socket");
    memcpy(paths[count++], path, strlen(path) + 1);
}

void granted_open(void)
{
    for (uint32_t i = 0; i < count; i++) {
        struct stat status = {0};
        fds[i] = (int)host_call(SYS_openat, AT_FDCWD, paths[i], O_PATH | O_CLOEXEC);
        if (fds[i] < 0)
            refuse(paths[i], error_text(fds[i]));
        if (host_call(SYS_fstat, fds[i], &status) < 0 || !S_ISSOCK(status.st_mode))
            refuse(paths[i], "it is not a socket");
    }
}

int granted_fd(uint32_t index)
{
    return index < count ? fds[index] : -1;
}

void granted_describe(struct egress_hello *hello)
{
    hello->socket_count = count;
    memcpy(hello->socket_paths, paths, sizeof(paths));
}

int granted_connect(uint32_t index)
{
    if (index >= count)
        return -EACCES;
    audit_connect("unix", paths[index], NULL, 0);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    IGNORE(snprintf(address.sun_path, sizeof(address.sun_path), "%d", fds[index]));
    AUTO(fd)
    int fd = (int)host_call(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC);
    int err = fd < 0 ? fd : (int)host_call(SYS_connect, fd, &address, sizeof(address));
    return err < 0 ? err : fd_take(&fd);
}
