"""Tests, and the runners of outside test suites."""
