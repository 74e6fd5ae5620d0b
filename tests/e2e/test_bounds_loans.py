"""The limits on what a stub answers by itself; see bounds.py and tests/tools/borrower.c."""

from bounds import KIB, BoundsTest, guest_caps, row
from harness import staged


class Loans(BoundsTest):
    def most_held(self, least, *words, **overrides):
        tool = staged("tests/borrower")
        result = self.sandbox("-q", *guest_caps(), "--read", tool, tool, least, *words, **overrides)
        return int(self.succeed(result))

    @row("writes that a stub gathers", "480", "32 KiB", "120 KiB")
    def test_gathered_writes(self):
        page = 4 * KIB - 16  # With its header, it takes 4 KiB.
        for size, count in ((1, 480), (page, 120 // 4), (32 * KIB, 3), (32 * KIB + 1, 0)):
            self.assertEqual(self.most_held(count, "writes", size), count)

    @row("writes that a stub gathers", "1 ms")
    def test_late_writes(self):
        self.assertEqual(self.most_held(0, "late-writes", 1), 0)

    @row("writes that a stub gathers")
    def test_no_write_is_lost(self):
        program = """
            sizes = [1] * 2000 + [32_768] * 9 + [32_769] * 9
            pieces = [os.urandom(size) for size in sizes]
            file = os.open("file", os.O_WRONLY | os.O_CREAT)
            print([os.write(file, piece) for piece in pieces] == sizes)
            print(open("file", "rb").read() == b"".join(pieces))
        """
        self.assertEqual(self.guest(program), "True True")

    @row("a [loan]", "120 KiB", "1 KiB")
    def test_file(self):
        for size, held in ((119 * KIB, 119 * KIB), (120 * KIB, KIB)):
            self.assertEqual(self.most_held(held, "file", self.write("file", bytes(size))), held)

    @row("a [loan]", "512")
    def test_directory(self):
        for number in range(512):
            self.write(str(number), "")
        self.assertEqual(self.most_held(512, "directory", 512), 512)
        self.write("512", "")
        self.assertIn(self.most_held(0, "directory", 513), (0, 512))

    @row("a [loan]", "64 KiB")
    def test_pipe(self):
        for size, held in ((60 * KIB, 60 * KIB), (64 * KIB + 1, 64 * KIB)):
            self.assertEqual(self.most_held(held, "pipe", size), held)

    @row("a [loan]")
    def test_the_sentry_answers_for_the_rest(self):
        for number in range(600):
            self.write(f"many/{number}", bytes(number))
        self.write("large", bytes(range(256)) * 484)
        program = f"""
            os.chdir("{self.project}")
            for _ in range(3):
                names = os.listdir("many")
                assert [os.lstat("many/" + name).st_size for name in names] == [*map(int, names)]
            for _ in range(99):
                assert open("large", "rb").read() == bytes(range(256)) * 484
            print(len(names))
        """
        self.assertEqual(self.guest(program), "600")
