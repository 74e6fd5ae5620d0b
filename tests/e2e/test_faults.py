"""A sample of test_slow_faults.py."""

from faults import FaultTest
from probe import Order


class Sample(FaultTest):
    skips_repeats = True

    def test_allocations(self):
        self.sweep(Order.FAIL_ALLOCATION, samples=4)

    def test_host_calls(self):
        self.sweep(Order.FAIL_HOST_CALL, samples=6)
