"""The limits on the size of the audit log; see bounds.py."""

import json

from bounds import GIB, MIB, PATIENCE, BoundsTest, row


class Audit(BoundsTest):
    def setUp(self):
        super().setUp()
        self.log = self.root / "audit"

    @row("each allowance's total", "128 MiB")
    def test_allowance(self):
        # A control character takes six bytes in the log. This stays below the rate for 80 s.
        program = r"""
            for _ in range(1200):
                status(os.posix_spawn("/bin/true", ["true", "\1" * 20_000], {}))
                time.sleep(0.06)
        """
        self.guest(program, "--audit", self.log)
        self.assertIn(self.log.stat().st_size // MIB, (128, 129))
        with self.log.open() as lines:
            drops = [json.loads(line) for line in lines if '"dropped"' in line]
        self.assertEqual({drop["topic"] for drop in drops}, {"commands"})

    @row("the audit log of one sandbox", "1 GiB")
    def test_log(self):
        # The gofer's records of changes are never dropped.
        program = rf"""
            os.chdir("{self.project}")
            for _ in range(15):
                os.mkdir("\1" * 255)
                os.chdir("\1" * 255)
            for _ in range(40_000):
                os.mkdir("d")
                os.rmdir("d")
        """
        words = self.guest_words(program, "--write", ".", "--audit", self.log)
        self.assert_fails(self.sandbox(*words, timeout=PATIENCE), "limit of 1 GiB")
        self.assertLess(self.log.stat().st_size, GIB + 16 * MIB)
