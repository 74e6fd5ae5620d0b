"""Each allocation and each host call of a run fails in turn, in each of our processes."""

from faults import FaultTest
from harness import both_platforms
from probe import Order


@both_platforms
class Everything(FaultTest):
    def test_allocations(self):
        self.sweep(Order.FAIL_ALLOCATION)

    def test_host_calls(self):
        self.sweep(Order.FAIL_HOST_CALL)
