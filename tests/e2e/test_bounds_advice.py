"""The limits on what is remembered to explain a failure; see bounds.py."""

from bounds import BoundsTest, row


class Advice(BoundsTest):
    def is_explained(self, path, afterwards=""):
        """Whether a missing file of the host's gets its advice. With many calls before the end,
        only the error output points to it."""
        program = f"""
            os.access("{self.write(path, "")}", 0)
            os.write(2, b"{path}\\n")
            {afterwards}
            [os.listdir() for _ in range(99)]
            os._exit(1)
        """
        words = [word for word in self.guest_words(program) if word != "-q"]
        return "add --read" in self.sandbox(*words).stderr

    @row("remembered to explain", "32")
    def test_paths(self):
        for count in (31, 32):
            probes = f"[os.access(f'{self.root}/no{{n}}', 0) for n in range({count})]"
            self.assertEqual(self.is_explained(self.root / "data", probes), count == 31)

    @row("remembered to explain", "317")
    def test_length(self):
        directory = self.root / ("d" * 200)
        for length in (317, 318):
            path = str(directory / "f").ljust(length, "f")
            self.assertEqual(self.is_explained(path), length == 317)

    @row("remembered to explain", "2 KiB", "4 KiB")
    def test_error_output(self):
        for size in (1900, 4100):
            noise = f"[os.write(2, b'x' * 100) for _ in range({size // 100})]"
            self.assertEqual(self.is_explained(self.root / "data", noise), size == 1900)
