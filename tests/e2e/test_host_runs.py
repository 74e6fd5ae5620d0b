"""The files that the host later executes, and linked git worktrees."""

from reviewing import ReviewTest


class ChangesTest(ReviewTest):
    def allowed(self, changes, *options):
        script = "".join(f"if ({change}) 2>&-; then echo '{change}'; fi\n" for change in changes)
        return self.sh(script, *options).splitlines()


class Indirection(ChangesTest):
    def test_hooks_are_protected_wherever_links_lead(self):
        self.mkdir("tools/real")
        (self.mkdir(".git") / "hooks").symlink_to("../tools/current/hooks")
        (self.project / "tools/current").symlink_to("real")
        changes = ["mkdir tools/real/hooks", "rm tools/current", "touch tools/real/other"]
        for tree in (".", "tools"):
            with self.subTest(tree):
                self.assertEqual(self.allowed(changes, "--write", tree), changes[-1:])

    def test_the_repository_that_a_git_file_names_is_protected(self):
        self.write("tree/.git", "gitdir: ../bare/worktrees/tree\n")
        self.write("bare/worktrees/tree/commondir", "../..\n")
        names = ["config", "config.lock", "hooks", "worktrees/tree/config.worktree", "packed-refs"]
        changes = ["echo >.git", *(f"echo >../bare/{name}" for name in names)]
        self.project /= "tree"
        self.assertEqual(self.allowed(changes, "--write", ".."), changes[-1:])


class RepositoryTest(ChangesTest):
    def setUp(self):
        super().setUp()
        self.write("file", "one\n")
        self.commit_all()
        self.mkdir(".git/hooks")


class Protection(RepositoryTest):
    def test_what_the_configuration_names(self):
        self.write("tools/hooks/pre-commit", "")
        self.write("tools/lint", "")
        (self.project / "tools/hooks/pre-push").symlink_to("../lint")
        self.write("shared config", '[includeIf "onbranch:a]b"] path = deep/\\\nmore ; comment\n')
        self.write(self.home / ".gitconfig", "[CORE]\r\n\thooksPath = .global-hooks\r\n")
        self.host("""
            git config core.hooksPath tools/hooks; git config include.path '../shared config'
            git config core.fsmonitor tools/monitor
        """)
        changes = [
            "echo >tools/hooks/pre-commit",
            "echo >tools/lint",
            "echo >tools/monitor",
            "mv tools moved",
            'echo >"shared config"',
            "mkdir -p deep; echo >deep/more",
            "mkdir .global-hooks",
            "echo >.git/objects/info/alternates",
            "echo >.git/commondir",
            "mkdir -p .git/modules/new",
            "echo >HEAD",
            "echo >tools/other",
            "echo >.envrc",
        ]
        self.assertEqual(self.allowed(changes, "--write", "."), changes[-2:])

    def test_nested_repositories(self):
        self.host("git init -q vendor/old; mkdir build")
        changes = [
            "echo >vendor/old/.git/config",
            "git init -q vendor/new",
            "echo gitdir: x >vendor/.git",
            "mkdir vendor/.GIT",
            "mkdir -p a/b && mv a/b c && mv c vendor/d",
            "git init -q build/dependency",
        ]
        self.assertEqual(self.allowed(changes, "--write", ".", "--write", "build"), changes[-2:])
        self.assertIn("is protected", self.sandbox("--write", ".", "mkdir", "build/.git").stderr)

    def test_the_workspace_profile_protects_other_tools_too(self):
        self.write(".vscode/settings.json", "{}")
        changes = [
            "echo >.git/hooks/pre-commit",
            "echo >.envrc",
            "echo >.vscode/tasks.json",
            "mv .vscode old",
            "mkdir .claude",
            "echo >.mcp.json",
            "echo >Makefile",
            "git add Makefile && git commit -qm second",
        ]
        self.assertEqual(self.allowed(changes, "--profile", "workspace"), changes[-2:])


class Worktrees(RepositoryTest):
    WORK = (
        "echo two >>file; git status --short; git add .; git commit -qm second; git log --format=%s"
    )

    def setUp(self):
        super().setUp()
        self.main = self.project
        self.host("git worktree add -q ../linked; git worktree add -q ../other")
        self.project = self.root / "linked"

    def test_by_default_commits_work_and_are_dropped(self):
        self.assertEqual(self.sh(self.WORK), " M file\nsecond\nfirst\n")
        self.assertEqual(self.sh(f"ls -A {self.main}"), ".git\n")
        self.assertEqual(self.host("git log --format=%s; git status --short"), "first\n")

    def test_with_write_commits_stay_and_hooks_are_protected(self):
        self.assertEqual(self.sh(self.WORK, "--write", "."), " M file\nsecond\nfirst\n")
        self.assertEqual(self.host("git log --format=%s; git status --short"), "second\nfirst\n")
        names = ["config", "hooks/pre-commit", "worktrees/other/config.worktree"]
        names += [f"worktrees/linked/{name}" for name in ("commondir", "gitdir", "config.worktree")]
        changes = ["echo >.git", *(f"echo >{self.main}/.git/{name}" for name in names)]
        self.assertEqual(self.allowed(changes, "--write", "."), [])

    def test_a_submodule_can_be_the_project(self):
        self.host("git -C ../project -c protocol.file.allow=always submodule -q add ../other sub")
        self.project = self.main / "sub"
        self.assertEqual(self.sh(self.WORK), " M file\nsecond\nfirst\n")

    def test_the_git_file_opens_up_nothing_that_does_not_point_back(self):
        secret = self.main / ".git"
        self.write("forged/gitdir", f"{self.project}/.git\n")
        self.write("forged/commondir", f"{secret}\n")
        for named in (secret, secret / "worktrees/other", "forged"):
            with self.subTest(named):
                self.write(".git", f"gitdir: {named}\n")
                result = self.sandbox("test", "-e", secret)
                self.assertEqual(result.returncode, 1)
                self.assertRegex(result.stderr, rf'\Astockade: [^\n]*"{secret}".*--cow\n\Z')
        self.assertEqual(self.sandbox("--cow", secret, "test", "-e", secret).stderr, "")
