"""The runner of the Linux Test Project's tests."""
