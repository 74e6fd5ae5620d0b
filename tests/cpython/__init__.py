"""The runner of CPython's test suite."""
