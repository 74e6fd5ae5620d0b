/* `stockade pause`, `resume`, `stop` and `rm`. */
#include "cli/named/named.h"
#include "cli/store/state.h"

static int ask_simply(const char *type, const char *const *words)
{
    const char *name = named_operands(type, words, 1, 1, NULL, NULL).items[0];
    AUTO(wire_message)
    UNUSED struct wire_message reply =
        remote_ask(named_connect(name), remote_request(type), NULL, 0, REMOTE_PATIENCE_MS);
    return 0;
}

int command_pause(const char *const *words)
{
    return ask_simply("pause", words);
}

int command_resume(const char *const *words)
{
    return ask_simply("resume", words);
}

/* A wrong name among them stops the command before it does anything. */
static void require_all(const struct strings *names)
{
    for (size_t i = 0; i < names->count; i++)
        state_require(names->items[i]);
}

int command_stop(const char *const *words)
{
    struct strings names = named_operands("stop", words, 1, SIZE_MAX, NULL, NULL);
    require_all(&names);
    for (size_t i = 0; i < names.count; i++)
        host_close(named_seize(names.items[i], false, &(bool){false}));
    return 0;
}

int command_rm(const char *const *words)
{
    bool is_forced = false;
    struct strings names = named_operands("rm", words, 1, SIZE_MAX, "--force", &is_forced);
    if (!is_forced)
        require_all(&names);
    for (size_t i = 0; i < names.count; i++) {
        AUTO(fd) int lock = named_seize(names.items[i], true, &(bool){false});
        if (lock >= 0)
            state_remove(names.items[i]);
    }
    return 0;
}
