/* Turns the URLs in a tool's configuration into rules. No message repeats a URL, since it may hold
 * a password. */
#include <string.h>

#include "cli/presets/preset.h"
#include "cli/units.h"

#define HOST_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789.-_"
#define IPV6_LETTERS "abcdef0123456789:."

/* Of "https" or "sparse+https"; 0 for what is no network scheme. */
static uint64_t default_port(const char *scheme)
{
    static const struct {
        const char *name;
        uint16_t port;
    } schemes[] = {{"https", 443}, {"http", 80}, {"ssh", 22}, {"git", 9418}};
    const char *plus = strrchr(scheme, '+');
    for (size_t i = 0; i < ARRAY_SIZE(schemes); i++) {
        if (strcasecmp(plus ? plus + 1 : scheme, schemes[i].name) == 0)
            return schemes[i].port;
    }
    return 0;
}

/* The rule for HOST[:PORT], or NULL if it is not that. */
static const char *rule_for(const char *authority, uint64_t port)
{
    size_t length = strspn(authority, HOST_LETTERS);
    if (authority[0] == '[') {
        length = 1 + strspn(authority + 1, IPV6_LETTERS);
        if (authority[length++] != ']')
            return NULL;
    }
    const char *rest = authority + length;
    if (!length || (*rest && (*rest != ':' || !parse_number(rest + 1, UINT16_MAX, &port))))
        return NULL;
    const char *host = text_format("%.*s", (int)length, authority);
    bool is_local = strcmp(host, "127.0.0.1") == 0 || strcmp(host, "[::1]") == 0;
    return text_format("%s:%u", is_local ? "localhost" : host, (unsigned)port);
}

static const char *follow_word(struct preset *preset, const char *word, const char *source)
{
    const char *mark = strstr(word, "://");
    const char *scheme = text_format("%.*s", mark ? (int)(mark - word) : 0, word);
    if (!mark && !strchr(word, '@'))
        return word;
    if (mark && mark[strlen("://")] == '/')
        return word; /* a local file */

    const char *host = mark ? mark + strlen("://") : word;
    const char *path = host + strcspn(host, "/?#");
    const char *at = memrchr(host, '@', (size_t)(path - host));
    if (at)
        host = at + 1;
    const char *authority = text_lower(text_format("%.*s", (int)(path - host), host));
    uint64_t port = default_port(scheme);
    const char *rule = port ? rule_for(authority, port) : NULL;
    /* A later "@" may end a password that has a slash in it; "/@scope" is npm's. */
    const char *late = strchr(path, '@');
    if (!rule || (late && late[-1] != '/'))
        FAIL("@%s cannot follow a URL in %s: expected http[s]://[USER:PASSWORD@]HOST[:PORT]/PATH; "
             "correct it, or give its host to --allow instead",
             preset->name, source);
    preset_add_rule(preset, rule);
    strings_add_once(&preset->sources, source);
    return text_format("%s://%s%.*s", scheme, authority, (int)strcspn(path, "?#"), path);
}

const char *preset_follow(struct preset *preset, const char *text, const char *separators,
                          const char *source)
{
    struct buffer clean = {0};
    while (*text) {
        size_t length = strcspn(text, separators);
        buffer_puts(&clean, follow_word(preset, text_format("%.*s", (int)length, text), source));
        size_t gap = strspn(text + length, separators);
        buffer_append(&clean, text + length, gap);
        text += length + gap;
    }
    return text_of(&clean);
}
