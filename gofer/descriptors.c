/* What the sentry's filter keeps it from doing with descriptors: making memory and sockets, and
 * taking locks. */
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/sealed.h"
#include "gofer/serve.h"

static int meter = -1;

int64_t serve_socket_pair(struct call *call)
{
    int64_t err = host_call(SYS_socketpair, AF_UNIX, SOCK_SEQPACKET, 0, call->fds);
    call->fd_count = err < 0 ? 0 : 2;
    return err;
}

void memory_report_to(int socket)
{
    meter = socket;
}

/* Returns the opening to give to the sentry. */
static int report_memory(int memfd)
{
    AUTO(fd) int fd = (int)host_call(SYS_openat, AT_FDCWD, fd_path(memfd).text, O_RDWR);
    int64_t err = fd < 0 ? fd : host_send(meter, "", 1, &fd, 1, true);
    return err < 0 ? (int)err : fd_take(&fd);
}

int64_t serve_memory(struct call *call)
{
    AUTO(fd)
    int fd = call->request->flags & GOFER_SEALED
                 ? sealed_memory_new("stockade", (uint64_t)call->request->length)
                 : (int)host_call(SYS_memfd_create, "stockade", 0);
    return fd < 0 ? fd : reply_add_fd(call, meter < 0 ? fd_take(&fd) : report_memory(fd));
}

int64_t serve_memory_read_only(struct call *call)
{
    /* Only files in memory have seals, and one that is open both ways has nothing more to give. */
    int fd = call->sent_fd;
    if (host_call(SYS_fcntl, fd, F_GET_SEALS) < 0 ||
        (host_call(SYS_fcntl, fd, F_GETFL) & O_ACCMODE) != O_RDWR)
        return -EPROTO;
    return reply_add_fd(call, (int)host_call(SYS_openat, AT_FDCWD, fd_path(fd).text, O_RDONLY));
}

static struct flock range_of(const struct gofer_request *request)
{
    return (struct flock){
        .l_type = (short)request->mode, .l_start = request->offset, .l_len = request->length};
}

int64_t serve_lock(struct call *call)
{
    static const int whole_file[] = {[F_RDLCK] = LOCK_SH, [F_WRLCK] = LOCK_EX, [F_UNLCK] = LOCK_UN};
    if (call->sent_fd < 0 || call->request->mode >= ARRAY_SIZE(whole_file))
        return -EPROTO;
    if (call->request->flags & GOFER_WHOLE)
        return host_call(SYS_flock, call->sent_fd, whole_file[call->request->mode] | LOCK_NB);
    struct flock range = range_of(call->request);
    return host_call(SYS_fcntl, call->sent_fd, F_OFD_SETLK, &range);
}

int64_t serve_test_lock(struct call *call)
{
    if (call->sent_fd < 0)
        return -EPROTO;
    struct flock range = range_of(call->request);
    int64_t err = host_call(SYS_fcntl, call->sent_fd, F_OFD_GETLK, &range);
    struct gofer_lock_range found = {range.l_type, range.l_start, range.l_len};
    reply_add_data(call, &found, sizeof(found));
    return err;
}
