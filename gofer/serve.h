/* One request on its way through the gofer, and the handlers that serve it. */
#pragma once

#include "base/host.h"
#include "gofer/trees.h"

struct call {
    /* The request, in the gofer's own memory. The texts end in a NUL, and are otherwise unchecked.
     */
    const struct gofer_request *request;
    const char *path, *name, *other_path, *other_name, *data;
    size_t data_length;
    int sent_fd;      /* or -1 */
    struct node node; /* the file that it names, for the operations that name one */

    struct gofer_reply *reply;
    size_t reply_length; /* of what follows the header */
    int fds[HOST_MESSAGE_FDS_MAX];
    size_t fd_count;
};

/* Serves one request on the first channel. False once the channel is of no more use. */
bool serve_first_channel(void);

/* The free part of the reply, with room for `*room` bytes. Add what is used to `reply_length`. */
void *reply_space(struct call *call, size_t *room);
/* These return false, having added nothing, if the reply is full. */
bool reply_add_data(struct call *call, const void *data, size_t length);
bool reply_add_entry(struct call *call, uint64_t ino, uint32_t type, const char *name);
bool reply_add_node(struct call *call, const struct node *node, const char *text);
/* The same, with all the bytes of the file. */
bool reply_add_file(struct call *call, const struct node *node, const char *text,
                    const void *bytes);
/* Gives `fd` away with the reply and returns 0, unless it is an error, which it returns. */
int reply_add_fd(struct call *call, int fd);

/* From now on, each new memfd is also sent to `socket`. */
void memory_report_to(int socket);

/* Each returns the reply's result. */
int64_t serve_socket_pair(struct call *call);
int64_t serve_memory(struct call *call);
int64_t serve_memory_read_only(struct call *call);
int64_t serve_lock(struct call *call);
int64_t serve_test_lock(struct call *call);

int64_t serve_stat(struct call *call);
int64_t serve_walk(struct call *call);
int64_t serve_list(struct call *call);
int64_t serve_open(struct call *call);
int64_t serve_open_many(struct call *call);
int64_t serve_stat_many(struct call *call);
int64_t serve_usage(struct call *call);

int64_t serve_may_change(struct call *call);
int64_t serve_create(struct call *call);
int64_t serve_link(struct call *call);
int64_t serve_remove(struct call *call);
int64_t serve_rename(struct call *call);
int64_t serve_setattr(struct call *call);
int64_t serve_sync(struct call *call);

/* Whether the file has none that are served. */
bool xattrs_are_absent(int fd);
int64_t serve_get_xattr(struct call *call);
int64_t serve_list_xattr(struct call *call);
int64_t serve_set_xattr(struct call *call);

int64_t serve_watch(struct call *call);
int64_t serve_unwatch(struct call *call);
int64_t serve_events(struct call *call);
