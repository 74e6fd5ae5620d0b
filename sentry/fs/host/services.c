/* What the gofer makes for the sentry, whose filter does not let it: memory and channels. */
#include "sentry/fs/host/client.h"
#include "sentry/fs/host/host.h"

static int ask_for_descriptor(const struct gofer_query *query)
{
    GOFER_ANSWER(answer);
    int err = (int)gofer_ask(query, &answer);
    return err < 0 ? err : fd_take(&answer.fds[0]);
}

int gofer_make_memory(void)
{
    return ask_for_descriptor(&(struct gofer_query){.request.op = GOFER_MEMORY});
}

int gofer_make_sealed_memory(uint64_t size)
{
    return ask_for_descriptor(&(struct gofer_query){
        .request = {.op = GOFER_MEMORY, .flags = GOFER_SEALED, .length = (int64_t)size}});
}

int gofer_reopen_memory_read_only(int memfd)
{
    struct host_fd memory = {.fd = memfd};
    return ask_for_descriptor(
        &(struct gofer_query){.request.op = GOFER_MEMORY_READ_ONLY, .sent = &memory});
}

int gofer_make_channel(int fds[2])
{
    GOFER_ANSWER(answer);
    int err = (int)gofer_ask(&(struct gofer_query){.request.op = GOFER_SOCKET_PAIR}, &answer);
    if (err < 0)
        return err;
    fds[0] = fd_take(&answer.fds[0]);
    fds[1] = fd_take(&answer.fds[1]);
    return 0;
}
