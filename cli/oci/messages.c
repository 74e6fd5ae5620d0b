/* The log in runc's formats, and its exit status for a failure. */
#include "cli/oci/messages.h"

#include <fcntl.h>
#include <json-c/json.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/host.h"
#include "cli/oci/files.h"
#include "cli/oci/runtime.h"

static int log_fd = -1, parent_channel = -1;
static bool log_is_json, has_logged_error;
static int failure_status = OCI_EXIT_FAILED;

static void write_log_entry(bool is_error, const char *text)
{
    const char *level = is_error ? "error" : "warning";
    AUTO(buffer) struct buffer entry = {0};
    if (log_is_json) {
        struct json_object *object = json_new_object();
        json_put_text(object, "level", level);
        json_put_text(object, "msg", text);
        json_put_text(object, "time", time_text());
        buffer_printf(&entry, "%s\n", json_line(object));
        json_object_put(object);
    } else {
        buffer_printf(&entry, "time=\"%s\" level=%s msg=\"", time_text(), level);
        buffer_append_escaped(&entry, text, strlen(text));
        buffer_puts(&entry, "\"\n");
    }
    IGNORE(write(log_fd, entry.data, entry.length));
}

static void take_message(bool is_error, const char *text)
{
    has_logged_error |= is_error;
    if (is_error && parent_channel >= 0) {
        const char *message = text_format("%c%s", MESSAGE_ERROR, text);
        if (host_send(parent_channel, message, strlen(message), NULL, 0, false) > 0)
            return;
    }
    if (log_fd >= 0)
        write_log_entry(is_error, text);
    log_error("%s", text);
}

/* Registered first, so it runs after the handlers that clean up. */
static void replace_status(int status, UNUSED void *unused)
{
    if (status == EXIT_STOCKADE_FAILED && has_logged_error)
        _exit(failure_status);
}

void messages_start(void)
{
    on_exit(replace_status, NULL);
    log_set_sink(take_message);
}

void messages_open_log(const char *path, const char *format)
{
    tzset(); /* Or libc would read the image's zone file at the first message. */
    log_is_json = format && strcmp(format, "json") == 0;
    if (format && !log_is_json && strcmp(format, "text") != 0)
        FAIL("--log-format takes text or json, not \"%s\"", format);
    if (!path || !*path)
        return;
    /* Out of reach of --preserve-fds. */
    AUTO(fd) int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    if (fd < 0 || (log_fd = fcntl(fd, F_DUPFD_CLOEXEC, GUEST_FDS_MAX)) < 0)
        FAIL("cannot open the log \"%s\": %s", path, error_text(errno));
}

void messages_set_failure_status(int status)
{
    failure_status = status;
}

void messages_send_errors_to(int channel)
{
    parent_channel = channel;
}

void messages_close_others(int first)
{
    if (first < log_fd)
        close_range((unsigned)first, (unsigned)log_fd - 1, 0);
    closefrom(MAX(first, log_fd + 1));
}
