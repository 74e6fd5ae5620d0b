/* Where the state directory is, its version, and the sandboxes in it. */
#include "cli/store/state.h"

#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/host.h"
#include "cli/options.h"
#include "cli/store/files.h"
#include "cli/store/pool.h"

#define FORMAT_LINK "format"
#define FORMAT "stockade-1"
/* Outlasts another process's look at whether the lock is held. */
#define LOCK_PATIENCE_MS 100

static const char *absolute_variable(const char *name)
{
    const char *value = getenv(name);
    return value && value[0] == '/' ? value : NULL;
}

struct strings state_paths(void)
{
    struct strings paths = {0};
    const char *given = getenv("STOCKADE_HOME");
    if (given && *given)
        strings_add(&paths, path_absolute("/", path_from_here(given)));
    if (absolute_variable("XDG_STATE_HOME"))
        strings_add_once(&paths, path_absolute(absolute_variable("XDG_STATE_HOME"), "stockade"));
    if (absolute_variable("HOME"))
        strings_add_once(&paths, path_absolute(absolute_variable("HOME"), ".local/state/stockade"));
    return paths;
}

const char *state_path(void)
{
    static struct strings paths;
    if (paths.count == 0)
        paths = state_paths();
    return paths.count > 0 ? paths.items[0] : NULL;
}

static void check_format(const char *path)
{
    char format[64] = "";
    if (readlink(path_in(path, FORMAT_LINK), format, sizeof(format) - 1) < 0)
        FAIL("cannot read \"%s/" FORMAT_LINK "\": %s; set STOCKADE_HOME to a directory of its own",
             path, error_text(errno));
    if (strcmp(format, FORMAT) != 0)
        FAIL("cannot use \"%s\": its format is \"%s\", and this version knows \"" FORMAT
             "\"; upgrade Stockade, or set STOCKADE_HOME to another directory",
             path, format);
}

const char *state_open(void)
{
    static bool is_open;
    const char *path = state_path();
    if (is_open)
        return path;
    if (!path)
        FAIL("there is nowhere to keep sandboxes, because HOME is not set; set STOCKADE_HOME");

    struct stat status = {0};
    int err = files_make_directory(path);
    if (err == 0 && stat(path, &status) < 0)
        err = -errno;
    if (err == 0 && (status.st_uid != geteuid() || (status.st_mode & S_IWOTH)))
        FAIL("cannot use \"%s\": another user owns it, or anyone may change it; set STOCKADE_HOME "
             "to a directory of your own",
             path);
    if (err == 0 && symlink(FORMAT, path_in(path, FORMAT_LINK)) < 0 && errno != EEXIST)
        err = -errno;
    if (err == 0) {
        check_format(path);
        err = files_make_directory(path_in(path, STATE_TRASH));
    }
    if (err < 0)
        FAIL("cannot use \"%s\": %s; set STOCKADE_HOME to a directory that you may write", path,
             error_text(err));
    is_open = true;
    return path;
}

/* Only looking makes no state directory. */
static const char *sandboxes_path(void)
{
    const char *path = state_path();
    return path_in(path && access(path, F_OK) < 0 ? path : state_open(), STATE_SANDBOXES);
}

const char *state_sandbox_path(const char *name)
{
    if (!is_stored_name(name))
        FAIL("\"%s\" cannot be the name of a sandbox; use " STORED_NAME_FORM, name);
    return path_in(sandboxes_path(), name);
}

bool state_exists(const char *name)
{
    return access(state_sandbox_path(name), F_OK) == 0;
}

void state_require(const char *name)
{
    if (!state_exists(name))
        FAIL("there is no sandbox \"%s\"; `stockade ls` lists them", name);
}

struct strings state_list(void)
{
    struct strings files;
    struct strings names = {0};
    int err = files_list(sandboxes_path(), &files);
    if (err < 0)
        FAIL("cannot list \"%s\": %s", sandboxes_path(), error_text(err));
    for (size_t i = 0; i < files.count; i++) {
        if (is_stored_name(files.items[i]))
            strings_add(&names, files.items[i]);
    }
    return names;
}

int state_create(const char *name, const char *settings, const char *from, const char *from_tag)
{
    if (state_exists(name))
        return -EEXIST;
    struct generation source;
    AUTO(fd) UNUSED int pin = from ? volume_pin_source(from, from_tag, &source) : -1;
    return volume_create(state_sandbox_path(name), from ? &source : NULL, settings);
}

int state_lock(const char *name)
{
    const char *path = path_in(state_sandbox_path(name), VOLUME_LOCK);
    AUTO(fd) int lock = files_lock(path, LOCK_EX, LOCK_PATIENCE_MS);
    if (lock < 0)
        return lock;
    struct stat held;
    struct stat named;
    if (fstat(lock, &held) < 0 || stat(path, &named) < 0 || held.st_ino != named.st_ino)
        return -ENOENT;
    return fd_take(&lock);
}

bool state_is_locked(const char *name)
{
    return files_is_locked(path_in(state_sandbox_path(name), VOLUME_LOCK));
}

void state_remove(const char *name)
{
    struct volume volume = volume_of_sandbox(name);
    volume_remove(&volume);
}

int state_write(const char *name, const char *file, const char *text)
{
    const char *old = state_read(name, file);
    if (old && strcmp(old, text) == 0)
        return 0;
    return files_replace_text(path_in(state_sandbox_path(name), file), text);
}

char *state_read(const char *name, const char *file)
{
    return text_read_file(path_in(state_sandbox_path(name), file));
}
