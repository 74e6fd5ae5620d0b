/* Formats and writes messages without allocating, so that it works when memory has run out. */
#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/host.h"

#define PREFIX "stockade: "
#define LINE_MAX_BYTES 1024

static bool log_quiet;
static void (*log_sink)(bool is_error, const char *text);
static char last_error[LINE_MAX_BYTES];

void log_set_quiet(bool quiet)
{
    log_quiet = quiet;
}

void log_set_sink(void (*sink)(bool is_error, const char *text))
{
    log_sink = sink;
}

/* C0 and DEL, and both bytes of a C1 control in UTF-8. */
static bool is_control(const unsigned char *text, size_t i)
{
    if (text[i] == 0xc2)
        return text[i + 1] >= 0x80 && text[i + 1] < 0xa0;
    if (text[i] >= 0x80 && text[i] < 0xa0)
        return i == 0 || text[i - 1] == 0xc2 || text[i - 1] < 0x80;
    return text[i] < ' ' || text[i] == 0x7f;
}

static void log_line(bool is_error, const char *format, va_list args)
{
    unsigned char text[LINE_MAX_BYTES];
    IGNORE(vsnprintf((char *)text, sizeof(text), format, args));
    if (log_sink) {
        void (*sink)(bool, const char *) = TAKE(log_sink);
        sink(is_error, (char *)text);
        log_sink = sink;
        return;
    }

    char line[sizeof(PREFIX) + 4 * sizeof(text)] = PREFIX;
    size_t length = strlen(PREFIX);
    for (size_t i = 0; text[i]; i++) {
        if (is_control(text, i))
            length += (size_t)snprintf(line + length, 5, "\\x%02x", text[i]);
        else
            line[length++] = (char)text[i];
    }
    line[length++] = '\n';
    host_call(SYS_write, STDERR_FILENO, line, length);
}

#define LOG_FORMATTED(is_error, format)                                                            \
    do {                                                                                           \
        va_list args;                                                                              \
        va_start(args, format);                                                                    \
        log_line(is_error, format, args);                                                          \
        va_end(args);                                                                              \
    } while (0)

const char *log_last_error(void)
{
    return last_error;
}

void log_error(const char *format, ...)
{
    va_list kept;
    va_start(kept, format);
    IGNORE(vsnprintf(last_error, sizeof(last_error), format, kept));
    va_end(kept);
    LOG_FORMATTED(true, format);
}

void log_notice(const char *format, ...)
{
    if (!log_quiet)
        LOG_FORMATTED(false, format);
}

void log_fatal(const char *format, ...)
{
    LOG_FORMATTED(true, format);
    _exit(EXIT_STOCKADE_FAILED);
}

const char *error_text(int64_t error)
{
    const char *text = strerrordesc_np((int)(error < 0 ? -error : error));
    return text ? text : "Unknown error";
}
