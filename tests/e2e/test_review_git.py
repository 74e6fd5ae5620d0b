"""`stockade diff` and `stockade apply`, on commits."""

import json

from reviewing import ReviewTest

COMMIT = "echo {0} >>{0}; git add {0}; git commit -qm {0}\n".format
STATE = "git status --short --branch; git log --format=%s; git fsck --no-dangling --strict"


class Commits(ReviewTest):
    def setUp(self):
        super().setUp()
        self.host("mkdir d; echo 1 | tee file d/other")
        self.commit_all()

    def assert_refused(self, status, message):
        before = self.host(f"{STATE}; ls")
        result = self.cli("apply", "box")
        self.assertEqual(result.returncode, status, result.stderr)
        self.assertIn(message, result.stderr)
        self.assertEqual(self.host(f"{STATE}; ls"), before)

    def test_looking_changes_nothing(self):
        self.leave("git status; git gc -q; git checkout -q main")
        self.assertEqual(self.diff(), [])

    def test_commits_branches_and_tags_come_again_and_again(self):
        self.boot()
        self.inside("git mv d e;" + COMMIT("a") + "git tag -am one v1; echo dirty >>file")
        self.host("echo staged >mine; git add mine; git status")
        self.assertRegex(self.diff()[-1], r"^\.git: 1 new commit; main \w+ -> \w+; refs/tags/v1")
        self.apply()
        self.assertEqual(
            self.host(f"{STATE}; git describe"), "## main\n M file\nA  mine\na\nfirst\nv1\n"
        )

        self.inside(
            "git commit -q --amend -m redone; git checkout -qb topic/x;" + COMMIT("b") + "git gc -q"
        )
        git = json.loads(self.ok("diff", "--json", "box"))["git"]
        names = ["refs/heads/main", "refs/heads/topic/x", "HEAD"]
        self.assertEqual((git["new_commits"], [ref["name"] for ref in git["refs"]]), (2, names))
        self.assertIn("[drops commits]", self.apply())
        self.assertEqual(self.host(STATE), "## topic/x\n M file\nA  mine\nb\nredone\nfirst\n")
        self.host(COMMIT("later"))
        self.assertEqual(self.diff(), [])

    def test_a_branch_that_moved_on_both_sides_is_a_conflict(self):
        self.host("git pack-refs --all")
        self.leave(COMMIT("guest"))
        self.host(COMMIT("host"))
        self.assert_refused(1, "refs/heads/main has changed on the host")
        self.host("git pack-refs --all")
        self.assert_refused(1, "refs/heads/main has changed on the host")
        self.apply("guest")
        self.assertEqual(self.host(STATE), "## main\n?? guest\nhost\nfirst\n")

    def test_hooks_and_configuration_never_come(self):
        self.host("git config core.hooksPath tools/hooks; git config include.path ../shared")
        config = (self.project / ".git/config").read_text()
        script = """
            mkdir -p .git/hooks tools/hooks; touch .git/hooks/pre-commit tools/hooks/pre-push shared
            git config core.pager evil; echo /elsewhere >.git/objects/info/alternates; touch HEAD
            git replace HEAD HEAD~
        """
        self.leave(COMMIT("a") + script)
        self.assertIn("hooks, configuration or submodules changed", self.diff()[-1])
        self.assertRegex(
            self.apply(), r"shared was not applied(.|\n)*rest of \.git was not applied"
        )
        self.assertEqual((self.project / ".git/config").read_text(), config)
        for name in (".git/hooks", "tools/hooks", "shared", "HEAD", ".git/objects/info/alternates"):
            self.assertFalse((self.project / name).exists(), name)
        self.assertEqual(self.host(f"{STATE}; git replace -l"), "## main\na\nfirst\n")

    def test_a_forged_object_is_refused(self):
        script = """
            path() { echo .git/objects/${1:0:2}/${1:2}; }
            forged=$(echo forged | git hash-object -w --stdin)
            cp -f $(path $forged) $(path $(git rev-parse HEAD:a))
        """
        self.leave(COMMIT("a") + script)
        self.assertIn("cannot be applied", self.diff()[-1])
        self.assert_refused(125, "mismatch")

    def test_a_commit_that_has_a_git_directory_is_refused(self):
        self.leave("""
            tree=$(printf '040000 tree %s\\t.Git\\n' $(git rev-parse HEAD:d) | git mktree)
            git update-ref HEAD $(git commit-tree -p HEAD -m evil $tree)
        """)
        self.assert_refused(125, 'a file named ".Git"')

    def test_a_damaged_head_is_refused(self):
        self.leave("touch a; echo 'ref: ../../evil' >.git/HEAD")
        self.assert_refused(125, "HEAD is not")
        self.ok("apply", "--no-commits", "box")
        self.assertEqual(self.host(STATE), "## main\n?? a\nfirst\n")

    def test_git_at_work_on_the_host_is_left_alone(self):
        self.leave(COMMIT("a"))
        self.write(".git/index.lock", "")
        self.assert_refused(125, "index.lock")

    def test_a_shallow_clone_and_a_repository_without_commits(self):
        self.host(COMMIT("a") + "git clone -q --depth 1 file://$PWD ../shallow; git init -q ../new")
        for name, log in (("shallow", "c\nb\na\n"), ("new", "c\nb\n")):
            self.project = self.root / name
            self.leave(COMMIT("b") + COMMIT("c"))
            self.assertRegex(self.apply(), r"; 2 new commits; \S+ \S+ -> \w+\n\Z")
            self.assertEqual(self.host("git status --short; git log --format=%s"), log)
            self.ok("rm", "box")

    def test_a_linked_worktree(self):
        self.host("git worktree add -q ../linked")
        main, self.project = self.project, self.root / "linked"
        self.boot()
        self.inside(COMMIT("a") + "git config core.pager evil")
        self.assertEqual(self.host(STATE), "## linked\nfirst\n")
        self.apply()
        self.assertEqual(self.host(STATE), "## linked\na\nfirst\n")
        self.assertEqual(self.host(STATE, cwd=main), "## main\nfirst\n")
        self.assertNotIn("evil", (main / ".git/config").read_text())
