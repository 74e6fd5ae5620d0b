"""The stub is guest code: a guest that jumps into it meets the filter and the sentry's consent."""

from harness import SandboxTest, descendants, process_state, staged, wait_until

GETPID, CLONE, MREMAP, OPENAT = 39, 56, 25, 257
CLONE_PARENT_AND_SIGCHLD = 0x8011


class Stub(SandboxTest):
    def arguments(self, *call):
        tool = staged("tests/stub_call")
        return "-q", "--read", tool.parent, tool, *call

    def assert_killed(self, *call):
        self.assertEqual(self.succeed(self.sandbox(*self.arguments(*call), input="w")), "killed\n")

    def test_a_call_outside_the_table_ends_the_process(self):
        self.assert_killed(GETPID)
        self.assert_killed(OPENAT, -100, 0)
        self.assert_killed(CLONE, 17)

    def test_a_mapping_cannot_be_copied_from_a_length_of_zero(self):
        self.assert_killed(MREMAP, 0x10000, 0, 4096)
        self.assert_killed(MREMAP, 0x10000, -1, 4096)

    def test_a_clone_without_consent_makes_no_process(self):
        def count_guests():
            # Before Linux 6.14, a program that is run from a descriptor is named by its number.
            found = descendants(sandbox.pid).items()
            guests = [pid for pid, name in found if name in ("stockade-stub", "3")]
            return sum(process_state(pid) not in ("Z", None) for pid in guests)

        sandbox = self.start(*self.arguments(CLONE, CLONE_PARENT_AND_SIGCHLD))
        sandbox.stdin.write("f")
        sandbox.stdin.flush()
        self.assertEqual(sandbox.stdout.readline(), "alive\n")
        wait_until(lambda: count_guests() == 4, "the zygote, a spare, the program and its child")

    def test_no_patch_leaves_the_guests_code_alone(self):
        result = self.sandbox("--no-patch", *self.arguments(GETPID), input="w")
        self.assertEqual(self.succeed(result), "no stub\n")
