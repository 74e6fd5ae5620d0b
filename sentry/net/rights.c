/* Files in flight, and the collector of their cycles.
 *
 * A socket in flight can hold others in flight, to any depth. So rights are not freed by recursion,
 * but put on one list, which the outermost caller works off. */
#include "sentry/net/rights.h"

#include "base/alloc.h"
#include "sentry/kernel/task.h"
#include "sentry/net/message.h"
#include "sentry/vfs/fdtable.h"

static struct list flying = LIST_INITIALIZER(flying); /* of socket.flight_link */
static struct list doomed = LIST_INITIALIZER(doomed); /* of rights.link */
static size_t files_in_flight;
static bool draining, collection_wanted;

/* NULL unless the file can hold rights itself. */
static struct socket *carrier_of(struct file *file)
{
    struct socket *socket = socket_of(file);
    return socket && socket->family == LINUX_AF_UNIX ? socket : NULL;
}

int rights_add(struct socket_call *call, const struct control_message *message)
{
    size_t before = call->rights ? call->rights->count : 0;
    size_t added = message->length / sizeof(int32_t);
    if (added == 0)
        return 0;
    if (before + added > LINUX_SCM_MAX_FD)
        return -EINVAL;
    if (files_in_flight > task_rlimit(call->task, LINUX_RLIMIT_NOFILE) &&
        !cred_capable(call->task->cred, LINUX_CAP_SYS_RESOURCE))
        return -ETOOMANYREFS;
    struct rights *rights =
        mem_realloc(call->rights, sizeof(*rights) + (before + added) * sizeof(struct file *));
    if (!rights)
        return -ENOMEM;
    rights->count = before;
    call->rights = rights;

    const int32_t *fds = (const int32_t *)message->data;
    for (size_t i = 0; i < added; i++) {
        struct file *file = fdtable_get_any(call->task->fds, fds[i]);
        if (!file)
            return -EBADF;
        rights->files[rights->count++] = file;
        files_in_flight++;
        struct socket *carrier = carrier_of(file);
        if (file->in_flight++ == 0 && carrier)
            list_append(&flying, &carrier->flight_link);
    }
    return 0;
}

void rights_deliver(struct socket_call *call, const struct rights *rights)
{
    int32_t fds[LINUX_SCM_MAX_FD];
    size_t count = 0, room = control_room(call) / sizeof(fds[0]);
    for (; count < MIN(rights->count, room); count++) {
        fds[count] =
            fd_install(call->task, rights->files[count], call->flags & LINUX_MSG_CMSG_CLOEXEC);
        if (fds[count] < 0)
            break;
    }
    if (count)
        control_put(call, LINUX_SOL_SOCKET, LINUX_SCM_RIGHTS, fds, count * sizeof(fds[0]));
    if (count < rights->count)
        call->result_flags |= LINUX_MSG_CTRUNC;
}

/* Visits the messages with rights that wait in `socket`, or in its connections not yet accepted. */
static void for_each_message(struct socket *socket, void (*visit)(struct message *message))
{
    list_for_each (message, &socket->messages, struct message, link) {
        if (message->rights)
            visit(message);
    }
    list_for_each (connection, &socket->backlog, struct socket, backlog_link)
        for_each_message(connection, visit);
}

static void discount_references(struct message *message)
{
    for (size_t i = 0; i < message->rights->count; i++) {
        struct socket *carrier = carrier_of(message->rights->files[i]);
        if (carrier)
            carrier->outside_refs--;
    }
}

static void mark_reachable(struct message *message)
{
    for (size_t i = 0; i < message->rights->count; i++) {
        struct socket *carrier = carrier_of(message->rights->files[i]);
        if (carrier && carrier->outside_refs == 0) {
            carrier->outside_refs = 1;
            list_remove(&carrier->flight_link);
            list_append(&flying, &carrier->flight_link);
        }
    }
}

static void doom_rights(struct message *message)
{
    list_append(&doomed, &TAKE(message->rights)->link);
}

/* A socket in flight is alive if something other than such sockets refers to it, or a live one. */
static void doom_garbage(void)
{
    struct list suspects = LIST_INITIALIZER(suspects);
    list_for_each (socket, &flying, struct socket, flight_link)
        socket->outside_refs = socket->file.refs;
    list_for_each (socket, &flying, struct socket, flight_link)
        for_each_message(socket, discount_references);
    list_for_each_safe (socket, &flying, struct socket, flight_link) {
        if (socket->outside_refs == 0) {
            list_remove(&socket->flight_link);
            list_append(&suspects, &socket->flight_link);
        }
    }
    list_for_each (socket, &flying, struct socket, flight_link) /* It grows as we walk. */
        for_each_message(socket, mark_reachable);
    list_for_each_safe (socket, &suspects, struct socket, flight_link) {
        for_each_message(socket, doom_rights);
        list_remove(&socket->flight_link);
        list_append(&flying, &socket->flight_link);
    }
}

static void release_files(const struct rights *rights)
{
    for (size_t i = 0; i < rights->count; i++) {
        struct file *file = rights->files[i];
        struct socket *carrier = carrier_of(file);
        files_in_flight--;
        if (--file->in_flight == 0 && carrier)
            list_remove(&carrier->flight_link);
        file_put(file);
    }
}

static void drain(void)
{
    if (draining)
        return;
    draining = true;
    while (collection_wanted || !list_empty(&doomed)) {
        struct rights *rights = list_first(&doomed, struct rights, link);
        if (rights) {
            list_remove(&rights->link);
            release_files(rights);
            mem_free(rights);
        } else {
            collection_wanted = false;
            doom_garbage();
        }
    }
    draining = false;
}

void rights_free(struct rights *rights)
{
    list_append(&doomed, &rights->link);
    drain();
}

void rights_collect(void)
{
    collection_wanted = true;
    drain();
}
