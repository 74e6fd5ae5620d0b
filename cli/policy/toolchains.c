/* The toolchains on the user's PATH. An entry is shown only if its parent is a layout known here,
 * and then only the parts that the layout lists, which leave out credentials and settings. */
#include <string.h>

#include "cli/policy/plan.h"

#define PREFIX_PARTS "bin sbin lib lib64 libexec include share"
#define MANAGER_PARTS "bin libexec lib shims versions installs version plugins completions *env.d"
#define LOCAL_PARTS                                                                                \
    "bin lib share/uv/python share/uv/tools share/pipx/venvs pipx/venvs share/mise/installs"
#define CONDA_PARTS                                                                                \
    PREFIX_PARTS " condabin conda-meta ssl etc/conda etc/profile.d etc/fonts x86_64-* "            \
                 "compiler_compat"

static const struct layout {
    const char *name;   /* of the root; NULL for any */
    const char *marker; /* something in the root that gives the layout away */
    const char *parts;
} layouts[] = {
    /* pyenv, rbenv and their kin; asdf and mise */
    {NULL, "shims", MANAGER_PARTS},
    {".local", "bin", LOCAL_PARTS},
    {NULL, "conda-meta", CONDA_PARTS},
    {NULL, "pyvenv.cfg", PREFIX_PARTS " pyvenv.cfg"},
    {NULL, "bin/rustup", "bin env registry"},
    {".cargo", "bin", "bin env registry"},
    /* Go itself, and a GOPATH */
    {NULL, "pkg/tool", "bin api lib misc pkg src go.env VERSION"},
    {"go", "bin", "bin pkg/mod"},
    {NULL, "bin/javac", PREFIX_PARTS " conf jmods jre release"},
    {NULL, "bin/mvn", "bin boot lib conf/logging"},
    {NULL, "bin/gradle", "bin lib"},
    {".volta", "bin", "bin tools"},
    {".bun", "bin", "bin"},
    {".deno", "bin", "bin"},
    {NULL, "Cellar", PREFIX_PARTS " Cellar opt etc/openssl* etc/ca-certificates"},
    /* One installation, as nvm, fnm, uv and tarballs make them */
    {NULL, "bin/node", PREFIX_PARTS},
    {NULL, "bin/python3", PREFIX_PARTS},
    {NULL, "bin/ruby", PREFIX_PARTS},
    {NULL, "bin/rustc", PREFIX_PARTS},
};

/* Shows `parts` of `root`, where it really is, with a link from the name that it was found by. */
static void show_parts(struct plan *plan, const char *root, const char *parts)
{
    const char *real = realpath(root, NULL);
    if (!real || plan_exposes_home(plan, real))
        return;
    /* ~/.local can look like any installation, but its "share" has every application's data. */
    if (strcmp(real, route_of(plan->home, ".local").end) == 0)
        parts = LOCAL_PARTS;
    if (!plan_shows(plan, real))
        plan_show(plan, real, real, parts);
    plan_add_link(plan, root, real);
}

static const struct layout *find_layout(const char *root)
{
    for (size_t i = 0; i < ARRAY_SIZE(layouts); i++) {
        const struct layout *layout = &layouts[i];
        if ((!layout->name || strcmp(basename(root), layout->name) == 0) &&
            path_exists(root, layout->marker))
            return layout;
    }
    return NULL;
}

/* A virtual environment's interpreter is a link into another installation. A guest may have written
 * that link, so it opens up only what has the shape of one. */
static void show_base_interpreter(struct plan *plan, const char *environment)
{
    const char *python = realpath(path_absolute(environment, "bin/python3"), NULL);
    if (!python || !text_after(basename(python), "python3"))
        return;
    const char *root = path_parent(path_parent(python));
    if (path_exists(root, text_format("lib/%s/os.py", basename(python))))
        show_parts(plan, root, PREFIX_PARTS);
}

static void show_entry(struct plan *plan, const char *entry)
{
    const char *name = basename(entry);
    if (strcmp(name, "bin") != 0 && strcmp(name, "shims") != 0 && strcmp(name, "condabin") != 0)
        return;
    const char *root = path_parent(entry);
    const struct place *holder = plan_holder(plan, root);
    bool in_project = holder->mount.is_project;
    if (holder->is_system || plan_exposes_home(plan, root) ||
        (!in_project && plan_shows(plan, root)))
        return;
    const struct layout *layout = find_layout(root);
    if (!layout)
        return;
    struct route route = route_of("/", root);
    if (!in_project && !plan_project_link(plan, &route, true))
        show_parts(plan, root, layout->parts);

    if (strcmp(layout->marker, "bin/rustup") == 0) {
        const char *named = getenv("RUSTUP_HOME");
        show_parts(plan, path_absolute(plan->home, named ? named : ".rustup"),
                   "toolchains update-hashes settings.toml");
    }
    if (strcmp(layout->marker, "pyvenv.cfg") == 0)
        show_base_interpreter(plan, root);
}

static int compare_lengths(const void *left, const void *right)
{
    return (int)strlen(*(const char *const *)left) - (int)strlen(*(const char *const *)right);
}

void plan_toolchains(struct plan *plan)
{
    const char *path = getenv("PATH");
    if (!path || plan->options->rootfs)
        return;
    /* Outer layouts first, so that the entries inside them need no tree of their own. */
    struct strings entries = text_split(path, ':');
    qsort(entries.items, entries.count, sizeof(*entries.items), compare_lengths);
    for (size_t i = 0; i < entries.count; i++) {
        if (entries.items[i][0] == '/')
            show_entry(plan, path_absolute("/", entries.items[i]));
    }
}
