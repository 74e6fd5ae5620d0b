"""Reads a release's programs for the defences that cmake/hardening.cmake asks for."""

import re
import subprocess
import unittest

from harness import BUILD, needs, not_sanitized

PROGRAMS = ("", "-oci", "-review", "-sentry", "-gofer", "-egress")


def readelf(suffix, *options):
    command = ["readelf", "--wide", *options, BUILD / f"stockade{suffix}"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@needs("readelf")
@not_sanitized("the sanitizers take the place of these")
class Release(unittest.TestCase):
    def assert_each_shows(self, options, *patterns):
        for suffix in PROGRAMS:
            text = readelf(suffix, *options)
            for pattern in patterns:
                self.assertTrue(re.search(pattern, text), f"stockade{suffix} lacks {pattern}")

    def test_they_load_anywhere_with_relocations_read_only(self):
        self.assert_each_shows(["--dynamic", "--segments"], r"FLAGS_1.*NOW.*PIE", "GNU_RELRO")

    def test_those_that_every_start_waits_for_load_no_library(self):
        for suffix in "", "-oci", "-gofer", "-stub":
            self.assertNotIn("INTERP", readelf(suffix, "--segments"), suffix)

    def test_nothing_is_both_writable_and_executable(self):
        self.assert_each_shows(["--segments"], r"GNU_STACK.* RW ")
        for suffix in PROGRAMS:
            self.assertNotIn("RWE", readelf(suffix, "--segments"))

    def test_they_check_canaries_and_buffer_sizes(self):
        self.assert_each_shows(["--symbols"], "__stack_chk_fail", r"__v?snprintf_chk")

    def test_each_file_was_compiled_to_probe_its_frames_and_zero_its_locals(self):
        """gcc records its options in the debugging information."""
        for suffix in PROGRAMS:
            units = re.findall(r"GNU C17 .*", readelf(suffix, "--string-dump=.debug_str"))
            if not units:
                self.skipTest("this build does not record its options")
            for options in units:
                self.assertIn("-fstack-protector-strong", options)
                self.assertIn("-fstack-clash-protection", options)
                if int(options.split()[2].split(".")[0]) >= 12:
                    self.assertIn("-ftrivial-auto-var-init=zero", options)

    def test_they_hold_no_fault_injection(self):
        for suffix in PROGRAMS:
            self.assertNotIn("host_call_probed", readelf(suffix, "--symbols"))
