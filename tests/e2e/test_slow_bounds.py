"""The limits that take tens of thousands of calls to reach; see test_bounds.py."""

import test_bounds
from test_bounds import up_to

CALLS = (
    ("System V queues", "32,000", "call(68, 0, 0o600)", up_to(32_000), "ENOSPC"),
    ("System V queues", "32,000", "call(64, 0, 1, 0o600)", up_to(32_000), "ENOSPC"),
)
# Those that the sandbox has used some of already, so that the refusal comes a little sooner.
SHARED = (
    ("mounts", 4096, "os.mkdir(f'm{n}'); call(165, b'', b'm%d' % n, b'tmpfs', 0, 0)", "ENOSPC"),
    ("mappings in one", 65_500, "call(9, (1 << 44) + n * 8192, 4096, 0, 0x32, -1, 0)", "ENOMEM"),
)


class SlowBounds(test_bounds.Bounds):
    def test_calls(self):
        self.assert_calls_are_refused(CALLS)

    def test_calls_that_share_their_limit(self):
        for words, limit, step, error in SHARED:
            with self.subTest(words):
                count, name = self.attempt(step, up_to(limit)).split()
                self.assertEqual(name, error)
                self.assertGreater(int(count), limit - 200)
                self.assert_documented(words, f"{limit:,}")
