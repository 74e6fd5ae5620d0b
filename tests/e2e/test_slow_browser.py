"""Headless Chromium, with its own sandbox off, renders a local page."""

import struct
import zlib

from harness import SandboxTest, both_platforms, needs

FLAGS = """--headless --no-sandbox --disable-gpu --disable-quic --no-first-run --disable-sync
    --disable-background-networking --disable-component-update --user-data-dir=/tmp/profile"""
PAGE = """<body style="background: red">
<script>document.body.style.background = `rgb(${6 * 3}, 52, 86)`</script>"""


def chunks(png):
    at = 8
    while at < len(png):
        length, kind = struct.unpack_from(">I4s", png, at)
        yield kind, png[at + 8 : at + 8 + length]
        at += length + 12


def first_pixel(png):
    """No filter changes it, since it has no neighbour above or to the left."""
    rows = zlib.decompress(b"".join(data for kind, data in chunks(png) if kind == b"IDAT"))
    return tuple(rows[1:4])


@both_platforms
class Browser(SandboxTest):
    @needs("chromium")
    def test_a_screenshot_shows_what_the_pages_script_drew(self):
        page = self.write("page.html", PAGE)
        shot = self.project / "shot.png"
        command = ["chromium", *FLAGS.split(), f"--screenshot={shot}", page.as_uri()]
        self.succeed(self.sandbox("--write", self.project, "--", *command, timeout=300))
        self.assertEqual(first_pixel(shot.read_bytes()), (18, 52, 86))
