/* Programs meet refusals all the time and do well without what they asked for. So a clue counts
 * only if the command's error output speaks of it, or if it is nothing that programs try unasked
 * and the process that met it failed of itself. */
#include "cli/audit/advice.h"

#include <ctype.h>
#include <stdio.h>

#include "abi/syscall_table.h"
#include "cli/audit/wording.h"
#include "cli/command.h"
#include "cli/masks.h"

#define CLUES_MAX 512

/* How likely it is that a clue is the cause. */
enum weight {
    WEIGHT_NONE,
    WEIGHT_PLAUSIBLE,
    WEIGHT_MENTIONED,
};

static struct clue *clues;
static size_t clue_count;

void advice_take(const struct record *record)
{
    if (!clues)
        clues = calloc(CLUES_MAX, sizeof(*clues));
    if (!clues || clue_count == CLUES_MAX)
        return;
    struct clue *clue = &clues[clue_count++];
    clue->event = record->event;
    for (size_t i = 0; i < TRAIL_TEXTS; i++)
        IGNORE(snprintf(clue->texts[i], sizeof(clue->texts[i]), "%s", record->texts[i]));
}

static bool is_name_part(char letter)
{
    return isalnum((unsigned char)letter) || (letter && strchr("/_-.", letter));
}

/* Whether `name` stands by itself in `words`, with `sequel` after it. */
static bool mentions(const char *words, const char *name, const char *sequel)
{
    size_t length = strlen(name);
    for (const char *at = words; length && (at = strstr(at, name)); at++) {
        const char *after = at + length;
        if ((at == words || !is_name_part(at[-1])) && text_after(after, sequel) &&
            !is_name_part(after[*after == '.']))
            return true;
    }
    return false;
}

static bool mentions_path(const char *words, const struct clue *clue)
{
    static const char *const sequels[] = {": not found", ": command not found",
                                          ": cannot open shared object"};
    for (size_t i = 0; i < ARRAY_SIZE(sequels); i++) {
        if (mentions(words, basename(clue->texts[0]), sequels[i]))
            return true;
    }
    return mentions(words, clue->texts[0], "") || mentions(words, clue->texts[1], "");
}

/* Where programs keep settings and caches, and look for ones that they do not need. */
static bool is_probed_place(const char *path)
{
    static const char *const places[] = {"/etc",   "/var", "/run",  "/usr",  "/lib",
                                         "/lib64", "/bin", "/sbin", "/boot", "/opt",
                                         "/snap",  "/nix", "/proc", "/sys"};
    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        if (path_within(path, places[i]) && !path_within(path, "/var/tmp"))
            return true;
    }
    for (const char *dot = path; (dot = strstr(dot, "/.")); dot++) {
        if (!text_after(dot, "/../") && !text_after(dot, "/./"))
            return true;
    }
    return strstr(path, "/__pycache__");
}

/* As along PATH, or upwards for a project's settings. */
static bool is_part_of_search(const struct clue *clue)
{
    for (const struct clue *other = clues; other < clues + clue_count; other++) {
        if (other->event.kind == TRAIL_MISSING && strcmp(other->texts[0], clue->texts[0]) != 0 &&
            strcmp(basename(other->texts[0]), basename(clue->texts[0])) == 0)
            return true;
    }
    return false;
}

static bool is_question(int32_t call)
{
    return call != LINUX_SYS_open && call != LINUX_SYS_openat && call != LINUX_SYS_openat2 &&
           call != LINUX_SYS_chdir && call != LINUX_SYS_execve;
}

static enum weight weigh_path(const struct clue *clue, const char *words)
{
    if (mentions_path(words, clue))
        return WEIGHT_MENTIONED;
    const struct trail_event *event = &clue->event;
    if ((event->flags & TRAIL_SURVIVED) || event->kind == TRAIL_FORBIDDEN)
        return WEIGHT_NONE;
    if (event->kind == TRAIL_READ_ONLY && strstr(words, "ead-only file system"))
        return WEIGHT_PLAUSIBLE;
    if (is_probed_place(clue->texts[0]))
        return WEIGHT_NONE;
    bool is_probe = event->kind == TRAIL_MISSING &&
                    (is_part_of_search(clue) || (is_question(event->value) &&
                                                 !(event->flags & (TRAIL_RECENT | TRAIL_CHANGES))));
    return is_probe ? WEIGHT_NONE : WEIGHT_PLAUSIBLE;
}

/* Calls that runtimes and libraries try as they start, or in place of older ones. */
static bool is_probed_call(int32_t call)
{
    return call == LINUX_SYS_mbind || call == LINUX_SYS_set_mempolicy ||
           call == LINUX_SYS_get_mempolicy || call == LINUX_SYS_pkey_alloc ||
           call == LINUX_SYS_name_to_handle_at || call == LINUX_SYS_keyctl ||
           call == LINUX_SYS_userfaultfd || call == LINUX_SYS_io_uring_setup ||
           call >= LINUX_SYS_landlock_create_ruleset;
}

static enum weight weigh_call(const struct clue *clue, const char *words)
{
    const struct trail_event *event = &clue->event;
    const char *name = syscall_name(event->value);
    if (name && mentions(words, name, ""))
        return WEIGHT_MENTIONED;
    if (event->flags & TRAIL_SURVIVED)
        return WEIGHT_NONE;
    if (strstr(words, "unction not implemented") || strstr(words, "ENOSYS"))
        return WEIGHT_PLAUSIBLE;
    bool gave_up = (event->flags & TRAIL_RECENT) && !*words;
    return !is_probed_call(event->value) || gave_up ? WEIGHT_PLAUSIBLE : WEIGHT_NONE;
}

static bool host_listens_on(int32_t port)
{
    static const char *const tables[] = {"/proc/net/tcp", "/proc/net/tcp6"};
    char wanted[sizeof(":FFFFFFFF ")];
    IGNORE(snprintf(wanted, sizeof(wanted), ":%04X ", (unsigned)port));
    bool found = false;
    for (size_t i = 0; i < ARRAY_SIZE(tables) && !found; i++) {
        char *table = text_read_file(tables[i]);
        /* A listener's own address is followed by one with the port 0, and then by its state. */
        for (const char *at = table; at && !found && (at = strstr(at, wanted)); at++)
            found = text_after(at + strlen(wanted) + strspn(at + strlen(wanted), "0"), ":0000 0A ");
        free(table);
    }
    return found;
}

static enum weight weigh_network(const struct clue *clue, const char *words)
{
    const char *name = clue->texts[0];
    if (clue->event.kind == TRAIL_NO_LISTENER && !host_listens_on(clue->event.value))
        return WEIGHT_NONE;
    if (mentions(words, *name ? name : clue->texts[1], ""))
        return WEIGHT_MENTIONED;
    /* Programs connect a UDP socket to learn their own address, and ask for the names of others. */
    bool is_probe = strcmp(clue->texts[2], "udp") == 0 || strstr(name, ".arpa");
    if (is_probe && !strstr(words, "etwork is unreachable"))
        return WEIGHT_NONE;
    return clue->event.flags & TRAIL_SURVIVED ? WEIGHT_NONE : WEIGHT_PLAUSIBLE;
}

static enum weight weigh(const struct clue *clue, const char *words)
{
    switch (clue->event.kind) {
    case TRAIL_MISSING:
    case TRAIL_READ_ONLY:
    case TRAIL_FORBIDDEN:
        return weigh_path(clue, words);
    case TRAIL_NO_NETWORK:
    case TRAIL_NO_LISTENER:
        return weigh_network(clue, words);
    case TRAIL_UNSUPPORTED:
        return weigh_call(clue, words);
    case TRAIL_LIMIT:
        return WEIGHT_MENTIONED;
    default:
        return WEIGHT_NONE;
    }
}

static void add_line(struct advice *advice, struct buffer *line)
{
    if (!line->length || line->failed)
        return;
    masks_apply(line->data, line->length, false);
    for (size_t i = 0; i < ADVICE_LINES && strcmp(advice->lines[i], line->data) != 0; i++) {
        if (!advice->lines[i][0] && line->length < sizeof(advice->lines[i])) {
            memcpy(advice->lines[i], line->data, line->length + 1);
            return;
        }
    }
}

void advice_conclude(const struct record *last_words, struct advice *advice)
{
    uint32_t command = last_words->event.command;
    *advice = (struct advice){0};
    for (enum weight weight = WEIGHT_MENTIONED; weight && !advice->lines[0][0]; weight--) {
        for (size_t i = clue_count; i-- > 0 && !advice->lines[ADVICE_LINES - 1][0];) {
            AUTO(buffer) struct buffer line = {0};
            if (clues[i].event.command == command &&
                weigh(&clues[i], last_words->texts[0]) == weight)
                wording_explain(&clues[i], &line);
            add_line(advice, &line);
        }
    }
    size_t kept = 0; /* Another command may be failing at the same moment. */
    for (size_t i = 0; i < clue_count; i++) {
        if (clues[i].event.command != command && command_find(clues[i].event.command))
            clues[kept++] = clues[i];
    }
    clue_count = kept;
    if (!kept)
        free(TAKE(clues));
}
