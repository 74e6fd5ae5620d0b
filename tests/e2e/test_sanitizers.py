"""A sanitizer build says what it is, and a bug in any of its processes reaches the tests."""

import json
import unittest

from harness import IS_SANITIZED, SandboxTest, board
from probe import Order

CONFINED = ("stockade-sentry", "stockade-gofer", "stockade-egress")
ALL = ("stockade", *CONFINED)


@unittest.skipUnless(IS_SANITIZED, "this is not a sanitizer build")
class Reports(SandboxTest):
    def assert_reported(self, order, words, programs=ALL):
        for program in programs:
            with self.subTest(program):
                board().give(order, program)
                self.sandbox("--allow", "nothing.invalid", "true")
                report = board().take_report()
                board().give(Order.NONE)
                self.assertIn(words, report)

    def test_an_overflow(self):
        self.assert_reported(Order.OVERFLOW, "heap-buffer-overflow")

    def test_undefined_behaviour(self):
        self.assert_reported(Order.UNDEFINED, "signed integer overflow")

    def test_a_leak(self):
        self.assert_reported(Order.LEAK, "leaked")

    def test_a_false_assertion(self):
        self.assert_reported(Order.ASSERT, "(ORDER_ASSERT)` is false")

    def test_a_call_that_the_filter_refuses(self):
        self.assert_reported(Order.FORBIDDEN_CALL, "filter refused", CONFINED)

    def test_a_report_fails_a_test_that_expects_a_failure(self):
        class Careless(SandboxTest):
            def runTest(self):
                board().give(Order.OVERFLOW, "stockade-gofer")
                self.assertNotEqual(self.sandbox("false").returncode, 0)

        [(_, text)] = Careless().run().failures
        self.assertIn("a sanitizer reported", text)

    def test_the_doctor_says_what_build_it_is(self):
        checks = json.loads(self.ok("doctor", "--json"))["checks"]
        self.assertIn("sanitizer build", checks["build"]["detail"])
        for name in "seccomp platform", "network":
            self.assertTrue(checks[name]["ok"], checks[name])
