"""Reads what --audit and --report write."""

import json
import unicodedata


def records(path):
    """Each line must be valid UTF-8 and JSON, with nothing that a terminal would obey."""
    text = path.read_bytes().decode()
    controls = {letter for letter in set(text) if unicodedata.category(letter) == "Cc"} - {"\n"}
    assert not controls, controls
    return [json.loads(line) for line in text.split("\n")[:-1]]


def having(items, **keys):
    return [item for item in items if keys.items() <= item.items()]


class Audited:
    """For a SandboxTest."""

    def audit(self, *arguments, status=0, **overrides):
        """Runs a command, and returns its records."""
        log = self.root / "audit.jsonl"
        log.unlink(missing_ok=True)
        self.result = self.sandbox("--audit", log, *arguments, **overrides)
        self.assertEqual(self.result.returncode, status, self.result.stderr)
        return records(log)

    def report(self, *arguments, **overrides):
        """Runs a command, and returns its report."""
        path = self.root / "report.json"
        self.result = self.sandbox("--report", path, *arguments, **overrides)
        (report,) = records(path)
        self.assertEqual(report["status"], self.result.returncode)
        return report

    def assert_has(self, items, **keys):
        found = having(items, **keys)
        self.assertTrue(found, f"no {keys} in {json.dumps(items, indent=1)[:6000]}")
        return found[0]
