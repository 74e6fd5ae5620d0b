"""The limits on the audit log and the report that are quick to reach; see bounds.py."""

import time

from audit_log import Audited
from bounds import KIB, MIB, BoundsTest, guest_caps, row, sanitized_too

# A control character takes six bytes in the log, so these records would take 84 MiB.
FLOOD = r"""
    for _ in range(14):
        os.mkdir("\1" * 250)
        os.chdir("\1" * 250)
    for _ in range(4000):
        os.close(os.open("f", os.O_CREAT | os.O_WRONLY))
"""


class Audit(Audited, BoundsTest):
    @row("a path, or all arguments", "24 KiB")
    def test_arguments(self):
        room = 24 * KIB - len("true\0\0")
        for size in (room, room + 2):
            record = self.assert_has(self.audit(*guest_caps(), "true", "x" * size), event="exec")
            self.assertEqual(record.get("truncated", False), size > room)
            self.assertIn(len(record["argv"][1]), (room, room + 1))

    @row("each allowance's rate", "16 MiB", "2 MiB")
    def test_rate(self):
        log, start = self.root / "audit", time.monotonic()
        self.guest(FLOOD, "--audit", log)
        most = 16 * MIB + 2 * MIB * (time.monotonic() - start) + 64 * KIB
        self.assertTrue(16 * MIB <= log.stat().st_size <= most, (log.stat().st_size, most))

    @sanitized_too
    @row("each list of a report", "10,000", "4 MiB")
    def test_lists(self):
        for length, kept in ((16, 10_000), (2 * KIB, 4 * MIB // (2 * KIB))):
            program = f"""
                path = "/tmp" + ("/" + "d" * 199) * {length // 200}
                os.makedirs(path, exist_ok=True)
                for n in range({kept + 50}):
                    os.mknod(f"{{path}}/{{n}}".ljust({length}, "f"))
            """
            report = self.report(*self.guest_words(program))
            count, directories = len(report["files_changed"]), length // 200
            self.assertIn(count - kept, range(directories + 1))
            self.assertEqual(count + report["omitted_events"], directories + kept + 50)
