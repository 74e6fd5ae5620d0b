/* The table of files that the host executes. */
#include "cli/review/host_runs.h"

#include <ctype.h>
#include <string.h>

const struct host_run host_runs[] = {
    {IN_GIT_DIRECTORY, "hooks", "git"},
    {IN_GIT_DIRECTORY, "config", "git"},
    {IN_GIT_DIRECTORY, "config.worktree", "git"},
    /* A lock file is what git on the host renames to the name without it. */
    {IN_GIT_DIRECTORY, "config.lock", "git"},
    {IN_GIT_DIRECTORY, "config.worktree.lock", "git"},
    /* These send git to other directories. */
    {IN_GIT_DIRECTORY, "commondir", "git"},
    {IN_GIT_DIRECTORY, "gitdir", "git"},
    {IN_GIT_DIRECTORY, "objects/info/alternates", "git"},
    /* These hold more git directories. */
    {IN_GIT_DIRECTORY, "modules", "git"},
    {IN_GIT_DIRECTORY, "worktrees", "git"},

    {IN_WORK_TREE, ".gitmodules", "git"},
    {IN_WORK_TREE, ".lfsconfig", "git"},
    {IN_WORK_TREE, ".githooks", "git hooks"},
    {IN_WORK_TREE, ".husky", "git hooks"},
    {IN_WORK_TREE, ".pre-commit-config.yaml", "git hooks"},
    {IN_WORK_TREE, "lefthook.yml", "git hooks"},
    {IN_WORK_TREE, ".lefthook.yml", "git hooks"},
    {IN_WORK_TREE, "lefthook-local.yml", "git hooks"},
    {IN_WORK_TREE, ".hg/hgrc", "Mercurial"},
    {IN_WORK_TREE, ".jj/repo/config.toml", "Jujutsu"},
    {IN_WORK_TREE, ".envrc", "direnv"},
    {IN_WORK_TREE, ".direnv", "direnv"},
    {IN_WORK_TREE, "mise.toml", "mise"},
    {IN_WORK_TREE, ".mise.toml", "mise"},
    {IN_WORK_TREE, "mise.local.toml", "mise"},
    {IN_WORK_TREE, ".bashrc", "a shell"},
    {IN_WORK_TREE, ".bash_profile", "a shell"},
    {IN_WORK_TREE, ".profile", "a shell"},
    {IN_WORK_TREE, ".zshrc", "a shell"},
    {IN_WORK_TREE, ".zshenv", "a shell"},
    {IN_WORK_TREE, ".gdbinit", "a debugger"},
    {IN_WORK_TREE, ".lldbinit", "a debugger"},
    {IN_WORK_TREE, ".vscode", "an editor"},
    {IN_WORK_TREE, ".devcontainer", "an editor"},
    {IN_WORK_TREE, ".devcontainer.json", "an editor"},
    {IN_WORK_TREE, ".idea", "an editor"},
    {IN_WORK_TREE, ".zed", "an editor"},
    {IN_WORK_TREE, ".helix", "an editor"},
    {IN_WORK_TREE, ".exrc", "an editor"},
    {IN_WORK_TREE, ".vimrc", "an editor"},
    {IN_WORK_TREE, ".nvimrc", "an editor"},
    {IN_WORK_TREE, ".nvim.lua", "an editor"},
    {IN_WORK_TREE, ".dir-locals.el", "an editor"},
    {IN_WORK_TREE, ".mcp.json", "an agent tool"},
    {IN_WORK_TREE, ".claude", "an agent tool"},
    {IN_WORK_TREE, ".codex", "an agent tool"},
    {IN_WORK_TREE, ".cursor", "an agent tool"},
    {IN_WORK_TREE, ".gemini", "an agent tool"},
    {IN_WORK_TREE, ".aider.conf.yml", "an agent tool"},
    {IN_WORK_TREE, "opencode.json", "an agent tool"},

    /* Git takes any directory with this file, "objects" and "refs" for a repository. */
    {IN_BUILD, "HEAD", "git"},
    {IN_BUILD, ".github/workflows", "CI"},
    {IN_BUILD, ".gitlab-ci.yml", "CI"},
    {IN_BUILD, "Makefile", "make"},
    {IN_BUILD, "GNUmakefile", "make"},
    {IN_BUILD, "justfile", "just"},
    {IN_BUILD, "package.json", "npm"},
    {IN_BUILD, ".npmrc", "npm"},
    {IN_BUILD, ".yarnrc.yml", "yarn"},
    {IN_BUILD, "setup.py", "pip"},
    {IN_BUILD, "conftest.py", "pytest"},
    {IN_BUILD, "sitecustomize.py", "Python"},
    {IN_BUILD, "build.rs", "cargo"},
    {IN_BUILD, ".cargo/config.toml", "cargo"},
};
const size_t host_run_count = ARRAY_SIZE(host_runs);

const char *host_runner_of(const char *path)
{
    for (const char *rest = path; *rest; rest += *rest == '/') {
        for (size_t i = 0; i < host_run_count; i++) {
            const struct host_run *run = &host_runs[i];
            size_t length = strlen(run->path);
            if (run->place != IN_GIT_DIRECTORY && strncasecmp(rest, run->path, length) == 0 &&
                (rest[length] == '\0' || rest[length] == '/'))
                return run->runner;
        }
        rest += strcspn(rest, "/");
    }
    return NULL;
}

/* Passes the zero-width characters that Apple's filesystems and case folding leave out of names. */
static const char *skip_ignorable(const char *text)
{
    for (;; text += 3) {
        const unsigned char *bytes = (const unsigned char *)text;
        if ((bytes[0] & 0xf0) != 0xe0 || !bytes[1] || !bytes[2])
            return text;
        unsigned code = (bytes[0] & 0x0fU) << 12 | (bytes[1] & 0x3fU) << 6 | (bytes[2] & 0x3fU);
        if (!(code >= 0x200b && code <= 0x200f) && !(code >= 0x202a && code <= 0x202e) &&
            !(code >= 0x2060 && code <= 0x206f) && code != 0xfeff)
            return text;
    }
}

static bool is_spelling_of(const char *name, const char *word)
{
    for (name = skip_ignorable(name); *word; name = skip_ignorable(name + 1)) {
        if (tolower((unsigned char)*name) != *word++)
            return false;
    }
    /* Windows' filesystems drop final dots and spaces, and end a name at these. */
    name += strspn(name, ". ");
    return *name == '\0' || *name == ':' || *name == '\\';
}

bool is_git_name(const char *name)
{
    return is_spelling_of(name, ".git") || is_spelling_of(name, "git~1");
}
